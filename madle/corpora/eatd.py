"""EATD-Corpus in its publisher's layout: a folder for each speaker, with three answers and an SDS index."""

import re

import numpy as np

from madle.corpora.columns import Layout
from madle.corpora.records import Corpus, Folder, Note, Recording, Source
from madle.corpora.tables import parse_number, read_text
from madle.errors import MadleError

ANSWERS = ("positive.wav", "neutral.wav", "negative.wav")
TERMS = "Shen, Yang and Lin, ICASSP 2022; published with no stated licence, so for research only"
SCALE = "approximate: the Zung SDS index mapped through 25 to 0, 53 to 10 and 100 to 24; not a validated crosswalk"


def read_eatd(folder: Folder, layout: Layout) -> Corpus | None:
    speakers: dict[str, dict[str, Source]] = {}
    for path in folder.paths:
        if re.fullmatch(r"[tv]_\d+", path.parent.name.lower()):
            speakers.setdefault(path.parent.name.lower(), {})[path.name.lower()] = Source(path)
    if not speakers:
        return None
    corpus = Corpus("EATD-Corpus", terms=TERMS, scale=SCALE, targets=list(layout.targets))
    has_score = layout.target_headings(["score"], corpus.name)
    for speaker, files in speakers.items():
        answers = tuple(files[name] for name in ANSWERS if name in files)
        if "new_label.txt" not in files or not answers:
            corpus.leave_out(speaker, f"it has no {'new_label.txt' if answers else 'answers'}")
            continue
        corpus.notes += [Note("noticed", speaker, f"it has no {name}") for name in ANSWERS if name not in files]
        corpus.tables.append(files["new_label.txt"].path)
        where = f"{speaker}/new_label.txt"
        index = parse_number(read_text(files["new_label.txt"]).strip(), "SDS index", where)
        if not 25 <= index <= 100:
            raise MadleError(f"{where}: the SDS index {index:g} is outside 25 to 100; correct it")
        score = round(float(np.interp(index, [25, 53, 100], [0, 10, 24])), 2)
        scores = tuple(score if name in has_score else None for name in corpus.targets)
        corpus.add(Recording(speaker, "train" if speaker[0] == "t" else "test", scores, answers))
    return corpus
