"""CSV files as spreadsheets save them: any usual separator, any letter case, title and empty rows."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from madle.corpora.records import Source
from madle.errors import MadleError

SEPARATORS = ",\t;|"
HEADER_WITHIN = 20  # rows


def read_text(source: Source) -> str:
    with source.open() as file:
        try:
            return file.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise MadleError(f"{source.name} is not UTF-8 text; save it as CSV UTF-8") from None


def parse_number(text: str, what: str, where: str) -> float:
    """A decimal comma is read as a point: no value that we read is grouped in thousands."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise MadleError(f"{where}: the {what} is {repr(text) if text else 'empty'}; write a number")
    return value


@dataclass(frozen=True)
class Row:
    where: str  # "labels.csv row 7"
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        return parse_number(self[column], column, self.where)

    def score(self) -> float:
        if not 0 <= (score := self.number("score")) <= 24:
            raise MadleError(f"{self.where}: the score {self['score']} is outside 0 to 24; correct it")
        return score


def read_table(
    source: Source, columns: Mapping[str, Sequence[str]], required: Sequence[str], prose: bool = False
) -> list[Row]:
    """`columns` maps our names to the headings that mean them, in lower case without punctuation.

    With `prose`, the last column is free text, in which a stray quote or separator means nothing.
    """
    text = read_text(source)
    names = {heading: name for name, headings in columns.items() for heading in headings}
    for separator in SEPARATORS:
        rows = _split(text, separator, prose, source.name)
        for position, (_, headings) in enumerate(rows[:HEADER_WITHIN]):
            header = [names.get(re.sub(r"[\W_]", "", heading.lower()), "") for heading in headings]
            if set(required) <= set(header):
                if repeated := [name for name in columns if header.count(name) > 1]:
                    raise MadleError(f"{source.name} has two {repeated[0]} columns; keep one")
                body = [(number, cells) for number, cells in rows[position + 1 :] if cells != headings]
                return [_row(f"{source.name} row {number}", header, cells, prose) for number, cells in body]
    raise MadleError(f"{source.name} has no header row with the columns {' and '.join(required)}; add one")


def _split(text: str, separator: str, by_line: bool, name: str) -> list[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline=None)
    try:
        if by_line:
            rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]
        else:
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise MadleError(f"{name} is not a CSV file ({error})") from None
    stripped = ([cell.strip() for cell in cells] for cells in rows)
    return [(number, cells) for number, cells in enumerate(stripped, 1) if any(cells)]


def _row(where: str, header: list[str], cells: list[str], prose: bool) -> Row:
    if any(cells[len(header) :]) and not prose:
        raise MadleError(f"{where} has more cells than the header; quote values that hold the separator")
    return Row(where, {name: cell for name, cell in zip(header, cells, strict=False) if name})
