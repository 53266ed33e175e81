"""The raw material of all evidence."""

from collections.abc import Sequence
from typing import NamedTuple

from madle.audio.blocks import NOTHING
from madle.audio.grid import Floats

DURATIONS = (10, 20, 30, 60, 120, 240, 480, 960, 1920, 3840, 7680)  # seconds of speech
AS_RECORDED = "as recorded"


class Outcome(NamedTuple):
    """One recording, scored by weights that were neither trained nor selected on its speaker."""

    speaker: str
    gender: str | None
    label: float
    scores: list[float]  # at each of DURATIONS that it reaches, then at its end
    outlines: Floats = NOTHING  # of its first segments, for familiarity
    flags: Sequence[str] = ()
    channel: str = AS_RECORDED  # or the one that an altered copy imitates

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
