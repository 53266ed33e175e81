"""Held-out recordings with their scores, and the calibration that they give a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from madle.checkpoint import Checkpoint
from madle.corpora.example import Example
from madle.evidence.calibration import calibrate
from madle.evidence.familiarity import OUTLINES, Sample, learn_familiarity
from madle.evidence.outcome import AS_RECORDED, Outcome
from madle.evidence.scale import Scale
from madle.training.predict import Prediction, summaries_of
from madle.training.speakers import record_of


class Scored(NamedTuple):
    """A held-out recording or a copy of it. A target is known by its place among the model's."""

    example: Example
    prediction: Prediction
    baselines: dict[str, Any]  # by target, fitted on the speakers that trained its model
    flags: list[list[str]] | None = None  # as a user would have seen them at each point; None while calibrating

    @property
    def is_copy(self) -> bool:
        return self.example.channel != AS_RECORDED

    def has_label(self, target: int) -> bool:
        return self.example.recording.scores[target] is not None

    def outcome(self, target: int, scale: Scale) -> Outcome:
        recording = self.example.recording
        label = recording.scores[target]
        assert label is not None
        return Outcome(
            speaker=recording.speaker,
            gender=recording.gender,
            label=label,
            scores=[scale.clamp(point[target]) for point in self.prediction.scores],
            flags=self.example.facts.quality,
            channel=self.example.channel,
            visit=recording.visit.order if recording.visit else None,
            seconds=self.example.seconds,
        )


def with_versions(examples: Sequence[Example]) -> list[Example]:
    """The recordings and their altered copies that have enough speech for an estimate."""
    return [own for example in examples if example.scorable for own in (example, *example.copies) if own.scorable]


def calibrated(model: Checkpoint, scales: Sequence[Scale], scored: Sequence[Scored], whose: str) -> Checkpoint:
    """The same weights, with all their evidence from these held-out scores."""
    outcomes = [
        [item.outcome(target, scale) for item in scored if item.has_label(target)]
        for target, scale in enumerate(scales)
    ]
    calibrations = calibrate(scales, outcomes, whose)
    examples = [item.example for item in scored]
    familiar = [_sample(model, own) for own in examples if calibrations[0].speaks_for(own.channel, own.facts.quality)]
    return replace(
        model,
        calibrations=calibrations,
        familiarity=learn_familiarity(familiar, model.front_end.segment_seconds),
        calibrated_on=record_of(item.example for item in scored if not item.is_copy),
    )


def _sample(model: Checkpoint, example: Example) -> Sample:
    outlines = model.extractor.outline(summaries_of(model.network, example)[:OUTLINES])
    return Sample(example.recording.speaker, outlines.copy())  # a view would keep the whole recording in memory
