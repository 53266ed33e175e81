"""The `madle` command. Each subcommand imports what it needs when it runs, so `--help` is quick."""

import click

from madle.commands import change, data, evaluation, features, info, score, shell, studies, token, training, voices


@click.group(context_settings=shell.HELP)
@click.version_option(package_name="madle")
def command() -> None:
    """Score recordings, and train, evaluate and study models. For live audio, see madle-stream."""


for subcommand in (
    score.score,
    features.features,
    voices.turns,
    info.info,
    data.corpus,
    training.train,
    evaluation.evaluate,
    evaluation.calibrate,
    change.change,
    voices.train_voices,
    studies.ablate,
    studies.plot,
    token.token,
):
    command.add_command(subcommand)


def main() -> None:
    shell.run(command)
