"""Tables as spreadsheets save them: any usual separator, any letter case, title and empty rows."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from madle.corpora.records import Source
from madle.errors import MadleError
from madle.evidence.scale import PHQ8

SEPARATORS = ",\t;|"
HEADER_WITHIN = 20  # rows
EXTRA_HEADERS = 2  # rows of descriptions or units under the header; Qualtrics writes two
TOTALS = re.compile(r"(grand |sub)?totals?|sum|mean|average|avg|median|sd|min|max|count|n", re.IGNORECASE)
# What R, pandas, Excel, SQL, SPSS and REDCap write for no value. Na and Nan are names.
MISSING = re.compile(r"NA|na|NaN|nan|NI|(?i:#?n/a|<na>|null|none|unk|unknown|missing|nask|asku|navu|[-.?]|-9+(\.0)?|)")
TIME_LIKE = re.compile(r"\d[\d:.,]*")

Lines = list[tuple[int, list[str]]]  # each row's number and cells


def read_text(source: Source) -> str:
    with source.open() as file:
        try:
            return file.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            kind = "CSV UTF-8" if source.name.lower().endswith((".csv", ".tsv")) else "UTF-8"
            raise MadleError(f"{source.name} is not UTF-8 text; save it as {kind}") from None


def as_number(text: str) -> float | None:
    """A decimal comma is read as a point: no value that we read is grouped in thousands."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def parse_number(text: str, what: str, where: str) -> float:
    if (value := as_number(text)) is None:
        raise MadleError(f"{where}: the {what} is {repr(text) if text else 'empty'}; write a number")
    return value


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


@dataclass(frozen=True)
class Row:
    where: str  # "labels.csv row 7"
    cells: dict[str, str]  # by our names, for every column of ours that the table has
    others: dict[str, str]  # by their headings

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def given(self, column: str) -> str | None:
        """None for an empty cell, and for the usual codes of a missing value."""
        return None if MISSING.fullmatch(self[column]) else self[column]

    def number(self, column: str) -> float:
        return parse_number(self[column], column, self.where)

    def score(self) -> float:
        if not PHQ8.holds(score := self.number("score")):
            raise MadleError(f"{self.where}: the score {self['score']} is outside {PHQ8.range_text}; correct it")
        return score


def read_table(
    source: Source, columns: Mapping[str, Sequence[str]], required: Sequence[str], prose: str | None = None
) -> list[Row]:
    """`columns` maps our names to the headings that mean them, in lower case without punctuation.

    `prose` is a column of free text, in which a stray quote or separator means nothing.
    """
    names = {heading: name for name, headings in columns.items() for heading in headings}
    for lines in _readings(source, stray_quotes=prose is not None):
        for position, (_, headings) in enumerate(lines[:HEADER_WITHIN]):
            header = [names.get(plain_heading(heading), "") for heading in headings]
            if not set(required) <= set(header):
                continue
            if repeated := [name for name in columns if header.count(name) > 1]:
                raise MadleError(f"{source.name} has two {repeated[0]} columns; keep one")
            # A separator in free text shifts only the cells after it.
            may_overflow = prose is not None and (prose not in header or not any(header[header.index(prose) + 1 :]))
            return [
                _row(f"{source.name} row {number}", header, headings, cells, may_overflow)
                for number, cells in lines[position + 1 :]
                if cells != headings
            ]
    raise MadleError(f"{source.name} has no header row with the columns {' and '.join(required)}; add one")


def without_asides(rows: Sequence[Row], may_be_data: Callable[[Row], bool]) -> tuple[list[Row], list[str]]:
    """The rows of data, and a note on each row of descriptions, units or totals."""
    data: list[Row] = []
    notes = []
    for position, row in enumerate(rows):
        cells = [cell for cell in (*row.cells.values(), *row.others.values()) if cell]
        has_number = any(as_number(cell) is not None for cell in row.cells.values())
        if may_be_data(row):
            data.append(row)
        elif any(TOTALS.fullmatch(cell.rstrip(":")) for cell in cells) and data:
            notes.append(f"skipped {row.where}, a row of totals")
        elif not data and position < EXTRA_HEADERS and not has_number:
            notes.append(f"skipped {row.where}, a row of descriptions or units")
        else:
            data.append(row)  # its reader will say what is wrong with it
    return data, notes


def _row(where: str, header: list[str], headings: list[str], cells: list[str], may_overflow: bool) -> Row:
    if any(cells[len(header) :]) and not may_overflow:
        raise MadleError(f"{where} has more cells than the header; quote values that hold the separator")
    columns = list(zip(header, headings, cells + [""] * len(header), strict=False))
    ours = {name: cell for name, _, cell in columns if name}
    return Row(where, ours, {heading: cell for name, heading, cell in columns if not name})


def _readings(source: Source, stray_quotes: bool) -> Iterator[Lines]:
    """The file's rows under each separator, or those of each sheet."""
    if source.name.lower().endswith(".xlsx"):
        yield from map(_numbered, _sheets(source))
        return
    lines = list(io.StringIO(read_text(source), newline=None))
    for separator in SEPARATORS:
        pieces = _records(lines, separator) if stray_quotes else [lines]
        try:
            rows = [row for piece in pieces for row in csv.reader(piece, delimiter=separator, skipinitialspace=True)]
        except csv.Error as error:
            raise MadleError(f"{source.name} is not a CSV file ({error})") from None
        yield _numbered(rows)


def _numbered(rows: list[list[str]]) -> Lines:
    stripped = ([cell.strip() for cell in cells] for cells in rows)
    return [(number, cells) for number, cells in enumerate(stripped, 1) if any(cells)]


def _records(lines: list[str], separator: str) -> Iterator[list[str]]:
    """A transcript's lines, row by row. An open quote runs on over line breaks, but a row has one pair of times."""
    record: list[str] = []
    record_has_times = False
    for line in lines:
        has_times = sum(bool(TIME_LIKE.fullmatch(cell.strip(' "\n'))) for cell in line.split(separator)) >= 2
        if (has_times and record_has_times) or "".join(record).count('"') % 2 == 0:
            yield record
            record, record_has_times = [], False
        record.append(line)
        record_has_times = record_has_times or has_times
    yield record


def _sheets(source: Source) -> list[list[list[str]]]:
    import openpyxl

    with source.open() as file:
        try:
            sheets = openpyxl.load_workbook(file, data_only=True).worksheets
        except Exception as error:  # it passes on whatever its zip and XML readers raise
            raise MadleError(f"{source.name} is not an Excel workbook ({error}); save it again") from None
    return [[["" if cell is None else str(cell) for cell in row] for row in sheet.values] for sheet in sheets]
