"""Change between visits. The difference of two outcomes is an outcome too, so it is calibrated like a score."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Protocol, TypeVar

from madle.evidence.outcome import AS_RECORDED, Outcome


class Visited(Protocol):
    @property
    def speaker(self) -> str: ...
    @property
    def visit(self) -> float | None: ...  # later visits have greater numbers
    @property
    def seconds(self) -> float: ...  # of speech


Item = TypeVar("Item", bound=Visited)


def successive(recordings: Iterable[Item]) -> list[tuple[Item, Item]]:
    """Each person's pairs of successive visits. Of one visit's recordings, that with the most speech counts."""
    people: defaultdict[str, dict[float, Item]] = defaultdict(dict)
    for recording in recordings:
        if recording.visit is not None:
            visits = people[recording.speaker]
            if recording.visit not in visits or recording.seconds > visits[recording.visit].seconds:
                visits[recording.visit] = recording
    return [pair for visits in people.values() for pair in pairwise(visits[key] for key in sorted(visits))]


def differences(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The later visit also comes through each imitated channel, since people change rooms and telephones."""
    copies: defaultdict[tuple[str, float | None], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.channel != AS_RECORDED:
            copies[outcome.speaker, outcome.visit].append(outcome)
    pairs = successive(outcome for outcome in outcomes if outcome.channel == AS_RECORDED)
    return [
        _difference(earlier, version)
        for earlier, later in pairs
        for version in (later, *copies[later.speaker, later.visit])
    ]


def _difference(earlier: Outcome, later: Outcome) -> Outcome:
    points = [*range(min(earlier.durations, later.durations)), -1]
    return later._replace(
        label=later.label - earlier.label,
        scores=[later.scores[point] - earlier.scores[point] for point in points],
        flags=sorted({*earlier.flags, *later.flags}),
        seconds=min(earlier.seconds, later.seconds),
    )
