"""`madle score`."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from madle.commands import shell
from madle.commands.cohort import check_choices, cohort_options, hearings_of, read_inputs, write_all
from madle.errors import MadleError
from madle.results.describe import describe_scores
from madle.results.types import Message, Target
from madle.results.wording import HINTS
from madle.support.files import check_inputs, check_output

if TYPE_CHECKING:
    from madle.cohort.inputs import Hearing

SCORE_COLUMNS = ("interval_low", "interval_high", "severity_low", "severity_high", "validated")
COLUMNS = (
    *("path", "phq8", *SCORE_COLUMNS, "notice"),
    *("audio_seconds", "speech_seconds", "pause_share", "mean_pause_seconds", "median_pitch_hz"),
    *("pitch_variability_semitones", "quality", "reason", "error", "notes"),
)


@click.command()
@cohort_options
@click.option(
    "--compute",
    type=shell.COMPUTE,
    default="cpu",
    help="auto takes a GPU that passes a check. Unless this is cpu, --jobs is 1 by default.",
)
@shell.report_option
@shell.label_option
@shell.force_option
def score(
    model: Path | None,
    voice_model: str | None,
    as_json: bool,
    as_csv: bool,
    jobs: int | None,
    scheduler: str | None,
    compute: str,
    report: Path | None,
    label: str | None,
    force: bool,
    **options: Any,
) -> None:
    """Score recordings.

    INPUT is a recording, a folder or a manifest. - is standard input.
    """
    check_choices(as_json, as_csv, jobs, scheduler)
    entries = read_inputs(model, **options)
    hearings = hearings_of(entries)
    if report:
        if len(entries) > 1:
            raise MadleError("--report describes one recording; give one file")
        check_inputs(path for hearing in hearings for path in hearing.files)
        check_output(report, force)

    from madle.cohort import output
    from madle.cohort.tasks import Scoring
    from madle.cohort.workers import choose_workers

    if compute != "cpu":
        jobs = jobs or 1  # each worker would take its own part of the GPU's memory
    task = Scoring(model, voice_model, history=bool(report), compute=compute)
    with choose_workers(task, hearings, jobs, scheduler) as workers:
        ready = workers.start()
        targets = ready["model"]["targets"]
        if as_csv:
            own = target_columns(targets)
            write = output.csv_writer([*COLUMNS, *own], partial(_cells, own), entries)
        else:
            write = output.write_json if as_json else output.text_writer(partial(_words, targets))
        outcomes = list(workers.outcomes(hearings)) if report else workers.outcomes(hearings)
        failures = write_all(entries, (own if isinstance(own, MadleError) else own.final for own in outcomes), write)
    if report:  # after the score, which a full disk must not lose
        for scored in outcomes:
            if not isinstance(scored, MadleError):
                _write_report(report, [ready, *scored.earlier, scored.final], label, hearings[0])
    if not (as_json or as_csv) and failures < len(entries):
        click.echo(ready["model"]["evidence"], err=True)
    sys.exit(1 if failures else 0)


def target_columns(targets: Sequence[Target]) -> dict[str, tuple[str, str]]:
    """Each further column's target and part. `COLUMNS` suffice for a model of the PHQ-8 alone."""
    names = [target["name"] for target in targets]
    columns: dict[str, tuple[str, str]] = {}
    for name in names if names != ["phq8"] else []:
        for part in SCORE_COLUMNS if name == "phq8" else ("value", *SCORE_COLUMNS):
            column = name if part == "value" else f"{name}_{part}"
            while column in COLUMNS or column in columns:  # a target may be called `quality`
                column = f"estimated_{column}"
            columns[column] = name, part
    return columns


def _cells(columns: Mapping[str, tuple[str, str]], final: Mapping[str, Any]) -> dict[str, Any]:
    if "error" in final:
        return {}
    scores = {name: _with_ends(own) for name, own in final["scores"].items()}
    own = {column: scores[name][part] for column, (name, part) in columns.items()}
    return {**_with_ends(final), **(final["voice"] or {}), **own}


def _with_ends(score: Mapping[str, Any]) -> dict[str, Any]:
    cells = dict(score)
    for name in ("interval", "severity"):
        cells[f"{name}_low"], cells[f"{name}_high"] = score[name] or (None, None)
    return cells


def _words(targets: Sequence[Target], final: Mapping[str, Any]) -> str:
    if "error" in final:
        return "error, not scored"
    if final["reason"]:
        return f"no estimate. {final['reason']}"
    sentences = [f"{describe_scores(final, targets)} from {final['speech_seconds']:.0f} s of speech."]
    sentences += [f"{final['notice']}."] if final["notice"] else []
    return " ".join([*sentences, *(HINTS[flag] for flag in final["quality"])])


def _write_report(path: Path, messages: Sequence[Message], label: str | None, heard: "Hearing") -> None:
    from madle.results.report import About, write_report

    name, channel = Path(heard.path).name, "mix" if heard.channel is None else heard.channel
    about = About(name, channel, heard.solo, heard.first, heard.interviewer, heard.turns)
    write_report(path, messages, label or name, about)
