"""The protocol's results. The server, the Python API and `madle score` all build them here."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from madle.audio.grid import MIN_SPEECH_SECONDS
from madle.errors import MadleError
from madle.results.wording import DEMONSTRATION, HINTS, HOW_TO_TRAIN, INTENDED_USE

if TYPE_CHECKING:
    from madle.checkpoint import Checkpoint
    from madle.listening.listener import Listener, Update

Message = dict[str, Any]

BANDS = ("minimal", "mild", "moderate", "moderately_severe", "severe")  # table I: five points each
SEVERITY_SECONDS = 30


class Reading(NamedTuple):
    """The model's output after `segments` segments, with the segments that it retrieved."""

    segments: int
    score: float
    retrieved: Sequence[int]
    similarity: Sequence[float]


def band(score: float) -> str:
    return BANDS[math.floor(score + 0.5) // 5]


def ready(model: "Checkpoint", **accepted: Any) -> Message:
    validated, evidence = model.calibration.validated, model.calibration.evidence
    return {
        "type": "ready",
        **accepted,
        "min_speech_seconds": MIN_SPEECH_SECONDS,
        "model": {
            "id": model.id,
            "validated": validated,
            "evidence": evidence if validated else f"A demonstration only. {evidence} {HOW_TO_TRAIN}",
        },
        "notice": None if validated else DEMONSTRATION,
        "intended_use": INTENDED_USE,
        "hints": HINTS,
    }


def error(cause: MadleError) -> Message:
    return {"type": "error", "code": cause.code, "message": cause.message}


def progress(model: "Checkpoint", listener: "Listener", update: "Update", reading: Reading | None) -> Message:
    """An `estimate` if the update brought a reading that may be shown, and otherwise a `status`."""
    message = {
        "type": "status",
        "audio_seconds": update.audio_seconds,
        "speech_seconds": update.speech_seconds,
        "quality": update.quality,
        "turns": update.turns,
    }
    if reading and _may_show(model, update, reading):
        message |= {"type": "estimate", **_numbers(model, listener, update, reading), "voice": update.voice}
    return message


def final(model: "Checkpoint", listener: "Listener", reading: Reading | None) -> Message:
    update = listener.update(with_voice=True)
    validated = model.calibration.validated
    message: Message = {
        "type": "final",
        "audio_seconds": update.audio_seconds,
        "speech_seconds": update.speech_seconds,
        **dict.fromkeys(("phq8", "interval", "severity")),
        "validated": validated,
        "notice": None if validated else DEMONSTRATION,
        "reason": None,
        "moments": [],
        "quality": update.quality,
        "voice": None if "multiple_voices" in update.quality else update.voice,
        "speech": listener.timeline.spans(counted=True),
        "interviewer_speech": listener.timeline.spans(counted=False),
    }
    if reading and _may_show(model, update, reading):
        return message | _numbers(model, listener, update, reading)
    return message | {"reason": _reason(listener, update)}


def _may_show(model: "Checkpoint", update: "Update", reading: Reading) -> bool:
    enough = reading.segments * model.front_end.segment_seconds >= MIN_SPEECH_SECONDS
    return enough and "multiple_voices" not in update.quality


def _numbers(model: "Checkpoint", listener: "Listener", update: "Update", reading: Reading) -> Message:
    if not math.isfinite(reading.score):
        raise MadleError("the model gave no finite score; check the checkpoint", "internal")
    calibration, seconds = model.calibration, reading.segments * model.front_end.segment_seconds
    score = round(min(24.0, max(0.0, reading.score)), 2)
    interval = calibration.interval(score, seconds)
    quality = [*update.quality, "beyond_calibration"] if calibration.is_beyond(seconds) else update.quality
    named = calibration.validated and seconds >= SEVERITY_SECONDS and not quality
    spans = listener.segment_spans
    return {
        "phq8": score,
        "interval": interval,
        "severity": [band(end) for end in interval] if named else None,
        "validated": calibration.validated,
        "notice": None if calibration.validated else DEMONSTRATION,
        "moments": [
            {"start": spans[index][0], "end": spans[index][1], "similarity": round(similarity, 3)}
            for index, similarity in zip(reading.retrieved, reading.similarity, strict=True)
            if similarity > -math.inf
        ],
        "quality": quality,
    }


def _reason(listener: "Listener", update: "Update") -> str:
    for flag in ("multiple_voices", "no_voice_sample"):
        if flag in update.quality:
            return HINTS[flag]
    if update.audio_seconds and not listener.quality.heard_anything:
        return HINTS["no_signal"]
    reason = (
        f"Heard {update.speech_seconds:.1f} s of the participant's speech, and an estimate needs "
        f"{MIN_SPEECH_SECONDS} s. Record for longer, close to the microphone."
    )
    if update.speech_seconds < 0.1 * update.audio_seconds:
        reason += " If there was more, check the audio's format, and for stereo name one channel (--channel)."
    return reason
