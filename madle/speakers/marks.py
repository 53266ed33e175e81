"""Who the caller says is speaking, and when."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from madle.audio.grid import BLOCK, BLOCK_CELLS, CELL, CONTEXT, SAMPLE_RATE, Floats
from madle.errors import MadleError

Person = Literal["participant", "interviewer"]
Who = Literal["participant", "interviewer", "auto"]
Role = Who | Literal["unmarked", "skipped"]  # skipped speech does not count, and is no sample
Mark = tuple[float, Who]
Span = tuple[float, float]

PEOPLE: tuple[Person, Person] = ("interviewer", "participant")
MAX_MARKS = 100_000
CAUTION: list[Role] = ["participant", "unmarked", "auto", "interviewer", "skipped"]


class Marks:
    """Marks in time order. One thread may add while another reads.

    `first` says who speaks first. It takes a voice sample's place, and the stream then opens in `auto`.
    """

    def __init__(self, marks: Iterable[Mark] = (), first: Person | None = None) -> None:
        if first not in (None, *PEOPLE):
            raise MadleError("first must be interviewer or participant", "bad_message")
        self.first = first
        self.named: set[Role] = {"auto"} if first else set()
        self._marks: list[tuple[int, Role]] = [(0, "auto" if first else "unmarked")]
        self._current = 0
        for seconds, who in marks:
            self.add(who, seconds)

    def add(self, who: Who, seconds: float) -> None:
        if who not in ("participant", "interviewer", "auto"):
            raise MadleError("who must be participant, interviewer or auto", "bad_message")
        if not (math.isfinite(seconds) and round(seconds * SAMPLE_RATE) >= self._marks[-1][0]):
            raise MadleError("speaker marks must come in time order, from 0 s on", "bad_message")
        if who == "auto" and not self.named:
            raise MadleError("auto needs `first`, or a voice sample: speech marked as interviewer", "no_voice_sample")
        if len(self._marks) > MAX_MARKS:
            raise MadleError(f"a stream may have at most {MAX_MARKS} speaker marks", "too_many_marks")
        self.named.add(who)
        self._marks.append((round(seconds * SAMPLE_RATE), who))

    def only_within(self, spans: Iterable[Span], role: Role, from_seconds: float) -> None:
        """Skip all speech but that in some sorted, disjoint spans, whose times count from `from_seconds`."""
        self.named.add(role)
        changes: list[tuple[float, Role]] = [(0.0, "skipped")]
        for start, end in spans:
            changes += [(start, role), (end, "skipped")]
        self._marks += [(round((from_seconds + seconds) * SAMPLE_RATE), own) for seconds, own in changes]

    def roles(self, block: int) -> list[Role]:
        """The role of each cell of a block. Ask for blocks in order."""
        start, following = block * BLOCK, self._marks[self._current + 1 : self._current + 2]
        if not following or following[0][0] >= start + BLOCK:
            return [self._marks[self._current][1]] * BLOCK_CELLS
        return [self._role(max(0, first - CONTEXT), first + CELL) for first in range(start, start + BLOCK, CELL)]

    def _role(self, first: int, end: int) -> Role:
        """A cell whose frames straddle a mark takes the more cautious role."""
        marks = self._marks
        while self._current + 1 < len(marks) and marks[self._current + 1][0] <= first:
            self._current += 1
        last = self._current + 1
        while last < len(marks) and marks[last][0] < end:
            last += 1
        return max((role for _, role in marks[self._current : last]), key=CAUTION.index)


def marks_from_spans(participant: Iterable[Span]) -> list[Mark]:
    """Marks under which only these sorted, disjoint spans count."""
    marks: list[Mark] = [(0.0, "interviewer")]
    for start, end in participant:
        marks += [(start, "participant"), (end, "interviewer")]
    return marks


def as_lead(sample: Floats) -> Floats:
    """A voice sample padded to whole blocks, so that the audio after it falls on the usual grid."""
    return np.concatenate([sample, np.zeros((-len(sample) % BLOCK, *sample.shape[1:]), np.float32)])
