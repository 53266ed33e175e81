"""A manifest: a table with a row for each recording."""

import re
from dataclasses import dataclass
from pathlib import Path

from madle.corpora.columns import HEADINGS, Layout, choices
from madle.corpora.names import find_file
from madle.corpora.records import First, Note, Recording, Source
from madle.corpora.tables import Row, Table, as_number, find_table, without_asides
from madle.errors import MadleError

FIRSTS: dict[str, First] = {"interviewer": "interviewer", "participant": "participant"}
YES, NO = ("yes", "y", "true", "1", "1.0"), ("no", "n", "false", "0", "0.0")
SUFFIX = re.compile(r"\w\.[a-z]\w{1,3}$|\.3gp$", re.IGNORECASE)


@dataclass(frozen=True)
class Manifest:
    """A table of recordings, whose rows are not yet checked."""

    path: Path
    table: Table
    headings: dict[str, str]  # of our columns
    rows: list[Row]
    notes: list[Note]

    def recording(self, row: Row) -> Recording:
        """What is to be heard of a row, and no labels. A mistake in the row raises an error."""
        folder = self.path.parent
        return Recording(
            speaker=row.given("speaker") or row["path"],
            split="train",
            scores=(),
            audio=(Source(_file(folder, row, "path")),),
            turns=Source(_file(folder, row, "turns")) if row.given("turns") else None,
            participant=row.given("turns_speaker"),
            channel=None if row["channel"].lower() == "mix" else _index(row, "channel"),
            track=_index(row, "track"),
            interviewer=_file(folder, row, "interviewer") if row.given("interviewer") else None,
            first=_first(row),
            solo=_solo(row),
            cells=row.written,
        )


def manifest_in(folder: Path) -> Path | None:
    found = (file for file in folder.glob("*") if file.name.lower() in ("manifest.csv", "manifest.xlsx"))
    return min(found, default=None)


def open_manifest(path: Path, layout: Layout) -> Manifest:
    table = _table(path, layout)

    def names_a_file(text: str) -> bool:
        return bool(SUFFIX.search(text) or find_file(path.parent, text))

    found = {name: layout.candidates(name, table.headings, table.name) for name in HEADINGS}
    cells = [row.written for row in table.rows({})[:20]]
    found["path"].sort(key=lambda heading: not any(names_a_file(own[heading]) for own in cells))
    headings = {name: candidates[0] for name, candidates in found.items() if candidates}
    rows, skipped = without_asides(table.rows(headings), lambda row: names_a_file(row["path"]))
    if not rows:
        raise MadleError(f"{path.name} has a header but no rows; add a row for each recording")
    return Manifest(path, table, headings, rows, [Note("left out", path.name, text) for text in skipped])


def _table(path: Path, layout: Layout) -> Table:
    """A title row may be a heading by chance, so a row with several cells is looked for first."""
    source, wanted = Source(path), set(layout.headings_for("path"))
    table = find_table(source, lambda plain: bool(wanted & set(plain)) and sum(map(bool, plain)) > 1)
    if table := table or find_table(source, lambda plain: bool(wanted & set(plain))):
        return table
    other = find_table(source, lambda plain: sum(map(bool, plain)) > 1)
    raise MadleError(
        f"{path.name} has no header row with a column {layout.given('path') or 'path'!r} of recordings; "
        f"name it with --column path=COLUMN{f'; {choices(other.headings)}' if other else ''}"
    )


def _file(folder: Path, row: Row, column: str) -> Path:
    if path := find_file(folder, row[column]):
        return path
    if not row.given(column):
        raise MadleError(f"{row.where}: the {column} is missing; name a recording, or delete the row")
    if column == "interviewer":
        raise _wrong(row, column, "write the path of a sample of that voice, from the manifest's folder")
    raise MadleError(f"{row.where}: there is no file {row[column]!r}; paths count from the manifest's folder")


def _index(row: Row, column: str) -> int | None:
    if not row.given(column):
        return None
    number = as_number(row[column])
    if number is None or number < 0 or not number.is_integer():
        raise _wrong(row, column, "write its number, counted from 0")
    return int(number)


def _wrong(row: Row, column: str, cure: str) -> MadleError:
    otherwise = f"if that column means something else, add --column {column}="
    return MadleError(f"{row.where}: {column} is {row[column]!r}; {cure}; {otherwise}")


def _first(row: Row) -> First | None:
    if row.given("first") and row["first"].lower() not in FIRSTS:
        raise _wrong(row, "first", "write who speaks first, interviewer or participant")
    return FIRSTS.get(row["first"].lower())


def _solo(row: Row) -> bool:
    if row.given("solo") and row["solo"].lower() not in (*YES, *NO):
        raise _wrong(row, "solo", "write yes if the participant is alone, and otherwise no")
    is_solo = row["solo"].lower() in YES
    if is_solo and (row.given("first") or row.given("interviewer")):
        raise MadleError(f"{row.where}: solo cannot go with first or interviewer; keep one")
    return is_solo
