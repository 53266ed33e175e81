"""A manifest: a table with a row for each recording."""

import re
from dataclasses import replace
from pathlib import Path

from madle.corpora.names import find_file, folded, person_key
from madle.corpora.records import SPLITS, Corpus, First, Note, Recording, Source
from madle.corpora.tables import Row, as_number, plain_heading, read_table, without_asides
from madle.errors import MadleError

LABELS = ("path", "score", "speaker", "split", "gender")
OPTIONS = ("turns", "turns_speaker", "channel", "track", "interviewer", "first", "solo")
COLUMNS = {name: [plain_heading(name)] for name in (*LABELS, *OPTIONS)}
SPLIT_NAMES = {"training": "train", "val": "dev", "valid": "dev", "validation": "dev", "testing": "test"}
GENDER_NAMES = {"male": "m", "female": "f"}
FIRSTS: dict[str, First] = {"interviewer": "interviewer", "participant": "participant"}
YES, NO = ("yes", "y", "true", "1", "1.0"), ("no", "n", "false", "0", "0.0")
SUFFIX = re.compile(r"\w\.[a-z]\w{1,3}$|\.3gp$", re.IGNORECASE)


def read_manifest(path: Path) -> Corpus:
    corpus = Corpus(path.resolve().parent.name if path.stem.lower() == "manifest" else path.stem, tables=[path])

    def names_a_file(row: Row) -> bool:
        return bool(SUFFIX.search(row["path"]) or find_file(path.parent, row["path"]))

    rows, skipped = without_asides(read_table(Source(path), COLUMNS, ("path", "score")), names_a_file)
    corpus.notes += [Note("left out", path.name, text) for text in skipped]
    seen: dict[Recording, Row] = {}
    spellings: dict[str, str] = {}
    for row in rows:
        recording = _recording(path.parent, row)
        if "speaker" in row.cells:
            recording = replace(recording, speaker=_first_spelling(recording.speaker, spellings, corpus))
        corpus.claim(f"speaker {recording.speaker}", recording.split, row.where)
        corpus.claim(f"the file {recording.audio[0].path}", recording.split, row.where)
        what_is_heard = replace(recording, score=0, gender=None, speaker=row["speaker"] and recording.speaker)
        first = seen.setdefault(what_is_heard, row)
        if first is row:
            corpus.recordings.append(recording)
        elif first.score() == row.score():
            corpus.notes.append(Note("left out", recording.speaker, f"{row.where} repeats {first.where}"))
        else:
            raise MadleError(f"{row.where}: {row['path']} has another score in {first.where}; keep one")
    if not corpus.recordings:
        raise MadleError(f"{path.name} has a header but no rows; add a row for each recording")
    return corpus


def _first_spelling(speaker: str, spellings: dict[str, str], corpus: Corpus) -> str:
    first = spellings.setdefault(person_key(speaker), speaker)
    note = Note("noticed", first, f"took {speaker} for the same person")
    if folded(first) != folded(speaker) and note not in corpus.notes:
        corpus.notes.append(note)
    return first


def _recording(folder: Path, row: Row) -> Recording:
    audio = Source(_file(folder, row, "path"))
    speaker = row.given("speaker") if "speaker" in row.cells else row["path"]
    if not speaker:
        code = f" ({row['speaker']} means missing)" if row["speaker"] else ""
        raise MadleError(f"{row.where}: the speaker is empty{code}; fill it in, or remove the column")
    split = row.cells.get("split", "train").lower()
    if (split := SPLIT_NAMES.get(split, split)) not in SPLITS:
        raise MadleError(f"{row.where}: the split is {row['split']!r}; write train, dev or test")
    gender = folded(row.given("gender") or "")
    return Recording(
        speaker,
        split,
        row.score(),
        (audio,),
        gender=GENDER_NAMES.get(gender, gender) or None,
        turns=Source(_file(folder, row, "turns")) if row.given("turns") else None,
        participant=row.given("turns_speaker"),
        channel=None if row["channel"].lower() == "mix" else _index(row, "channel"),
        track=_index(row, "track"),
        interviewer=_file(folder, row, "interviewer") if row.given("interviewer") else None,
        first=_first(row),
        solo=_solo(row),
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
    return MadleError(f"{row.where}: {column} is {row[column]!r}; {cure}, or rename a column that means something else")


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
