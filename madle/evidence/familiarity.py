"""Whether audio is like that of a calibration. Errors that were measured on one kind say nothing of another.

A segment's outline is the part of its summary that tells kinds of audio apart. The calibration's recordings differ
along a few directions. What remains of an outline outside them is mostly the chance of its words, so it has nothing
in common with the next segment's. In strange audio, the remainders agree.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from madle.audio.grid import Floats
from madle.evidence.calibration import FEWEST_ERRORS
from madle.evidence.outcome import DURATIONS, row_of

DIRECTIONS = 60
WINDOW = 30  # segments
OUTLINES = 2 * WINDOW  # of each recording, which a calibration needs
FOLDS = 10
FALSE_ALARMS = 0.05  # among the calibration's own recordings, each judged without its speaker's fold


class Sample(NamedTuple):
    """One of a calibration's recordings."""

    speaker: str
    outlines: Floats  # of its first segments


@dataclass(frozen=True, eq=False)
class Familiarity:
    mean: Floats
    scale: Floats
    directions: Floats  # orthonormal rows
    limits: Floats  # of strangeness, for the first of DURATIONS: less speech is judged less surely

    def remainder(self, outline: Floats) -> Floats:
        standard = (outline - self.mean) * self.scale
        remainder: Floats = standard - (self.directions @ standard) @ self.directions
        return remainder


class Strangeness:
    """One recording's: the mean product of two different remainders in a window, averaged over all whole windows.

    So it is the same for a long recording as for a short one of its kind.
    """

    def __init__(self, familiarity: Familiarity) -> None:
        self._familiarity = familiarity
        self._window: deque[Floats] = deque()
        self._sum = np.zeros_like(familiarity.mean)
        self._squares = 0.0
        self._segments = 0
        self.value = 0.0

    def add(self, outline: Floats) -> None:
        self._segments += 1
        self._window.append(newest := self._familiarity.remainder(outline))
        self._sum += newest
        self._squares += float(newest @ newest)
        if len(self._window) > WINDOW:
            oldest = self._window.popleft()
            self._sum -= oldest
            self._squares -= float(oldest @ oldest)
        if pairs := len(self._window) * (len(self._window) - 1):
            agreement = (float(self._sum @ self._sum) - self._squares) / (pairs * len(self._sum))
            self.value += (agreement - self.value) / max(1, self._segments - WINDOW + 1)

    def is_familiar(self, seconds: float) -> bool:
        row = row_of(seconds, len(self._familiarity.limits))
        return row < 0 or bool(self.value <= self._familiarity.limits[row])


def learn_familiarity(samples: Sequence[Sample], segment_seconds: int) -> Familiarity | None:
    speakers = sorted({sample.speaker for sample in samples})
    if len(speakers) < FEWEST_ERRORS:
        return None
    ends = [seconds // segment_seconds for seconds in DURATIONS if seconds // segment_seconds <= OUTLINES]
    found = []
    for first in range(min(FOLDS, len(speakers))):
        fold = set(speakers[first::FOLDS])
        others = _fit([sample for sample in samples if sample.speaker not in fold])
        found += [_strangeness_at(ends, sample, others) for sample in samples if sample.speaker in fold]
    limits = np.quantile(found, 1 - FALSE_ALARMS, axis=0, method="higher")
    return replace(_fit(samples), limits=limits.astype(np.float32))


def _strangeness_at(ends: Sequence[int], sample: Sample, familiarity: Familiarity) -> list[float]:
    """After so many segments, or at its end."""
    strangeness, values = Strangeness(familiarity), []
    for outline in sample.outlines:
        strangeness.add(outline)
        values.append(strangeness.value)
    return [values[min(end, len(values)) - 1] for end in ends]


def deviations(rows: Floats) -> Floats:
    """Each column's, to divide by. A floor keeps one that hardly varies from becoming huge."""
    found = rows.std(0)
    floored: Floats = np.maximum(found, 0.1 * np.median(found) + 1e-6)
    return floored


def _fit(samples: Sequence[Sample]) -> Familiarity:
    from sklearn.utils.extmath import randomized_svd

    means = np.array([sample.outlines.mean(0) for sample in samples])
    mean, scale = means.mean(0), np.reciprocal(deviations(means))
    count = min(DIRECTIONS, len(means) // 3, means.shape[1] // 8)
    directions = randomized_svd((means - mean) * scale, count, random_state=0)[2]
    return Familiarity(mean, scale, directions, np.zeros(0, np.float32))
