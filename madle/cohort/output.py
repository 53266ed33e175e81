"""A line or a row for each entry, with its manifest's columns, written as soon as it is known."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import click

from madle.cohort.inputs import Entry
from madle.corpora.tables import as_number
from madle.results.describe import as_cell

Line = Mapping[str, Any]
Writer = Callable[[Entry, Line], None]

CARRIED = "manifest_"  # opens the name of a manifest's column that would clash with another


def write_json(entry: Entry, line: Line) -> None:
    click.echo(json.dumps({"path": entry.path, **line, **({"columns": entry.columns} if entry.columns else {})}))


def text_writer(describe: Callable[[Line], str]) -> Writer:
    return lambda entry, line: click.echo(_valid(f"{entry.path}: {describe(line)}"))


def csv_writer(columns: Sequence[str], cells_of: Callable[[Line], Line], entries: Iterable[Entry]) -> Writer:
    """This writes the header: our `columns`, then those of the manifests."""
    carried = carried_names(columns, (heading for entry in entries for heading in entry.columns))
    table = csv.writer(sys.stdout)
    table.writerow(map(as_cell, [*columns, *carried.values()]))

    def write(entry: Entry, line: Line) -> None:
        cells = {**line, **cells_of(line), "path": _valid(entry.path)}
        cells |= {"quality": " ".join(line.get("quality", ())), "notes": " | ".join(line.get("notes", ()))}
        ours = [as_cell(cells.get(name)) for name in columns]
        table.writerow(ours + [_carried_cell(entry.columns.get(heading, "")) for heading in carried])
        sys.stdout.flush()  # a kill must not lose the rows that are done

    return write


def carried_names(ours: Iterable[str], headings: Iterable[str]) -> Mapping[str, str]:
    """A name for each heading that no other column has in any letter case, since many programs ignore it."""
    names = dict.fromkeys(headings, "")
    written = {heading.casefold() for heading in names}
    taken = {name.casefold() for name in ours}
    for heading in names:
        name = heading
        while name.casefold() in taken or (name != heading and name.casefold() in written):
            name = CARRIED + name
        taken.add(name.casefold())
        names[heading] = name
    return names


def _valid(text: str) -> str:
    """A file's name may hold bytes that are no text, and printing those would end the whole run."""
    return text.encode(errors="backslashreplace").decode()


def _carried_cell(text: str) -> Any:
    """A negative number is no formula, and stays a number."""
    return text if text.startswith("-") and as_number(text[1:]) is not None else as_cell(text)


@contextmanager
def progress(total: int) -> Iterator[Callable[[], Any]]:
    """A bar on a terminal. Print within what this gives: it makes way for the text, and counts one entry as done."""
    if total < 2 or not sys.stderr.isatty():
        yield nullcontext
        return

    from madle.support.parallel import progress_bar

    @contextmanager
    def printing() -> Iterator[None]:
        bar.stop()
        yield
        bar.advance(recordings)
        bar.start()

    with progress_bar(transient=True) as bar:
        recordings = bar.add_task("Recordings", total=total)
        yield printing
