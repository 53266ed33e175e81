"""From a recording's readings so far to its scores, for files, streams and training alike."""

from typing import NamedTuple

import numpy as np

from madle.audio.grid import Floats
from madle.model.config import ModelConfig
from madle.model.reading import Reading


class Probe(NamedTuple):
    """A linear map of a recording's profile, fitted in closed form."""

    weights: Floats  # [targets, values]
    intercept: Floats  # [targets]

    def __call__(self, profile: Floats) -> Floats:
        return self.weights @ profile + self.intercept


class Tally:
    def __init__(self, config: ModelConfig, probe: Probe | None) -> None:
        self._config, self._probe = config, probe
        self.segments = 0
        self._summary_sum: Floats = np.zeros((), np.float32)
        self._network_scores: list[float] = []

    def add(self, reading: Reading) -> None:
        """Give it every segment's reading, in order."""
        self.segments += 1
        self._summary_sum = self._summary_sum + reading.summary
        if reading.scores:
            # The network mostly hears the last minute. Averaged, its scores weigh all of a long interview alike.
            averaged = max(1, len(self._config.averaged(self.segments)))
            pairs = zip(self._network_scores or reading.scores, reading.scores, strict=True)
            self._network_scores = [mean + (score - mean) / averaged for mean, score in pairs]

    @property
    def profile(self) -> Floats:
        """The mean of the segments' summaries."""
        return self._summary_sum / np.float32(self.segments)

    @property
    def scores(self) -> list[float]:
        """One a target."""
        share = self._config.probe_share
        if not (self._probe and share):
            return self._network_scores
        pairs = zip(self._probe(self.profile).tolist(), self._network_scores, strict=True)
        return [share * probed + (1 - share) * score for probed, score in pairs]
