"""`madle score` and `madle info`."""

import csv
import json
import sys
from pathlib import Path
from typing import Any

import click

from madle.commands import shell
from madle.commands.data import print_notes
from madle.errors import MadleError
from madle.results.describe import as_cell, describe_scores
from madle.results.types import Target
from madle.results.wording import HINTS
from madle.support.files import check_output

COLUMNS = (
    *("path", "phq8", "interval_low", "interval_high", "severity_low", "severity_high", "validated", "notice"),
    *("audio_seconds", "speech_seconds", "pause_share", "mean_pause_seconds", "median_pitch_hz"),
    *("pitch_variability_semitones", "quality", "reason", "error", "notes"),
)


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@shell.model_option
@click.option("--json", "as_json", is_flag=True, help="A `final` message for each file, one a line.")
@click.option("--csv", "as_csv", is_flag=True, help="A row for each file.")
@shell.channel_option
@shell.track_option
@shell.solo_option
@shell.first_option
@shell.interviewer_option
@shell.voice_model_option
@click.option("--turns", type=shell.EXISTING_FILE, help="A transcript or RTTM file that says who speaks when.")
@click.option("--participant", metavar="NAME", help="The participant's name in --turns, if it is not plain.")
@shell.report_option
@shell.label_option
@shell.force_option
def score(
    files: tuple[str, ...],
    model: Path | None,
    as_json: bool,
    as_csv: bool,
    channel: int | None,
    report: Path | None,
    label: str | None,
    force: bool,
    **options: Any,
) -> None:
    """Score recordings. - is standard input."""
    shell.at_most_one(json=as_json, csv=as_csv)
    shell.at_most_one(**{name: options[name] for name in ("solo", "first", "interviewer")})
    shell.at_most_one(solo=options["solo"], turns=options["turns"])
    if report and len(files) > 1:
        raise MadleError("--report describes one recording; give one file")
    if options["turns"] and len(files) > 1 and options["turns"].suffix.lower() != ".rttm":
        raise MadleError("a transcript describes one recording; give one file with --turns")
    if report:
        check_output(report, force)

    from madle.checkpoint import Checkpoint
    from madle.corpora.records import Note
    from madle.listening.pipeline import shared_analyser
    from madle.results import messages
    from madle.scoring import score_file

    checkpoint = Checkpoint.load(model)
    shared_analyser(options["voice_model"])  # a bad one is one error, not every file's
    ready = messages.ready(checkpoint)
    options |= {"channel": "mix" if channel is None else channel, "history": bool(report)}
    table = csv.DictWriter(sys.stdout, COLUMNS, extrasaction="ignore")
    if as_csv:
        table.writeheader()
    failures = 0
    for path in files:
        history = []
        notes: list[str] = []
        try:
            history = score_file(path, checkpoint, notes=notes, **options)
            result = {"path": path, **history[-1], "notes": notes}
            print_notes(Note("corrected", path, text) for text in notes)
        except MadleError as error:
            failures += 1
            result = {"path": path, **messages.error(error), "error": str(error)}
            click.echo(f"madle: {path}: {error}", err=True)
        if as_csv:
            table.writerow(_row(result))
            sys.stdout.flush()  # a kill must not lose the rows that are done
        else:
            click.echo(json.dumps(result) if as_json else f"{path}: {_words(result, ready['model']['targets'])}")
        if report and history:  # after the score, which a full disk must not lose
            from madle.results.report import write_report

            if history[-1]["type"] == "final":
                history[-1]["notes"] = notes
            write_report(report, [ready, *history], label or Path(path).name)
    if not (as_json or as_csv) and failures < len(files):
        click.echo(ready["model"]["evidence"], err=True)
    sys.exit(1 if failures else 0)


def _row(result: dict[str, Any]) -> dict[str, Any]:
    row = {**result, **(result.get("voice") or {})}
    row["quality"] = " ".join(result.get("quality", ()))
    row["notes"] = " | ".join(result.get("notes", ()))
    for name in ("interval", "severity"):
        row[f"{name}_low"], row[f"{name}_high"] = result.get(name) or (None, None)
    return {name: as_cell(value) for name, value in row.items()}


def _words(result: dict[str, Any], targets: list[Target]) -> str:
    if "error" in result:
        return "error, not scored"
    if result["reason"]:
        return f"no estimate. {result['reason']}"
    sentences = [f"{describe_scores(result, targets)} from {result['speech_seconds']:.0f} s of speech."]
    sentences += [f"{result['notice']}."] if result["notice"] else []
    return " ".join([*sentences, *(HINTS[flag] for flag in result["quality"])])
