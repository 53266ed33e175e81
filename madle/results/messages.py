"""The messages that open and break off a stream. Those in between come from a `Narrator`."""

from typing import TYPE_CHECKING, Unpack

from madle.audio.grid import MIN_SPEECH_SECONDS
from madle.errors import MadleError
from madle.results.types import Error, Format, ModelSummary, Ready, Target
from madle.results.wording import DEMONSTRATION, HINTS, HOW_TO_TRAIN, INTENDED_USE

if TYPE_CHECKING:
    from madle.checkpoint import Checkpoint


def summary(model: "Checkpoint") -> ModelSummary:
    validated, evidence, scale = model.calibration.validated, model.calibration.evidence, model.scale
    return ModelSummary(
        id=model.id,
        validated=validated,
        evidence=evidence if validated else f"A demonstration only. {evidence} {HOW_TO_TRAIN}",
        targets=[Target(name=scale.name, title=scale.title, range=[scale.lowest, scale.highest], bands=scale.bands)],
    )


def ready(model: "Checkpoint", **accepted: Unpack[Format]) -> Ready:
    return {
        "type": "ready",
        **accepted,
        "min_speech_seconds": MIN_SPEECH_SECONDS,
        "model": summary(model),
        "notice": None if model.calibration.validated else DEMONSTRATION,
        "intended_use": INTENDED_USE,
        "hints": HINTS,
    }


def error(cause: MadleError) -> Error:
    return Error(type="error", code=cause.code, message=cause.message)
