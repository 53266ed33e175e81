"""A manifest: a table with a row for each recording."""

from pathlib import Path

from madle.corpora.records import SPLITS, Corpus, Note, Recording, Source
from madle.corpora.tables import Row, read_table
from madle.errors import MadleError

COLUMNS = {name: [name] for name in ("path", "score", "speaker", "split", "gender", "turns")}
SPLIT_NAMES = {"training": "train", "val": "dev", "valid": "dev", "validation": "dev", "testing": "test"}
GENDER_NAMES = {"male": "m", "female": "f", "": None, "na": None, "n/a": None, "unknown": None}


def read_manifest(path: Path) -> Corpus:
    corpus = Corpus(path.resolve().parent.name if path.stem.lower() == "manifest" else path.stem)
    seen: dict[tuple[Source, Source | None], Row] = {}
    spellings: dict[str, str] = {}
    for row in read_table(Source(path), COLUMNS, ("path", "score")):
        audio = _file(path, row, "path")
        turns = _file(path, row, "turns") if row["turns"] else None
        speaker = row.cells.get("speaker", row["path"])
        if not speaker:
            raise MadleError(f"{row.where}: the speaker is empty; fill it in, or remove the column")
        speaker = spellings.setdefault(speaker.casefold(), speaker)
        split = row.cells.get("split", "train").lower()
        if (split := SPLIT_NAMES.get(split, split)) not in SPLITS:
            raise MadleError(f"{row.where}: the split is {row['split']!r}; write train, dev or test")
        corpus.claim(f"speaker {speaker}", split, row.where)
        corpus.claim(f"the file {audio.path}", split, row.where)
        first = seen.setdefault((audio, turns), row)
        if first is not row and first["speaker"].casefold() == row["speaker"].casefold():
            if first.score() != row.score():
                raise MadleError(f"{row.where}: {row['path']} has another score in {first.where}; keep one")
            corpus.notes.append(Note("left out", speaker, f"{row.where} repeats {first.where}"))
            continue
        gender = GENDER_NAMES.get(row["gender"].lower(), row["gender"].lower())
        corpus.recordings.append(Recording(speaker, split, row.score(), (audio,), gender, turns))
    if not corpus.recordings:
        raise MadleError(f"{path.name} has a header but no rows; add a row for each recording")
    return corpus


def _file(manifest: Path, row: Row, column: str) -> Source:
    path = manifest.parent / row[column].replace("\\", "/")
    if not path.is_file():
        raise MadleError(f"{row.where}: there is no file {row[column]!r}; paths count from the manifest's folder")
    return Source(path.resolve())
