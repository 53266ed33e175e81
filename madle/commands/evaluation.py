"""`madle eval` and `calibrate`: a trained model on people that it never met."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from madle.commands import shell
from madle.commands.data import column_option, corpus_argument, target_option, tell_notes
from madle.errors import MadleError
from madle.support.files import check_output, write_text

if TYPE_CHECKING:
    from madle.checkpoint import Checkpoint
    from madle.corpora.example import Example
    from madle.corpora.records import Corpus

TRAINING_SPLITS = ("train", "dev")

out_option = click.option("--out", type=shell.FILE, required=True, help="The file to write.")
split_option = click.option("--split", type=click.Choice(["train", "dev", "test", "all"]), help="Use this split.")
by_option = click.option("--by", multiple=True, metavar="COLUMN", help="Report each group of this column. Repeatable.")
new_speakers_option = click.option(
    "--new-speakers", is_flag=True, help="These are other people, even where an id equals a training speaker's."
)


def splits_named(split: str) -> tuple[str, ...]:
    return ("train", "dev", "test") if split == "all" else (split,)


def unseen_examples(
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


@click.command("eval")
@corpus_argument
@shell.model_option
@column_option
@target_option
@split_option
@by_option
@new_speakers_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
@click.option("--out", type=shell.FILE, help="Write the JSON to a file.")
@click.option("--report", type=shell.FILE, help="Write an HTML report to attach to a paper.")
@shell.compute_option
@shell.force_option
def evaluate(
    path: Path,
    model: Path | None,
    columns: tuple[str, ...],
    targets: tuple[str, ...],
    split: str | None,
    by: tuple[str, ...],
    new_speakers: bool,
    as_json: bool,
    out: Path | None,
    report: Path | None,
    compute: str,
    force: bool,
) -> None:
    """Measure a model on the test split, or on all unseen speakers if there is none."""
    for output in filter(None, (out, report)):
        check_output(output, force)

    from madle.checkpoint import Checkpoint
    from madle.corpora import read_corpus
    from madle.corpora.columns import layout_for
    from madle.corpora.groups import heading_of
    from madle.support.device import choose_device
    from madle.training.evaluate import evaluate as evaluate_model
    from madle.training.tables import measures_text

    checkpoint = Checkpoint.load(model)
    corpus = read_corpus(path, layout_for(columns, targets, checkpoint))
    headings, device = [heading_of(corpus, column) for column in by], choose_device(compute)
    split = corpus.split_to_report(split)
    examples, _ = unseen_examples(checkpoint, corpus, [splits_named(split)], new_speakers)
    result = evaluate_model(checkpoint, corpus, examples, split, headings, device)
    tell_notes(corpus, ("noticed", "left out"))
    heading = f"{corpus.name}, split {split}, model {checkpoint.id}"
    click.echo(json.dumps(result) if as_json else f"{heading}\n\n{measures_text(result).rstrip()}")
    if out:
        write_text(out, json.dumps(result, indent=1))
    if report:
        from madle.training.report import write_evaluation

        write_evaluation(report, heading, checkpoint, result)


@click.command()
@corpus_argument
@click.option("--model", type=shell.EXISTING_FILE, required=True, help="The checkpoint to calibrate.")
@out_option
@column_option
@target_option
@split_option
@new_speakers_option
@click.option("--copies", type=click.IntRange(0), default=3, help="Of each recording, through imitated channels.")
@shell.compute_option
@shell.force_option
def calibrate(
    path: Path,
    model: Path,
    out: Path,
    columns: tuple[str, ...],
    targets: tuple[str, ...],
    split: str | None,
    new_speakers: bool,
    copies: int,
    compute: str,
    force: bool,
) -> None:
    """Refit a model's intervals, `validated` and familiar audio on local recordings, without retraining.

    It uses the unseen speakers of train and dev, and the test split only if there are none.
    """
    check_output(out, force)

    from madle.checkpoint import Checkpoint
    from madle.corpora import read_corpus
    from madle.corpora.columns import layout_for
    from madle.results.messages import evidence_of
    from madle.support.device import choose_device
    from madle.training.evaluate import recalibrate

    checkpoint = Checkpoint.load(model)
    corpus, device = read_corpus(path, layout_for(columns, targets, checkpoint)), choose_device(compute)
    choices = [splits_named(split)] if split else [TRAINING_SPLITS, ("test",)]
    examples, used = unseen_examples(checkpoint, corpus, choices, new_speakers, copies)
    calibrated = recalibrate(checkpoint, corpus, examples, device)
    tell_notes(corpus, ("noticed", "left out"))
    calibrated.save(out)
    click.echo(f"Calibrated on {used}. {evidence_of(calibrated)}")
    for own in calibrated.calibrations:
        if own.visits:
            click.echo(f"Change in {own.scale.title}: {own.visits.evidence}")
    click.echo(f"Wrote {out}")
