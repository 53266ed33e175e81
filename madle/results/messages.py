"""The messages that open and break off a stream. Those in between come from a `Narrator`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from madle.audio.grid import MIN_SPEECH_SECONDS, SAMPLE_RATE
from madle.errors import MadleError
from madle.evidence.scale import PHQ8
from madle.results.types import Error, Format, ModelSummary, Ready, SampleSeconds, Target
from madle.results.wording import DEMONSTRATION, FINDINGS, HINTS, HOW_TO_TRAIN, INTENDED_USE
from madle.speakers.sample import LONGEST_SAMPLE

if TYPE_CHECKING:
    from madle.checkpoint import Checkpoint
    from madle.evidence.calibration import Calibration

# Enrolment's limits, for the monitor and the web page alike.
SAMPLE_SECONDS = SampleSeconds(least=3.0, wanted=10.0, most=LONGEST_SAMPLE / SAMPLE_RATE)


def summary(model: "Checkpoint") -> ModelSummary:
    """A model is validated if its PHQ-8 is. One without that target is if all that it has are."""
    calibrations = model.calibrations
    deciding = [model.calibration] if PHQ8.name in model.targets else calibrations
    evidence = evidence_of(model)
    if not any(own.validated for own in calibrations):
        evidence = f"A demonstration only. {evidence} {HOW_TO_TRAIN}"
    validated = all(own.validated for own in deciding)
    return ModelSummary(id=model.id, validated=validated, evidence=evidence, targets=list(map(target, calibrations)))


def evidence_of(model: "Checkpoint") -> str:
    if len(model.calibrations) == 1:
        return model.calibration.evidence
    return " ".join(f"{own.scale.title}: {own.evidence}" for own in model.calibrations)


def target(calibration: "Calibration") -> Target:
    scale = calibration.scale
    return Target(
        name=scale.name,
        title=scale.title,
        range=[scale.lowest, scale.highest],
        bands=scale.bands,
        subject=scale.subject,
        cut_off=scale.cut_off,
        decimals=scale.decimals,
        validated=calibration.validated,
        evidence=calibration.evidence,
        notice=_notice([calibration]),
    )


def notice(model: "Checkpoint") -> str | None:
    return _notice(model.calibrations)


def _notice(calibrations: Sequence["Calibration"]) -> str | None:
    scales = [own.scale for own in calibrations if not own.validated]
    titles = [scale.title if scale.bands else f"value of {scale.title}" for scale in scales]
    return DEMONSTRATION.format(" or ".join(titles)) if titles else None


def ready(model: "Checkpoint", **accepted: Unpack[Format]) -> Ready:
    return {
        "type": "ready",
        **accepted,
        "min_speech_seconds": MIN_SPEECH_SECONDS,
        "sample_seconds": SAMPLE_SECONDS,
        "model": summary(model),
        "notice": notice(model),
        "intended_use": INTENDED_USE,
        "findings": FINDINGS,
        "hints": HINTS,
    }


def error(cause: MadleError) -> Error:
    return Error(type="error", code=cause.code, message=cause.message)
