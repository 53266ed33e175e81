"""The raw material of all evidence."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

DURATIONS = (10, 20, 30, 60, 120, 240, 480, 960, 1920, 3840, 7680)  # seconds of speech
AS_RECORDED = "as recorded"


class Outcome(NamedTuple):
    """One recording's score for one target, by weights that were neither trained nor selected on its speaker."""

    speaker: str
    gender: str | None
    label: float
    scores: list[float]  # at each of DURATIONS that it reaches, then at its end
    flags: Sequence[str] = ()
    channel: str = AS_RECORDED  # or the one that an altered copy imitates
    visit: float | None = None  # later visits have greater numbers
    seconds: float = 0  # of speech

    @property
    def durations(self) -> int:
        """How many of DURATIONS it reaches."""
        return len(self.scores) - 1

    def point(self, row: int) -> int:
        """Its place for DURATIONS[row]: its end, if it is shorter."""
        return min(row, self.durations)


def row_of(seconds: float, rows: int) -> int:
    """Of the first `rows` of DURATIONS, the longest that so much speech reaches. -1 if there is none."""
    return sum(duration <= seconds for duration in DURATIONS[:rows]) - 1


def shares_of(speakers: Sequence[str]) -> NDArray[np.float64]:
    """A weight for each recording, so that each speaker's sum to 1."""
    counts = Counter(speakers)
    return np.array([1 / counts[speaker] for speaker in speakers])
