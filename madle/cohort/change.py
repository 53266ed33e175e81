"""The change in each person's scores from one visit to the next, with what the model's evidence allows of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

from madle.corpora.records import Recording
from madle.evidence.calibration import Calibration
from madle.evidence.change import successive
from madle.results.types import Final


class Visited(NamedTuple):
    """A recording that has a visit and an estimate."""

    recording: Recording
    final: Final

    @property
    def speaker(self) -> str:
        return self.recording.speaker

    @property
    def visit(self) -> float | None:
        return self.recording.visit.order if self.recording.visit else None

    @property
    def seconds(self) -> float:
        return self.final["speech_seconds"]


class Change(TypedDict):
    speaker: str
    target: str
    from_visit: float | str
    to_visit: float | str
    change: float
    interval: list[float]
    validated: bool
    from_value: float
    to_value: float
    quality: list[str]  # of either recording


def changes(visits: Sequence[Visited], calibrations: Sequence[Calibration]) -> Iterator[Change]:
    for earlier, later in successive(visits):
        for calibration in calibrations:
            yield _change(earlier, later, calibration)


def _change(earlier: Visited, later: Visited, calibration: Calibration) -> Change:
    """Nothing was measured under a flag, so no flagged pair is validated."""
    name, evidence = calibration.scale.name, calibration.change
    before, after = (own.final["scores"][name]["value"] for own in (earlier, later))
    assert before is not None and after is not None and earlier.recording.visit and later.recording.visit
    flags = sorted({*earlier.final["quality"], *later.final["quality"]})
    change = round(after - before, calibration.scale.decimals + 1)
    return Change(
        speaker=later.speaker,
        target=name,
        from_visit=earlier.recording.visit.name,
        to_visit=later.recording.visit.name,
        change=change,
        interval=evidence.interval(change, min(earlier.seconds, later.seconds), flags),
        validated=evidence.validated and not flags,
        from_value=before,
        to_value=after,
        quality=flags,
    )


def describe_change(change: Change, calibration: Calibration) -> str:
    """A direction is named only if the whole interval lies on one side of zero."""
    scale, (low, high) = calibration.scale, change["interval"]
    if change["quality"]:
        reading = f"not validated: the audio is flagged {', '.join(change['quality'])}"
    elif not change["validated"]:
        reading = "not validated"
    else:
        reading = "a rise" if low > 0 else "a fall" if high < 0 else "may be no change"
    return (
        f"{change['speaker']}, {change['from_visit']} to {change['to_visit']}: {scale.title} "
        f"{change['change']:+.{scale.decimals}f} (90% interval {low:+g} to {high:+g}; {reading})"
    )
