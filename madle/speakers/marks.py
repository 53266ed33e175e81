"""Who the caller says is speaking, and when."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np

from madle.audio.grid import BLOCK, BLOCK_CELLS, CELL, CONTEXT, SAMPLE_RATE, Floats
from madle.errors import MadleError

Who = Literal["participant", "interviewer", "auto"]
Role = Who | Literal["unmarked"]
Mark = tuple[float, Who]
Span = tuple[float, float]

MAX_MARKS = 100_000
CAUTION: list[Role] = ["participant", "unmarked", "auto", "interviewer"]


class Marks:
    """Marks in time order. One thread may add while another reads."""

    def __init__(self, marks: Iterable[Mark] = ()) -> None:
        self._marks: list[tuple[int, Role]] = [(0, "unmarked")]
        self._current = 0
        self._has_sample = False
        for seconds, who in marks:
            self.add(who, seconds)

    def add(self, who: Who, seconds: float) -> None:
        if who not in ("participant", "interviewer", "auto"):
            raise MadleError("who must be participant, interviewer or auto", "bad_message")
        if not (math.isfinite(seconds) and round(seconds * SAMPLE_RATE) >= self._marks[-1][0]):
            raise MadleError("speaker marks must come in time order, from 0 s on", "bad_message")
        if who == "auto" and not self._has_sample:
            raise MadleError("auto needs a voice sample; first mark some speech as interviewer", "no_voice_sample")
        if len(self._marks) > MAX_MARKS:
            raise MadleError(f"a stream may have at most {MAX_MARKS} speaker marks", "too_many_marks")
        self._has_sample = True
        self._marks.append((round(seconds * SAMPLE_RATE), who))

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
    return np.pad(sample, (0, -len(sample) % BLOCK))
