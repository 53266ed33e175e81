"""What a score means: a questionnaire with its published range and bands, or a plain number."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

MARGIN = 0.1  # of a plain number's labels' span. The next person may lie a little beyond all that were seen.


@dataclass(frozen=True)
class Scale:
    name: str
    title: str
    lowest: float
    highest: float
    bands: dict[str, int] = field(default_factory=dict)  # each band's lowest whole score, in rising order
    cut_off: float | None = None  # the usual screening threshold
    subject: str | None = None  # what it measures

    @property
    def span(self) -> float:
        return self.highest - self.lowest

    @property
    def decimals(self) -> int:
        """That a reader is shown: one for a range of 10 to 99."""
        return max(0, 2 - math.floor(math.log10(self.span)))

    @property
    def range_text(self) -> str:
        return f"{self.lowest:g} to {self.highest:g}"

    @property
    def of_change(self) -> "Scale":
        """That of the difference between two scores."""
        return Scale(self.name, f"change in {self.title}", -self.span, self.span)

    def holds(self, score: float) -> bool:
        return self.lowest <= score <= self.highest

    def clamp(self, score: float) -> float:
        return min(self.highest, max(self.lowest, score))

    def rounded(self, score: float) -> float:
        """As messages give it: within the range, and with one decimal more than is shown."""
        return round(self.clamp(score), self.decimals + 1)

    def around(self, score: float, half_width: float) -> list[float]:
        """An interval, rounded outwards."""
        steps = 10**self.decimals
        low, high = (round(steps * end, 6) for end in (score - half_width, score + half_width))
        return [self.clamp(math.floor(low) / steps), self.clamp(math.ceil(high) / steps)]

    def band(self, score: float) -> str:
        """That of the nearest whole score."""
        whole = math.floor(self.clamp(score) + 0.5)
        return [name for name, lowest in self.bands.items() if lowest <= whole][-1]


ANXIETY_BANDS = {"minimal": 0, "mild": 5, "moderate": 10, "severe": 15}
DEPRESSION_BANDS = {"minimal": 0, "mild": 5, "moderate": 10, "moderately_severe": 15, "severe": 20}
PHQ8 = Scale("phq8", "PHQ-8", 0.0, 24.0, DEPRESSION_BANDS, cut_off=10, subject="depression")
PHQ9 = Scale("phq9", "PHQ-9", 0.0, 27.0, DEPRESSION_BANDS, cut_off=10, subject="depression")
GAD7 = Scale("gad7", "GAD-7", 0.0, 21.0, ANXIETY_BANDS, cut_off=10, subject="anxiety")
QUESTIONNAIRES = {scale.name: scale for scale in (PHQ8, PHQ9, GAD7)}
# As DAIC-WOZ's columns name them. Each is answered from 0 to 3.
PHQ8_ITEMS = ("nointerest", "depressed", "sleep", "tired", "appetite", "failure", "concentrating", "moving")


def plain_name(text: str) -> str:
    """The same for PHQ-9, phq_9 and phq9."""
    return re.sub(r"[\W_]", "", text.lower())


def target_name(text: str) -> str:
    """A questionnaire has one name, however it is spelled. Any other stays as it is."""
    return plain_name(text) if plain_name(text) in QUESTIONNAIRES else text


def published_scale(name: str) -> Scale | None:
    if plain_name(name) in [f"phq8{item}" for item in PHQ8_ITEMS]:
        return Scale(name, name, 0.0, 3.0)
    return QUESTIONNAIRES.get(name)


def scale_of(name: str, labels: Sequence[float]) -> Scale:
    """A plain number's range is that of its labels, which must differ, with a margin that does not cross zero."""
    if published := published_scale(name):
        return published
    least, most = min(labels), max(labels)
    endless = Scale(name, name, least - (most - least), most + (most - least))
    lowest, highest = endless.around((least + most) / 2, (0.5 + MARGIN) * (most - least))
    return Scale(name, name, max(0.0, lowest) if least >= 0 else lowest, highest)


def lead_of(names: Sequence[str]) -> str:
    """The target that stands for a model wherever there is room for only one."""
    return PHQ8.name if PHQ8.name in names else names[0]
