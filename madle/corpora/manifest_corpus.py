"""A manifest as a corpus: its rows with their people, visits, splits and scores, checked against each other."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from madle.corpora.columns import Layout
from madle.corpora.labels import scores_in
from madle.corpora.manifest import Manifest, open_manifest
from madle.corpora.names import folded, person_key
from madle.corpora.people import person_heading
from madle.corpora.records import SPLITS, Corpus, Note, Recording
from madle.corpora.tables import Row
from madle.corpora.visits import Visits, agree, visits_of
from madle.errors import MadleError
from madle.evidence.scale import PHQ8, QUESTIONNAIRES, plain_name

SPLIT_NAMES = {"training": "train", "val": "dev", "valid": "dev", "validation": "dev", "testing": "test"}
GENDER_NAMES = {"male": "m", "female": "f"}


def read_manifest(path: Path, layout: Layout) -> Corpus:
    """With no targets in `layout`, the rows need no score."""
    manifest = open_manifest(path, layout)
    name = path.resolve().parent.name if path.stem.lower() == "manifest" else path.stem
    corpus = Corpus(name, notes=manifest.notes, targets=list(layout.targets), tables=[path])
    corpus.headings = manifest.headings | layout.target_headings(manifest.table.headings, path.name)
    corpus.notes += [Note("noticed", path.name, text) for text in _on_targets(manifest, layout, corpus.headings)]
    rows = _with_people(manifest, layout, corpus)
    visits, genders = _visits(manifest, layout, rows, corpus), _genders(rows)
    labels = [scores_in(rows, name, corpus.headings.get(name)) for name in corpus.targets]

    seen: dict[Recording, tuple[Row, Recording]] = {}
    for place, (row, visit) in enumerate(zip(rows, visits, strict=True)):
        if not row.given("path"):
            corpus.leave_out(row["speaker"] or row.where, "the row names no recording")
            continue
        scores = tuple(column[place] for column in labels)
        heard = manifest.recording(row)
        recording = replace(
            heard, split=_split(row), scores=scores, gender=_gender(row) or genders.get(row["speaker"]), visit=visit
        )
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
        needed = "a recording and a score" if corpus.targets else "a recording"
        raise MadleError(f"{path.name} has no row with {needed}; check --column")
    return corpus


def _on_targets(manifest: Manifest, layout: Layout, found: Mapping[str, str]) -> Iterator[str]:
    yield from (f"it has no column for {name}" for name in layout.targets if name not in found)
    others = [own for own in manifest.table.headings if plain_name(own).startswith(tuple(QUESTIONNAIRES))]
    if others and plain_name(found.get(PHQ8.name, "")) == "score" and layout.given(PHQ8.name) is None:
        yield f"took the column score for PHQ-8, and not {others[0]}; to learn that, name it with --target"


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


def _visits(manifest: Manifest, layout: Layout, rows: Sequence[Row], corpus: Corpus) -> Visits:
    """From the first column that can be put in order, unless another disagrees. Only change needs them."""
    people, table = [row["speaker"] for row in rows], manifest.path.name
    ordered: dict[str, Visits] = {}
    problems = []
    for heading in layout.candidates("visit", manifest.table.headings, table):
        try:
            ordered[heading] = visits_of([row.written[heading] for row in rows], people)
        except MadleError as error:
            problems.append(f"its column {heading} cannot be put in order: {error}")
    corpus.headings.pop("visit", None)
    if ordered:
        heading, visits = next(iter(ordered.items()))
        rivals = [other for other in ordered if not agree(visits, ordered[other], people)]
        if not rivals:
            corpus.headings["visit"], corpus.visit_problem = heading, ""
            if layout.given("visit") is None and folded(heading) != "visit":
                corpus.notes.append(Note("noticed", table, f"took the column {heading} for the visits"))
            return visits
        problems = [
            f"its columns {heading} and {rivals[0]} order the visits differently; choose with --column visit=COLUMN"
        ]
    if problems:
        corpus.visit_problem = problems[0]
        corpus.notes.append(Note("noticed", table, problems[0]))
    return [None] * len(rows)


def _first_spelling(speaker: str, spellings: dict[str, str], corpus: Corpus) -> str:
    first = spellings.setdefault(person_key(speaker), speaker)
    note = Note("noticed", f"{first} and {speaker}", "each pair of ids was taken for one person")
    if folded(first) != folded(speaker) and note not in corpus.notes:
        corpus.notes.append(note)
    return first


def _split(row: Row) -> str:
    split = row.cells.get("split", "train").lower()
    if (split := SPLIT_NAMES.get(split, split)) not in SPLITS:
        raise MadleError(f"{row.where}: the split is {row['split']!r}; write train, dev or test")
    return split


def _genders(rows: Sequence[Row]) -> dict[str, str]:
    """Each person's, where their rows state one. REDCap exports it only on the first visit's."""
    stated: defaultdict[str, set[str]] = defaultdict(set)
    for row in rows:
        if row["speaker"] and (gender := _gender(row)):
            stated[row["speaker"]].add(gender)
    return {speaker: genders.pop() for speaker, genders in stated.items() if len(genders) == 1}


def _gender(row: Row) -> str | None:
    gender = folded(row.given("gender") or "")
    return GENDER_NAMES.get(gender, gender) or None
