"""The questionnaire that a score belongs to."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    name: str
    title: str
    lowest: float
    highest: float
    bands: dict[str, int]  # each band's lowest whole score, in rising order
    cut_off: float  # the usual screening threshold

    @property
    def span(self) -> float:
        return self.highest - self.lowest

    @property
    def range_text(self) -> str:
        return f"{self.lowest:g} to {self.highest:g}"

    def holds(self, score: float) -> bool:
        return self.lowest <= score <= self.highest

    def clamp(self, score: float) -> float:
        return min(self.highest, max(self.lowest, score))

    def band(self, score: float) -> str:
        """That of the nearest whole score."""
        whole = math.floor(self.clamp(score) + 0.5)
        return [name for name, lowest in self.bands.items() if lowest <= whole][-1]


# The paper's table I.
BANDS = {"minimal": 0, "mild": 5, "moderate": 10, "moderately_severe": 15, "severe": 20}
PHQ8 = Scale("phq8", "PHQ-8", 0.0, 24.0, BANDS, cut_off=10)
