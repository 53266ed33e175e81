"""From a recording's readings so far to its score, for files, streams and training alike."""

from typing import NamedTuple

import numpy as np

from madle.audio.grid import Floats
from madle.model.config import ModelConfig
from madle.model.reading import Reading


class Probe(NamedTuple):
    """A linear map of a recording's profile, fitted in closed form."""

    weights: Floats
    intercept: float

    def __call__(self, profile: Floats) -> float:
        return float(self.weights @ profile) + self.intercept


class Tally:
    def __init__(self, config: ModelConfig, probe: Probe | None) -> None:
        self._config, self._probe = config, probe
        self.segments = 0
        self._summary_sum: Floats = np.zeros((), np.float32)
        self._network_score = 0.0

    def add(self, reading: Reading) -> None:
        """Give it every segment's reading, in order."""
        self.segments += 1
        self._summary_sum = self._summary_sum + reading.summary
        if reading.score is not None:
            # The network mostly hears the last minute. Averaged, its scores weigh all of a long interview alike.
            averaged = max(1, len(self._config.averaged(self.segments)))
            self._network_score += (reading.score - self._network_score) / averaged

    @property
    def profile(self) -> Floats:
        """The mean of the segments' summaries."""
        return self._summary_sum / np.float32(self.segments)

    @property
    def score(self) -> float:
        share = self._config.probe_share
        if not (self._probe and share):
            return self._network_score
        return share * self._probe(self.profile) + (1 - share) * self._network_score
