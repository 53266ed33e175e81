"""What `madle score` and `madle features` share: their inputs and options, and the loop over the recordings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from madle.commands import shell
from madle.commands.data import column_option, print_notes, target_option
from madle.errors import MadleError

if TYPE_CHECKING:
    from madle.cohort.inputs import Entry, Hearing
    from madle.cohort.output import Writer

Command = TypeVar("Command", bound=Callable[..., Any])

OPTIONS = (
    click.argument("inputs", nargs=-1, required=True, metavar="INPUT..."),
    shell.model_option,
    click.option("--json", "as_json", is_flag=True, help="A line of JSON for each recording."),
    click.option("--csv", "as_csv", is_flag=True, help="A row for each recording."),
    shell.channel_option,
    shell.track_option,
    shell.solo_option,
    shell.first_option,
    shell.interviewer_option,
    shell.voice_model_option,
    click.option("--turns", type=shell.EXISTING_FILE, help="A transcript or RTTM file that says who speaks when."),
    click.option("--participant", metavar="NAME", help="The participant's name in --turns, if it is not plain."),
    column_option,
    target_option,
    shell.jobs_option,
    click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, which must see the files."),
)


def cohort_options(command: Command) -> Command:
    for option in reversed(OPTIONS):
        command = option(command)
    return command


def check_choices(as_json: bool, as_csv: bool, jobs: int | None, scheduler: str | None) -> None:
    shell.at_most_one(json=as_json, csv=as_csv)
    shell.at_most_one(jobs=jobs, scheduler=scheduler)


def read_inputs(
    model: Path | None, inputs: Sequence[str], columns: Sequence[str], targets: Sequence[str], **options: Any
) -> list["Entry"]:
    """`options` are the fields of a `Hearing`. Labels are only carried along, so `targets` change nothing."""
    shell.at_most_one(**{name: options[name] for name in ("solo", "first", "interviewer")})
    shell.at_most_one(solo=options["solo"], turns=options["turns"])

    from madle.cohort.inputs import Hearing, find_entries, remembered_headings
    from madle.corpora.columns import layout_for
    from madle.corpora.records import Note

    given = Hearing(**options)
    notes: list[Note] = []
    layout = replace(layout_for(columns, targets), remembered=remembered_headings(model))
    entries = list(find_entries(inputs, given, layout, notes))
    if given.turns and given.turns.suffix.lower() != ".rttm" and len(entries) > 1:
        raise MadleError("a transcript describes one recording; give one file with --turns, or a manifest's turns")
    print_notes(notes)
    return entries


def hearings_of(entries: Sequence["Entry"]) -> list["Hearing"]:
    return [entry.hearing for entry in entries if not isinstance(entry.hearing, MadleError)]


def write_all(entries: Sequence["Entry"], lines: Iterator[Mapping[str, Any] | MadleError], write: "Writer") -> int:
    """`lines` are the outcomes of `hearings_of(entries)`. Gives the number of failures."""
    from madle.cohort.output import progress
    from madle.corpora.records import Note

    failures = 0
    with progress(len(entries)) as printing:
        for entry in entries:
            line = entry.hearing if isinstance(entry.hearing, MadleError) else next(lines)
            with printing():
                if isinstance(line, MadleError):
                    failures += 1
                    click.echo(": ".join(filter(None, ["madle", entry.path, str(line)])), err=True)
                    line = {"type": "error", "code": line.code, "message": line.message, "error": line.message}
                print_notes(Note("corrected", entry.path, text) for text in line.get("notes", ()))
                write(entry, line)
    return failures
