"""What a model's errors on unseen speakers allow us to say: its intervals, and whether it is validated."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from madle.evidence.scale import PHQ8

COVERAGE = 0.9
DURATIONS = (10, 20, 30, 60, 120, 240, 480, 960, 1920, 3840, 7680)  # seconds of speech
LEAST_SPEAKERS = 40
RESAMPLES = 2000
WHOLE_SCALE = PHQ8.span


class Outcome(NamedTuple):
    """One recording, scored by weights that were neither trained nor selected on its speaker."""

    speaker: str
    gender: str | None
    label: float
    scores: list[float]  # at each of DURATIONS that it reaches, then at its end


@dataclass(frozen=True)
class Calibration:
    evidence: str = "Not calibrated: its errors on unseen speakers have not been measured."
    validated: bool = False
    speakers: list[int] = field(default_factory=list)  # for each of DURATIONS that any reached
    half_widths: list[float] = field(default_factory=list)

    scale = PHQ8

    def half_width(self, seconds: float) -> float:
        """That of the longest duration reached. It holds for up to twice as much speech, and no further."""
        row = sum(duration <= seconds for duration in DURATIONS[: len(self.half_widths)]) - 1
        return self.half_widths[row] if row >= 0 and seconds <= 2 * DURATIONS[row] else WHOLE_SCALE

    def interval(self, score: float, seconds: float) -> list[float]:
        """Rounded outwards."""
        half = self.half_width(seconds)
        low, high = math.floor(round(10 * (score - half), 6)), math.ceil(round(10 * (score + half), 6))
        return [self.scale.clamp(low / 10), self.scale.clamp(high / 10)]

    def is_beyond(self, seconds: float) -> bool:
        calibrated = [
            duration for duration, half in zip(DURATIONS, self.half_widths, strict=False) if half < WHOLE_SCALE
        ]
        return bool(calibrated) and seconds > 2 * calibrated[-1]


def conformal_half_width(residuals: Sequence[float]) -> float:
    """The finite-sample quantile. Under nine residuals, no finite width reaches 90%."""
    rank = math.ceil(round((len(residuals) + 1) * COVERAGE, 9))
    return sorted(residuals)[rank - 1] if rank <= len(residuals) else WHOLE_SCALE


def calibrate(outcomes: Sequence[Outcome], corpus_name: str) -> Calibration:
    if not outcomes:
        return Calibration()
    residuals: list[dict[str, float]] = [{} for _ in range(max(len(outcome.scores) for outcome in outcomes) - 1)]
    for outcome in outcomes:
        for row, score in zip(residuals, outcome.scores[:-1], strict=False):
            row.setdefault(outcome.speaker, abs(score - outcome.label))  # one a speaker
    validated, evidence = _judge(outcomes, corpus_name)
    half_widths = [conformal_half_width(list(row.values())) for row in residuals]
    return Calibration(evidence, validated, [len(row) for row in residuals], half_widths)


def _judge(outcomes: Sequence[Outcome], corpus_name: str) -> tuple[bool, str]:
    """Does the model beat the best constant for these speakers, beyond doubt? Each speaker counts once."""
    by_speaker: defaultdict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        by_speaker[outcome.speaker].append(outcome)
    constants = {}
    for gender in {outcome.gender for outcome in outcomes}:
        group = [outcome for outcome in outcomes if outcome.gender == gender]
        weights = [1 / len(by_speaker[outcome.speaker]) for outcome in group]
        constants[gender] = np.quantile(
            [outcome.label for outcome in group], 0.5, weights=weights, method="inverted_cdf"
        )
    model, constant = np.array(
        [
            np.mean([(abs(item.scores[-1] - item.label), abs(constants[item.gender] - item.label)) for item in own], 0)
            for own in by_speaker.values()
        ]
    ).T
    count, gains = len(by_speaker), constant - model
    low, high = np.quantile(np.random.default_rng(0).choice(gains, (RESAMPLES, count)).mean(1), [0.025, 0.975])
    validated = count >= LEAST_SPEAKERS and bool(low > 0)
    measured = (
        f"on {count} unseen speakers of {corpus_name}, MAE {model.mean():.2f} against {constant.mean():.2f} "
        f"for the best constant (gain {gains.mean():.2f}, 95% interval {low:.2f} to {high:.2f})"
    )
    if validated:
        return True, f"Validated: {measured}."
    reason = f"fewer than {LEAST_SPEAKERS} speakers" if count < LEAST_SPEAKERS else "not shown to beat a constant"
    return False, f"Not validated ({reason}): {measured}."
