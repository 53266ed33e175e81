"""A manifest: a table with a row for each recording."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from madle.corpora.columns import HEADINGS, Layout, choices
from madle.corpora.names import find_file, folded, person_key
from madle.corpora.people import person_heading
from madle.corpora.records import SPLITS, Corpus, First, Note, Recording, Source, Visit
from madle.corpora.tables import Row, Table, as_number, find_table, without_asides
from madle.corpora.visits import visits_of
from madle.errors import MadleError

SPLIT_NAMES = {"training": "train", "val": "dev", "valid": "dev", "validation": "dev", "testing": "test"}
GENDER_NAMES = {"male": "m", "female": "f"}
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


def read_manifest(path: Path, layout: Layout) -> Corpus:
    """With no targets in `layout`, the rows need no score."""
    manifest = open_manifest(path, layout)
    name = path.resolve().parent.name if path.stem.lower() == "manifest" else path.stem
    corpus = Corpus(name, notes=manifest.notes, targets=list(layout.targets), tables=[path])
    corpus.headings = manifest.headings | layout.target_headings(manifest.table.headings, path.name)
    absent = [name for name in layout.targets if name not in corpus.headings]
    corpus.notes += [Note("noticed", path.name, f"it has no column for {name}") for name in absent]
    rows = _with_people(manifest, layout, corpus)
    visits = _visits(manifest, layout, rows, corpus)

    seen: dict[Recording, tuple[Row, Recording]] = {}
    for row, visit in zip(rows, visits, strict=True):
        if not row.given("path"):
            corpus.leave_out(row["speaker"] or row.where, "the row names no recording")
            continue
        scores = tuple(row.score(name, corpus.headings.get(name)) for name in corpus.targets)
        heard = manifest.recording(row)
        recording = replace(heard, split=_split(row), scores=scores, gender=_gender(row), visit=visit)
        corpus.claim(f"speaker {recording.speaker}", recording.split, row.where)
        corpus.claim(f"the file {recording.audio[0].path}", recording.split, row.where)
        first_row, first = seen.setdefault(replace(heard, speaker=row["speaker"]), (row, recording))
        if first_row is row:
            corpus.add(recording)
        elif (first.scores, first.visit) == (scores, visit):
            corpus.leave_out(recording.speaker, "the row repeats another", f"{row.where} repeats {first_row.where}")
        else:
            what = "visit" if first.scores == scores else "score"
            raise MadleError(f"{row.where}: {row['path']} has another {what} in {first_row.where}; keep one")
    if not corpus.recordings:
        raise MadleError(
            f"{path.name} has no row with a recording{' and a score' * bool(corpus.targets)}; check --column"
        )
    return corpus


def _with_people(manifest: Manifest, layout: Layout, corpus: Corpus) -> list[Row]:
    """The rows with their person, in one spelling, as the cell `speaker`. It is empty if no column names them."""
    table = manifest.path.name
    heading = person_heading(manifest.rows, layout, corpus.headings, table)
    if heading is None:
        corpus.notes.append(Note("noticed", table, "no column names the people, so each row counts as another person"))
        return manifest.rows
    corpus.headings["speaker"] = heading
    if layout.given("speaker") is None and folded(heading) != "speaker":
        corpus.notes.append(Note("noticed", table, f"took the column {heading} for the people"))
    spellings: dict[str, str] = {}
    rows = []
    for row in manifest.rows:
        row = replace(row, cells=row.cells | {"speaker": row.written[heading]})
        if not row.given("speaker") and row.given("path"):
            code = f" ({row['speaker']} means missing)" if row["speaker"] else ""
            raise MadleError(f"{row.where}: the speaker is empty{code}; fill in its {heading}")
        rows.append(replace(row, cells=row.cells | {"speaker": _first_spelling(row["speaker"], spellings, corpus)}))
    return rows


def _visits(manifest: Manifest, layout: Layout, rows: Sequence[Row], corpus: Corpus) -> list[Visit | None]:
    """From the first column that can be put in order. Only the change between visits needs one."""
    problems = []
    for heading in layout.candidates("visit", manifest.table.headings, manifest.path.name):
        try:
            visits = visits_of([row.written[heading] for row in rows], [row["speaker"] for row in rows])
        except MadleError as error:
            problems.append(f"its column {heading} cannot be put in order: {error}")
        else:
            corpus.headings["visit"], corpus.visit_problem = heading, ""
            return visits
    if problems:
        corpus.visit_problem = problems[0]
        corpus.notes.append(Note("noticed", manifest.path.name, problems[0]))
    return [None] * len(rows)


def _first_spelling(speaker: str, spellings: dict[str, str], corpus: Corpus) -> str:
    first = spellings.setdefault(person_key(speaker), speaker)
    note = Note("noticed", first, f"took {speaker} for the same person")
    if folded(first) != folded(speaker) and note not in corpus.notes:
        corpus.notes.append(note)
    return first


def _split(row: Row) -> str:
    split = row.cells.get("split", "train").lower()
    if (split := SPLIT_NAMES.get(split, split)) not in SPLITS:
        raise MadleError(f"{row.where}: the split is {row['split']!r}; write train, dev or test")
    return split


def _gender(row: Row) -> str | None:
    gender = folded(row.given("gender") or "")
    return GENDER_NAMES.get(gender, gender) or None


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
