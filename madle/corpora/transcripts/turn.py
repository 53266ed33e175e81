"""A stretch of speech, and the ways in which transcripts name its speaker."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from madle.corpora.names import folded

INTERVIEWERS = {"ellie", "interviewer"}
ROLES = {*INTERVIEWERS, "participant"}
# "Ann: ", "[Ann]: ", ">> Ann: " or "[Ann] "
LABEL = re.compile(r"^[\s>-]*(?:\[([^\]\n]{1,60})\]:?|([^\W_][^:\n]{0,59}):(?!\d))", re.MULTILINE)
FEW_SPEAKERS = 8


class Turn(NamedTuple):
    start: float
    end: float
    speaker: str | None  # folded
    text: str = ""


def labelled_by_text(turns: Sequence[Turn]) -> list[Turn]:
    """Takes the speakers from labels that open the texts, if most have one: any sentence may hold a colon."""
    labels = [LABEL.match(turn.text) for turn in turns]
    if 2 * sum(label is not None for label in labels) < len(turns):
        return list(turns)
    known = {_name(label) for label in labels if label}
    named = []
    for turn, label in zip(turns, labels, strict=True):
        speakers = known & {_name(found) for found in LABEL.finditer(turn.text)}
        named.append(turn._replace(speaker=_name(label) if label and len(speakers) == 1 else None))
    return named


def look_like_speakers(values: Sequence[str]) -> bool:
    """A few short values that recur, or the name of a role."""
    distinct = {folded(value) for value in values} - {""}
    recurring = 2 <= len(distinct) <= min(FEW_SPEAKERS, len(values) / 2) and max(map(len, distinct)) <= 40
    return recurring or bool(distinct & ROLES)


def _name(label: re.Match[str]) -> str:
    return folded(label[1] or label[2])
