"""`madle train`, `eval` and `calibrate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from madle.commands import shell
from madle.commands.data import corpus_argument, tell_notes
from madle.errors import MadleError
from madle.support.files import check_output, write_text

if TYPE_CHECKING:
    from madle.checkpoint import Checkpoint
    from madle.corpora.example import Example
    from madle.corpora.records import Corpus
    from madle.model.encoders.base import Extractor
    from madle.training.recipe import Recipe

TRAINING_SPLITS = ("train", "dev")

out_option = click.option("--out", type=shell.FILE, required=True, help="The file to write.")
seed_option = click.option("--seed", type=click.IntRange(0, 2**31), default=0)
recipe_option = click.option(
    "--recipe", type=click.Choice(["default", "mel", "paper"]), help="default needs a download; mel none."
)
set_option = click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Override a setting.")
split_option = click.option("--split", type=click.Choice(["train", "dev", "test", "all"]), help="Use this split.")
new_speakers_option = click.option(
    "--new-speakers", is_flag=True, help="These are other people, even where an id equals a training speaker's."
)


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
@recipe_option
@set_option
@click.option("--from", "earlier", type=shell.EXISTING_FILE, help="Adapt this checkpoint to the corpus.")
@new_speakers_option
@seed_option
@click.option("--name", help="The corpus's name, for the model's card.")
@click.option("--terms", help="Its source and terms of use.")
@click.option("--scale", help="What its scores are, if not PHQ-8.")
@shell.force_option
def train(
    path: Path,
    out: Path,
    recipe: str | None,
    settings: tuple[str, ...],
    earlier: Path | None,
    new_speakers: bool,
    seed: int,
    force: bool,
    **card: str,
) -> None:
    """Train and calibrate a model. Run the same command again to resume it."""
    from madle.corpora import read_corpus

    check_output(out, force)
    chosen = None if earlier else make_recipe(recipe, settings)  # a mistake is named before torch is imported
    corpus = read_corpus(path)
    vars(corpus).update({name: text for name, text in card.items() if text})

    from madle.checkpoint import Checkpoint
    from madle.corpora.features import load_examples
    from madle.training.jobs import Start
    from madle.training.recipe import adapting
    from madle.training.tables import measures_text
    from madle.training.train import train as train_model

    start = None
    if chosen:
        chosen, extractor = fetch_encoder(chosen)
        examples = load_examples(corpus, chosen.front_end, TRAINING_SPLITS, extractor, chosen.copies_needed)
    else:
        assert earlier is not None
        base = Checkpoint.load(earlier)
        chosen, extractor = adapting(base, recipe, parse_settings(settings)), base.extractor
        examples, _ = _unseen(base, corpus, [TRAINING_SPLITS], new_speakers, chosen.copies_needed)
        start = Start(earlier, base.id)
    tell_notes(corpus, ("noticed", "left out") if start else ("left out",))
    model = train_model(corpus, examples, chosen, extractor, seed, out, start)
    if model.card["cross_validation"]:
        click.echo(f"Cross-validation\n\n{measures_text(model.card['cross_validation'])}")
    click.echo(f"{model.calibration.evidence}\nWrote {out}")


def _unseen(
    model: "Checkpoint", corpus: "Corpus", choices: list[tuple[str, ...]], new_speakers: bool, copies: int = 0
) -> tuple[list["Example"], str]:
    """The unseen speakers of the first choice of splits that has any."""
    from madle.corpora.features import load_examples, with_copies
    from madle.training.evaluate import unseen

    refusal = MadleError(f"{corpus.name} has no usable recordings in that split; see why with madle corpus")
    for splits in choices:
        if examples := load_examples(corpus, model.front_end, splits, model.extractor):
            try:
                examples = unseen(model, corpus, examples, by_id=not new_speakers)
            except MadleError as error:
                refusal = error
            else:
                return with_copies(examples, model.front_end, model.extractor, copies), "+".join(splits)
    raise refusal


def splits_named(split: str) -> tuple[str, ...]:
    return ("train", "dev", "test") if split == "all" else (split,)


@click.command("eval")
@corpus_argument
@shell.model_option
@split_option
@new_speakers_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
@click.option("--out", type=shell.FILE, help="Write the JSON to a file.")
@click.option("--report", type=shell.FILE, help="Write a one-page HTML report with plots.")
@shell.force_option
def evaluate(
    path: Path,
    model: Path | None,
    split: str | None,
    new_speakers: bool,
    as_json: bool,
    out: Path | None,
    report: Path | None,
    force: bool,
) -> None:
    """Measure a model on the test split, or on all unseen speakers if there is none."""
    from madle.corpora import read_corpus

    for output in filter(None, (out, report)):
        check_output(output, force)
    corpus = read_corpus(path)

    from madle.checkpoint import Checkpoint
    from madle.training.evaluate import evaluate as evaluate_model
    from madle.training.tables import measures_text

    checkpoint = Checkpoint.load(model)
    split = corpus.split_to_report(split)
    examples, _ = _unseen(checkpoint, corpus, [splits_named(split)], new_speakers)
    result = evaluate_model(checkpoint, corpus, examples, split)
    tell_notes(corpus, ("noticed", "left out"))
    heading = f"{corpus.name}, split {split}, model {checkpoint.id}"
    click.echo(
        json.dumps(result)
        if as_json
        else f"{heading}\n\n{measures_text(result)}\nThe model's evidence: {result['evidence']}"
    )
    if out:
        write_text(out, json.dumps(result, indent=1))
    if report:
        from madle.training.report import write_evaluation

        write_evaluation(report, heading, result)


@click.command()
@corpus_argument
@click.option("--model", type=shell.EXISTING_FILE, required=True, help="The checkpoint to calibrate.")
@out_option
@split_option
@new_speakers_option
@click.option("--copies", type=click.IntRange(0), default=3, help="Of each recording, through imitated channels.")
@shell.force_option
def calibrate(
    path: Path, model: Path, out: Path, split: str | None, new_speakers: bool, copies: int, force: bool
) -> None:
    """Refit a model's intervals, `validated` and familiar audio on local recordings, without retraining.

    It uses the unseen speakers of train and dev, and the test split only if there are none.
    """
    from madle.corpora import read_corpus

    check_output(out, force)
    corpus = read_corpus(path)

    from madle.checkpoint import Checkpoint
    from madle.training.evaluate import recalibrate

    checkpoint = Checkpoint.load(model)
    choices = [splits_named(split)] if split else [TRAINING_SPLITS, ("test",)]
    examples, used = _unseen(checkpoint, corpus, choices, new_speakers, copies)
    calibrated = recalibrate(checkpoint, corpus, examples)
    tell_notes(corpus, ("noticed", "left out"))
    calibrated.save(out)
    click.echo(f"Calibrated on {used}. {calibrated.calibration.evidence}\nWrote {out}")
