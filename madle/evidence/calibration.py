"""What a model's errors on unseen speakers allow us to say of a target: its intervals, and whether it is validated."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from madle.evidence.change import differences
from madle.evidence.outcome import AS_RECORDED, Outcome, row_of, shares_of
from madle.evidence.scale import PHQ8, Scale
from madle.evidence.verdict import judge_change, judge_scores

COVERAGE = 0.9
FEWEST_ERRORS = 9  # speakers that give an interval
CHANNEL_FLAGS = ("narrowband", "noisy", "clipping")  # which a calibration may accept
NO_VISITS = "Not calibrated: no unseen speaker had two visits with scores."


@dataclass(frozen=True)
class Calibration:
    """One target's. Its two lists of flags describe the audio, so all the targets of a model have the same."""

    evidence: str = "Not calibrated: its errors on unseen speakers have not been measured."
    validated: bool = False
    speakers: list[int] = field(default_factory=list)  # who reached each of DURATIONS
    half_widths: list[float] = field(default_factory=list)
    accepted_flags: list[str] = field(default_factory=list)  # the model is validated on audio that raises these
    expected_flags: list[str] = field(default_factory=list)  # hardly any recording was without these
    scale: Scale = PHQ8
    visits: "Calibration | None" = None  # see `change`

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        visits = cls.from_json(fields["visits"]) if fields["visits"] else None
        return cls(**{**fields, "scale": Scale(**fields["scale"]), "visits": visits})

    @property
    def change(self) -> "Calibration":
        """That of the difference between one person's visits."""
        return self.visits or Calibration(NO_VISITS, scale=self.scale.of_change)

    def half_width(self, seconds: float) -> float:
        """That of the longest measured duration that so much speech reaches."""
        measured = [half for half in self.half_widths if half < self.scale.span]
        row = row_of(seconds, len(measured))
        return measured[row] if row >= 0 else self.scale.span

    def interval(self, score: float, seconds: float, flags: Sequence[str] = ()) -> list[float]:
        """Of unfamiliar audio nothing was measured, so its interval is the whole scale."""
        return self.scale.around(score, self.scale.span if "unfamiliar" in flags else self.half_width(seconds))

    def objections(self, flags: Sequence[str]) -> list[str]:
        return [flag for flag in flags if flag not in self.accepted_flags]

    def speaks_for(self, channel: str, flags: Sequence[str]) -> bool:
        """An altered copy that would be flagged gets no severity, so it has no say in the intervals."""
        return channel == AS_RECORDED or not set(self.objections(flags)) & set(CHANNEL_FLAGS)


def conformal_half_width(errors: Sequence[float], speakers: Sequence[str]) -> float:
    """The finite-sample quantile of absolute errors, in which each speaker's together count as one.

    The next speaker counts too, with an infinite error. So with under nine, no finite width reaches 90%.
    """
    order = np.argsort(errors)
    reached = np.cumsum(shares_of(speakers)[order])
    enough = reached >= (len(set(speakers)) + 1) * COVERAGE - 1e-9
    return float(errors[order[enough.argmax()]]) if enough.any() else math.inf


def calibrate(scales: Sequence[Scale], outcomes: Sequence[Sequence[Outcome]], whose: str) -> list[Calibration]:
    """From each target's outcomes. `whose` ends the phrase "unseen speakers of"."""
    validated = [own for own in outcomes if judge_scores(_recorded(own)).validated]
    everything = [outcome for own in outcomes for outcome in own]
    audio = Calibration(
        accepted_flags=[flag for flag in CHANNEL_FLAGS if validated and _all_pass_under(flag, validated)],
        expected_flags=[flag for flag in CHANNEL_FLAGS if _is_the_norm(flag, _recorded(everything))],
    )
    return [_calibrate(replace(audio, scale=scale), own, whose) for scale, own in zip(scales, outcomes, strict=True)]


def _calibrate(blank: Calibration, outcomes: Sequence[Outcome], whose: str) -> Calibration:
    if not _recorded(outcomes):
        return blank
    outcomes = [outcome for outcome in outcomes if blank.speaks_for(outcome.channel, outcome.flags)]
    visits = None
    if pairs := differences(outcomes):
        verdict = judge_change(_recorded(pairs))
        visits = replace(blank, scale=blank.scale.of_change, validated=verdict.validated)
        visits = replace(_with_widths(visits, pairs), evidence=verdict.sentence(whose, blank.scale))
    verdict = judge_scores(_recorded(outcomes))
    evidence = verdict.sentence(whose, blank.scale)
    return replace(_with_widths(blank, outcomes), evidence=evidence, validated=verdict.validated, visits=visits)


def _with_widths(calibration: Calibration, outcomes: Sequence[Outcome]) -> Calibration:
    """An interval is as wide as the worst channel needs, so that it holds in each of them."""
    by_channel: defaultdict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        by_channel[outcome.channel].append(outcome)
    groups = [*by_channel.values(), *(_flagged(flag, outcomes) for flag in calibration.accepted_flags)]
    speakers, whole_scale = _speakers_by_duration(by_channel[AS_RECORDED]), calibration.scale.span
    half_widths = []
    for row in range(len(speakers)):
        measured = [half for group in groups if (half := _half_width(group, row)) < math.inf]
        half_widths.append(min(whole_scale, max(measured, default=whole_scale)))
    return replace(calibration, speakers=speakers, half_widths=half_widths)


def _recorded(outcomes: Iterable[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.channel == AS_RECORDED]


def _flagged(flag: str, outcomes: Iterable[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if flag in outcome.flags]


def _all_pass_under(flag: str, targets: Sequence[Sequence[Outcome]]) -> bool:
    return all(judge_scores(_flagged(flag, outcomes)).validated for outcomes in targets)


def _is_the_norm(flag: str, outcomes: Sequence[Outcome]) -> bool:
    """Whether an error can be measured with the flag, and not without it."""
    raised = {outcome.speaker for outcome in outcomes if flag in outcome.flags}
    spared = {outcome.speaker for outcome in outcomes if flag not in outcome.flags}
    return len(spared) < FEWEST_ERRORS <= len(raised)


def _speakers_by_duration(outcomes: Sequence[Outcome]) -> list[int]:
    """For each duration that at least half of them reach, in their typical recording."""
    durations: defaultdict[str, list[int]] = defaultdict(list)
    for outcome in outcomes:
        durations[outcome.speaker].append(outcome.durations)
    reached = [sorted(own)[(len(own) - 1) // 2] for own in durations.values()]
    counts = [sum(own > row for own in reached) for row in range(max(reached))]
    return [count for count in counts if 2 * count >= len(reached)]


def _half_width(outcomes: Sequence[Outcome], row: int) -> float:
    """Those who say less count with all that they said, or the talkative would decide."""
    errors = [abs(outcome.scores[outcome.point(row)] - outcome.label) for outcome in outcomes]
    return conformal_half_width(errors, [outcome.speaker for outcome in outcomes])
