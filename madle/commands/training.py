"""`madle train`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from madle.commands import shell
from madle.commands.data import column_option, corpus_argument, target_option, tell_notes
from madle.commands.evaluation import TRAINING_SPLITS, by_option, new_speakers_option, out_option, unseen_examples
from madle.errors import MadleError
from madle.support.files import check_output

if TYPE_CHECKING:
    from madle.checkpoint import Checkpoint
    from madle.model.encoders.base import Extractor
    from madle.training.recipe import Recipe

seed_option = click.option("--seed", type=click.IntRange(0, 2**31), default=0)
recipe_option = click.option(
    "--recipe", type=click.Choice(["default", "mel", "paper"]), help="default needs a download; mel none."
)
set_option = click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Override a setting.")


def parse_settings(settings: tuple[str, ...]) -> dict[str, str]:
    if bad := [setting for setting in settings if "=" not in setting]:
        raise MadleError(f"--set takes NAME=VALUE, not {bad[0]!r}")
    pairs = (setting.split("=", 1) for setting in settings)
    return {name.strip().replace("-", "_"): value.strip() for name, value in pairs}


def make_recipe(name: str | None, settings: tuple[str, ...]) -> "Recipe":
    from madle.training.recipe import RECIPES

    return RECIPES[name or "default"].with_settings(parse_settings(settings))


def fetch_encoder(recipe: "Recipe") -> tuple["Recipe", "Extractor"]:
    """The recipe comes back with the encoder's public name, which holds no path of this machine."""
    from madle.model.encoders.pretrained import extractor_for

    extractor = extractor_for(recipe.model)
    return recipe.with_settings({"encoder": extractor.name}), extractor


@click.command()
@corpus_argument
@out_option
@column_option
@target_option
@recipe_option
@set_option
@click.option("--hold-out", metavar="COLUMN", help="Cross-validate by leaving out one group, a site say, at a time.")
@by_option
@click.option("--report", type=shell.FILE, help="Write the cross-validation as an HTML report to attach to a paper.")
@click.option("--from", "earlier", type=shell.EXISTING_FILE, help="Adapt this checkpoint to the corpus.")
@new_speakers_option
@seed_option
@click.option("--name", help="The corpus's name, for the model's card.")
@click.option("--terms", help="Its source and terms of use.")
@click.option("--scale", help="What its scores are, if the targets' names do not say it all.")
@shell.compute_option
@shell.force_option
def train(
    path: Path,
    out: Path,
    columns: tuple[str, ...],
    targets: tuple[str, ...],
    recipe: str | None,
    settings: tuple[str, ...],
    hold_out: str | None,
    by: tuple[str, ...],
    report: Path | None,
    earlier: Path | None,
    new_speakers: bool,
    seed: int,
    compute: str,
    force: bool,
    **card: str,
) -> None:
    """Train and calibrate a model. Run the same command again to resume it."""
    from madle.corpora import read_corpus
    from madle.corpora.columns import layout_for
    from madle.corpora.groups import check_hold_out, heading_of
    from madle.training.recipe import adapting

    for output in filter(None, (out, report)):
        check_output(output, force)
    base = _loaded(earlier) if earlier else None  # without one, a mistake is named before torch is imported
    chosen = adapting(base, recipe, parse_settings(settings)) if base else make_recipe(recipe, settings)
    if (report or by or hold_out) and not chosen.folds:
        raise MadleError("--report, --by and --hold-out are about cross-validation, so folds cannot be 0")
    corpus = read_corpus(path, layout_for(columns, targets, None if targets else base))
    vars(corpus).update({name: text for name, text in card.items() if text})
    headings = list(dict.fromkeys(heading_of(corpus, column) for column in filter(None, (hold_out, *by))))
    if hold_out:
        check_hold_out([own for own in corpus.recordings if own.split in TRAINING_SPLITS], headings[0])

    from madle.corpora.features import load_examples
    from madle.corpora.flow import CROSS_VALIDATION
    from madle.results.messages import evidence_of
    from madle.support.device import choose_device
    from madle.training.evaluate import evaluation
    from madle.training.jobs import Start
    from madle.training.tables import measures_text
    from madle.training.train import Plan
    from madle.training.train import train as train_model

    device, start = choose_device(compute), None
    if base and earlier:
        start, extractor = Start(earlier, base.id), base.extractor
        examples, _ = unseen_examples(base, corpus, [TRAINING_SPLITS], new_speakers, chosen.copies_needed)
    else:
        chosen, extractor = fetch_encoder(chosen)
        examples = load_examples(corpus, chosen.front_end, TRAINING_SPLITS, extractor, chosen.copies_needed)
    plan = Plan(chosen, seed, start, headings[0] if hold_out else None, device.type)
    tell_notes(corpus, ("noticed", "left out"))
    model, scored = train_model(corpus, examples, extractor, plan, out)
    if not scored:
        return click.echo(f"{evidence_of(model)}\nWrote {out}")
    result = evaluation(model, corpus, examples, scored, CROSS_VALIDATION, headings)
    click.echo(f"Cross-validation\n\n{measures_text(result)}\nWrote {out}")
    if report:
        from madle.training.report import write_evaluation

        write_evaluation(report, f"{corpus.name}, cross-validation of model {model.id}", model, result)


def _loaded(path: Path) -> "Checkpoint":
    from madle.checkpoint import Checkpoint

    return Checkpoint.load(path)
