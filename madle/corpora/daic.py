"""DAIC-WOZ and E-DAIC, packed or unpacked. The faults in their transcripts are mended in `turns.py`."""

import re
from dataclasses import replace

from madle.corpora.columns import Layout
from madle.corpora.labels import score_of
from madle.corpora.records import Corpus, Folder, Note, Recording, Source
from madle.corpora.tables import Row, read_table
from madle.errors import MadleError
from madle.evidence.scale import PHQ8, plain_name

LABEL_FILES = {
    "DAIC-WOZ": {
        "train": "train_split_depression_avec2017.csv",
        "dev": "dev_split_depression_avec2017.csv",
        "test": "full_test_split.csv",
    },
    "E-DAIC": {"train": "train_split.csv", "dev": "dev_split.csv", "test": "test_split.csv"},
}
COLUMNS = {
    "id": ["participantid"],
    "score": ["phq8score", "phqscore"],
    "binary": ["phq8binary", "phqbinary"],
    "gender": ["gender"],
}
ITEMS_FILE = "detailed_phq8_labels.csv"  # E-DAIC's
TERMS = "licensed by USC ICT under a signed agreement"
INTERVIEW_FILE = re.compile(r"(\d+)_(p\.zip|p\.tar\.gz|p\.tar|audio\.wav)")


def read_daic(folder: Folder, layout: Layout) -> Corpus | None:
    names = [name for name, files in LABEL_FILES.items() if set(files.values()) & set(folder.by_name)]
    if not names:
        return None
    if len(names) > 1:
        raise MadleError(f"{folder.root} holds labels of both DAIC-WOZ and E-DAIC; name the folder of one")
    corpus = Corpus(names[0], terms=TERMS, targets=list(layout.targets))
    layout = replace(layout, remembered={**layout.remembered, PHQ8.name: "PHQ_Score"})
    rows: list[tuple[str, Row]] = []
    for split, name in LABEL_FILES[corpus.name].items():
        if name not in folder.by_name:
            corpus.notes.append(Note("left out", f"the {split} split", f"its scores are in {name}, which is missing"))
            continue
        corpus.tables.append(folder.by_name[name])
        rows += [(split, row) for row in read_table(Source(folder.by_name[name]), COLUMNS, ("id", "score"))]
    if details := folder.by_name.get(ITEMS_FILE):
        corpus.tables.append(details)
        items = {row.number("id"): row.written for row in read_table(Source(details), {"id": COLUMNS["id"]}, ["id"])}
        rows = [(split, replace(row, written=items.get(row.number("id"), {}) | row.written)) for split, row in rows]
    every_heading = {plain_name(heading): heading for _, row in rows for heading in row.written}
    corpus.headings = layout.target_headings(list(every_heading.values()), corpus.name)

    labelled: dict[str, Row] = {}
    for split, row in rows:
        speaker = f"{row.number('id'):.0f}"
        corpus.claim(f"speaker {speaker}", split, row.where)
        first = labelled.setdefault(speaker, row)
        if first is row:
            _add(corpus, folder, speaker, split, row, _scores(row, layout))
        elif _scores(first, layout) != _scores(row, layout):
            raise MadleError(f"{row.where}: speaker {speaker} has another score in {first.where}; keep one")
    on_disk = {match[1] for name in folder.by_name if (match := INTERVIEW_FILE.fullmatch(name))}
    corpus.notes += [Note("left out", speaker, "no label file scores it") for speaker in sorted(on_disk - {*labelled})]
    return corpus


def _scores(row: Row, layout: Layout) -> tuple[float | None, ...]:
    """The label files differ in their headings, and the test split's has no items."""
    headings = {plain_name(heading): heading for heading in row.written}
    found = {name: [headings[own] for own in layout.headings_for(name) if own in headings] for name in layout.targets}
    return tuple(score_of(row.written[own[0]] if own else "", name, row.where) for name, own in found.items())


def _add(corpus: Corpus, folder: Folder, speaker: str, split: str, row: Row, scores: tuple[float | None, ...]) -> None:
    if row.given("binary") and row.given("score") and row.number("binary") != (row.number("score") >= 10):
        text = f"its binary label contradicts its score of {row.number('score'):g}, which is used"
        corpus.notes.append(Note("corrected", speaker, text))

    def find(name: str) -> Source:
        if path := folder.by_name.get(name.lower()):
            return Source(path)
        for suffix in ("zip", "tar.gz", "tar"):
            if archive := folder.by_name.get(f"{speaker}_p.{suffix}"):
                return Source(archive, name)
        raise MadleError(f"{row.where}: found neither {name} nor its {speaker}_P archive; add it, or delete the row")

    audio = find(f"{speaker}_AUDIO.wav")
    turns = find(f"{speaker}_{'TRANSCRIPT' if corpus.name == 'DAIC-WOZ' else 'Transcript'}.csv")
    gender = row["gender"].lower() if row.given("gender") else None
    corpus.add(Recording(speaker, split, scores, (audio,), gender, turns, cells=row.written))
