"""Tables as spreadsheets save them: any usual separator, any letter case, title and empty rows."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time

from madle.corpora.records import Source
from madle.errors import MadleError
from madle.evidence.scale import plain_name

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


@dataclass(frozen=True)
class Row:
    where: str  # "labels.csv row 7"
    cells: dict[str, str]  # by our names, for every column of ours that the table has
    written: dict[str, str]  # every cell, by its heading
    others: dict[str, str]  # those that are not ours

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def given(self, column: str) -> str | None:
        """None for an empty cell, and for the usual codes of a missing value."""
        return None if MISSING.fullmatch(self[column]) else self[column]

    def number(self, column: str) -> float:
        return parse_number(self[column], column, self.where)


@dataclass(frozen=True)
class Table:
    name: str
    headings: list[str]
    lines: Lines  # under the header

    def rows(self, ours: Mapping[str, str], prose: str | None = None) -> list[Row]:
        """`ours` maps our names to headings. In the column `prose`, a stray separator means nothing."""
        after_prose = self.headings[self.headings.index(ours[prose]) + 1 :] if prose and prose in ours else []
        may_overflow = prose is not None and not set(after_prose) & set(ours.values())  # it shifts only those
        keys, rows = _distinct(self.headings), []
        for number, cells in self.lines:
            where = f"{self.name} row {number}"
            if any(cells[len(keys) :]) and not may_overflow:
                raise MadleError(f"{where} has more cells than the header; quote values that hold the separator")
            written = dict(zip(keys, cells + [""] * len(keys), strict=False))
            others = {key: cell for key, cell in written.items() if key not in ours.values()}
            rows.append(Row(where, {name: written[heading] for name, heading in ours.items()}, written, others))
        return rows


def find_table(source: Source, is_header: Callable[[list[str]], bool], stray_quotes: bool = False) -> Table | None:
    """Under the first row whose plain headings pass the test, with any separator or on any one sheet."""

    def table_in(lines: Lines) -> Table | None:
        for position, (_, headings) in enumerate(lines[:HEADER_WITHIN]):
            if is_header([plain_name(heading) for heading in headings]):
                return Table(source.name, headings, [line for line in lines[position + 1 :] if line[1] != headings])
        return None

    if not source.name.lower().endswith(".xlsx"):
        return next(filter(None, map(table_in, _readings(source, stray_quotes))), None)
    tables = {title: table for title, rows in _sheets(source).items() if (table := table_in(_numbered(rows)))}
    if len(filled := [title for title, table in tables.items() if table.lines]) > 1:
        raise MadleError(
            f"{source.name} has such a table on the sheets {filled[0]} and {filled[1]}; join them, or hide all but one"
        )
    return tables[filled[0]] if filled else next(iter(tables.values()), None)


def read_table(
    source: Source, columns: Mapping[str, Sequence[str]], required: Sequence[str], prose: str | None = None
) -> list[Row]:
    """`columns` maps our names to the headings that mean them, in lower case without punctuation.

    `prose` is a column of free text, in which a stray quote or separator means nothing.
    """
    table = find_table(source, lambda plain: all(set(columns[name]) & set(plain) for name in required), bool(prose))
    if table is None:
        raise MadleError(f"{source.name} has no header row with the columns {' and '.join(required)}; add one")
    found = {name: [own for own in table.headings if plain_name(own) in usual] for name, usual in columns.items()}
    if repeated := [name for name, headings in found.items() if len(headings) > 1]:
        raise MadleError(f"{source.name} has two {repeated[0]} columns; keep one")
    return table.rows({name: headings[0] for name, headings in found.items() if headings}, prose)


def without_asides(rows: Sequence[Row], may_be_data: Callable[[Row], bool]) -> tuple[list[Row], list[str]]:
    """The rows of data, and a note on each row of descriptions, units or totals."""
    data: list[Row] = []
    notes = []
    for position, row in enumerate(rows):
        cells = [cell for cell in row.written.values() if cell]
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


def _distinct(headings: list[str]) -> list[str]:
    """A heading that is empty, or repeats an earlier one, gains its column's number."""
    return [
        heading if heading and heading not in headings[:place] else f"{heading or 'column'} {place + 1}"
        for place, heading in enumerate(headings)
    ]


def _readings(source: Source, stray_quotes: bool) -> Iterator[Lines]:
    """The file's rows under each separator."""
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


def _sheets(source: Source) -> dict[str, list[list[str]]]:
    """The rows of each that is not hidden."""
    import openpyxl

    with source.open() as file:
        try:
            values, formulas = (openpyxl.load_workbook(file, data_only=only) for only in (True, False))
        except Exception as error:  # it passes on whatever its zip and XML readers raise
            raise MadleError(f"{source.name} is not an Excel workbook ({error}); save it again") from None
    sheets = [sheet for sheet in values.worksheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        for cell in (cell for row in formulas[sheet.title].rows for cell in row if cell.data_type == "f"):
            saved = sheet[cell.coordinate]
            if saved.value is None and saved.data_type == "n":  # an empty text has another type
                raise MadleError(
                    f"{source.name}: the formula in {sheet.title}!{cell.coordinate} has no saved value; "
                    "open the file in a spreadsheet program, and save it"
                )
    return {
        sheet.title: [[_cell_text(cell.value, cell.number_format) for cell in row] for row in sheet.rows]
        for sheet in sheets
    }


def _cell_text(value: object, number_format: str) -> str:
    """As the sheet shows ids and dates. It holds them as numbers, and as moments."""
    if isinstance(value, int) and set(number_format) == {"0"}:
        return str(value).zfill(len(number_format))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(value)
