"""`madle change`."""

import csv
import json
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from madle.commands import shell
from madle.commands.data import column_option, target_option, tell_notes
from madle.errors import MadleError
from madle.evidence.scale import plain_name
from madle.results.describe import as_cell

if TYPE_CHECKING:
    from madle.checkpoint import Checkpoint
    from madle.cohort.change import Change, Visited
    from madle.corpora.records import Corpus, Recording
    from madle.results.types import Final

COLUMNS = (
    *("speaker", "target", "from_visit", "to_visit", "change", "interval_low", "interval_high", "validated"),
    *("from_value", "to_value", "quality"),
)


@click.command()
@click.argument("path", metavar="MANIFEST", type=click.Path(path_type=Path))
@click.option("--model", type=shell.EXISTING_FILE, required=True, help="A checkpoint that was calibrated on visits.")
@column_option
@target_option
@click.option("--json", "as_json", is_flag=True, help="A line for each target and pair of visits.")
@click.option("--csv", "as_csv", is_flag=True, help="A row for each.")
@shell.jobs_option
def change(
    path: Path,
    model: Path,
    columns: tuple[str, ...],
    targets: tuple[str, ...],
    as_json: bool,
    as_csv: bool,
    jobs: int | None,
) -> None:
    """Estimate how each person's scores changed from one visit to the next. The rows need no scores."""
    shell.at_most_one(json=as_json, csv=as_csv)

    from madle.checkpoint import Checkpoint
    from madle.cohort.change import changes, describe_change
    from madle.cohort.scores import score_recordings
    from madle.corpora import read_corpus
    from madle.corpora.columns import layout_for

    checkpoint = Checkpoint.load(model)
    corpus = read_corpus(path, replace(layout_for(columns, targets, checkpoint), targets={}))
    named = [plain_name(text.partition("=")[0]) for text in targets]
    shown = {own.scale.name: own for own in checkpoint.calibrations if not named or plain_name(own.scale.name) in named}
    visits, failures = _estimated(corpus, score_recordings(_repeated(corpus), model, jobs))
    _note_training_speakers(corpus, checkpoint)

    found = changes(visits, list(shown.values()))
    if as_csv:
        _write_csv(found)
    else:
        for own in found:
            click.echo(json.dumps(own) if as_json else describe_change(own, shown[own["target"]]))
    tell_notes(corpus, ("noticed", "left out"))
    for calibration in shown.values():
        click.echo(f"Change in {calibration.scale.title}: {calibration.change.evidence}", err=True)
    sys.exit(1 if failures else 0)


def _repeated(corpus: "Corpus") -> list["Recording"]:
    """The recordings of those who have two visits or more."""
    if corpus.visit_problem:
        raise MadleError(f"{corpus.name}: {corpus.visit_problem}")
    visits: dict[str, set[float]] = {recording.speaker: set() for recording in corpus.recordings}
    for recording in corpus.recordings:
        if recording.visit:
            visits[recording.speaker].add(recording.visit.order)
    kept = []
    for recording in corpus.recordings:
        if recording.visit and len(visits[recording.speaker]) > 1:
            kept.append(recording)
        else:
            corpus.leave_out(
                recording.speaker, "there is no other visit" if recording.visit else "the visit is missing"
            )
    if not kept:
        raise MadleError(f"{corpus.name}: no one has two visits; check --column speaker=COLUMN and visit=COLUMN")
    return kept


def _estimated(
    corpus: "Corpus", results: Iterable[tuple["Recording", "Final | MadleError"]]
) -> tuple[list["Visited"], int]:
    """Those with an estimate, and how many could not be read. The visits on either side of a gap make a pair."""
    from madle.cohort.change import Visited
    from madle.corpora.records import Note

    visits: list[Visited] = []
    seen, failures = set(), 0
    for recording, result in results:
        name = recording.audio[0].name
        if isinstance(result, MadleError):
            failures += 1
            corpus.notes.append(Note("left out", name, str(result)))
        elif result["reason"]:
            corpus.notes.append(Note("left out", name, result["reason"]))
        else:
            visits.append(visit := Visited(recording, result))
            if (visit.speaker, visit.visit) in seen:
                text = "a visit has several recordings, and that with the most speech counts"
                corpus.notes.append(Note("noticed", visit.speaker, text))
            seen.add((visit.speaker, visit.visit))
    return visits, failures


def _note_training_speakers(corpus: "Corpus", model: "Checkpoint") -> None:
    from madle.corpora.records import Note
    from madle.corpora.roster import enrolled, id_digests

    known = enrolled(model.trained_on)
    if count := sum(bool(id_digests(speaker) & known) for speaker in {own.speaker for own in corpus.recordings}):
        text = "have ids that the model was trained on; it knows their scores, so their changes are no test of it"
        corpus.notes.append(Note("noticed", f"{count} of these people", text))


def _write_csv(found: Iterable["Change"]) -> None:
    table = csv.writer(sys.stdout)
    table.writerow(COLUMNS)
    for own in found:
        low, high = own["interval"]
        cells = {**own, "interval_low": low, "interval_high": high, "quality": " ".join(own["quality"])}
        table.writerow([as_cell(cells[name]) for name in COLUMNS])
