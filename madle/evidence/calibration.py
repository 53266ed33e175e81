"""What a model's errors on unseen speakers allow us to say: its intervals, and whether it is validated."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from madle.evidence.outcome import AS_RECORDED, Outcome, row_of
from madle.evidence.scale import PHQ8

COVERAGE = 0.9
LEAST_SPEAKERS = 40
FEWEST_ERRORS = 9  # that give an interval
RESAMPLES = 2000
WHOLE_SCALE = PHQ8.span
CHANNEL_FLAGS = ("narrowband", "noisy", "clipping")  # which a calibration may accept


@dataclass(frozen=True)
class Calibration:
    evidence: str = "Not calibrated: its errors on unseen speakers have not been measured."
    validated: bool = False
    speakers: list[int] = field(default_factory=list)  # who reached each of DURATIONS
    half_widths: list[float] = field(default_factory=list)
    accepted_flags: list[str] = field(default_factory=list)  # the model is validated on audio that raises these
    expected_flags: list[str] = field(default_factory=list)  # hardly any recording was without these

    scale = PHQ8

    def half_width(self, seconds: float) -> float:
        """That of the longest measured duration that so much speech reaches."""
        measured = [half for half in self.half_widths if half < WHOLE_SCALE]
        row = row_of(seconds, len(measured))
        return measured[row] if row >= 0 else WHOLE_SCALE

    def interval(self, score: float, seconds: float, flags: Sequence[str] = ()) -> list[float]:
        """Rounded outwards. Of unfamiliar audio nothing was measured, so its interval is the whole scale."""
        half = WHOLE_SCALE if "unfamiliar" in flags else self.half_width(seconds)
        low, high = math.floor(round(10 * (score - half), 6)), math.ceil(round(10 * (score + half), 6))
        return [self.scale.clamp(low / 10), self.scale.clamp(high / 10)]

    def objections(self, flags: Sequence[str]) -> list[str]:
        return [flag for flag in flags if flag not in self.accepted_flags]

    def speaks_for(self, outcome: Outcome) -> bool:
        """An altered copy that would be flagged gets no severity, so it has no say in the intervals."""
        objections = set(self.objections(outcome.flags)) & set(CHANNEL_FLAGS)
        return outcome.channel == AS_RECORDED or not objections


def conformal_half_width(residuals: Sequence[float]) -> float:
    """The finite-sample quantile. Under nine residuals, no finite width reaches 90%."""
    rank = math.ceil(round((len(residuals) + 1) * COVERAGE, 9))
    return sorted(residuals)[rank - 1] if rank <= len(residuals) else WHOLE_SCALE


def calibrate(outcomes: Sequence[Outcome], corpus_name: str) -> Calibration:
    """An interval is as wide as the worst channel needs, so that it holds in each of them."""
    recorded = [outcome for outcome in outcomes if outcome.channel == AS_RECORDED]
    if not recorded:
        return Calibration()
    verdict = _judge(recorded)
    flagged = {flag: [outcome for outcome in outcomes if flag in outcome.flags] for flag in CHANNEL_FLAGS}
    accepted = [flag for flag, own in flagged.items() if verdict.validated and own and _judge(own).validated]

    by_channel: defaultdict[str, list[Outcome]] = defaultdict(list)
    for outcome in filter(Calibration(accepted_flags=accepted).speaks_for, outcomes):
        by_channel[outcome.channel].append(outcome)
    groups = [*by_channel.values(), *(flagged[flag] for flag in accepted)]
    speakers = _speakers_by_duration(recorded)
    half_widths = []
    for row in range(len(speakers)):
        measured = [half for group in groups if (half := _half_width(group, row)) < WHOLE_SCALE]
        half_widths.append(max(measured, default=WHOLE_SCALE))
    expected = [flag for flag in CHANNEL_FLAGS if _is_the_norm(flag, recorded)]
    return Calibration(verdict.sentence(corpus_name), verdict.validated, speakers, half_widths, accepted, expected)


def _is_the_norm(flag: str, outcomes: Sequence[Outcome]) -> bool:
    """Whether an error can be measured with the flag, and not without it."""
    raised = {outcome.speaker for outcome in outcomes if flag in outcome.flags}
    spared = {outcome.speaker for outcome in outcomes if flag not in outcome.flags}
    return len(spared) < FEWEST_ERRORS <= len(raised)


def _speakers_by_duration(outcomes: Sequence[Outcome]) -> list[int]:
    """For each duration that at least half of them reach."""
    reached = {outcome.speaker: outcome.durations for outcome in reversed(outcomes)}
    counts = [sum(own > row for own in reached.values()) for row in range(max(reached.values()))]
    return [count for count in counts if 2 * count >= len(reached)]


def _half_width(outcomes: Sequence[Outcome], row: int) -> float:
    """From one error a speaker. Those who say less count with all that they said, or the talkative would decide."""
    errors = {item.speaker: abs(item.scores[item.point(row)] - item.label) for item in reversed(outcomes)}
    return conformal_half_width(list(errors.values()))


class Verdict(NamedTuple):
    speakers: int
    model_error: float
    constant_error: float
    least_gain: float  # the 95% interval of the difference
    most_gain: float

    @property
    def validated(self) -> bool:
        return self.speakers >= LEAST_SPEAKERS and self.least_gain > 0

    def sentence(self, corpus_name: str) -> str:
        measured = (
            f"on {self.speakers} unseen speakers of {corpus_name}, MAE {self.model_error:.2f} against "
            f"{self.constant_error:.2f} for the best constant (gain {self.constant_error - self.model_error:.2f}, "
            f"95% interval {self.least_gain:.2f} to {self.most_gain:.2f})"
        )
        if self.validated:
            return f"Validated: {measured}."
        if self.speakers < LEAST_SPEAKERS:
            return f"Not validated (fewer than {LEAST_SPEAKERS} speakers): {measured}."
        return f"Not validated (not shown to beat a constant): {measured}."


def _judge(outcomes: Sequence[Outcome]) -> Verdict:
    """Does the model beat the best constant for these speakers, beyond doubt? Each speaker counts once."""
    _, speaker, recordings = np.unique([item.speaker for item in outcomes], return_inverse=True, return_counts=True)
    weights = 1 / recordings[speaker]
    labels, scores = np.array([(item.label, item.scores[-1]) for item in outcomes]).T
    genders = np.array([item.gender or "" for item in outcomes])
    constants = np.zeros(len(outcomes))
    for gender in set(genders):
        own = genders == gender
        constants[own] = np.quantile(labels[own], 0.5, weights=weights[own], method="inverted_cdf")

    model, constant = (np.bincount(speaker, weights * abs(guess - labels)) for guess in (scores, constants))
    gains = np.random.default_rng(0).choice(constant - model, (RESAMPLES, len(model))).mean(1)
    return Verdict(len(model), model.mean(), constant.mean(), *np.quantile(gains, [0.025, 0.975]).tolist())
