"""All the measures of a file."""

from collections import deque
from pathlib import Path
from typing import Any, TypedDict

from madle.audio.grid import FrontEndConfig
from madle.audio.pcm import Channel
from madle.checkpoint import Checkpoint
from madle.listening.listener import Update
from madle.listening.recording import Speakers
from madle.measures.embedding import pooled
from madle.measures.frames import FrameMeter, Frames
from madle.measures.names import DECIMALS
from madle.measures.sound import sound_measures
from madle.measures.timing import find_pauses, in_order, pause_measures, turn_measures
from madle.results.wording import HINTS
from madle.scoring import hear_file, speakers_from

NO_SPEECH = "Heard none of the participant's speech. For stereo, name their channel (--channel)."


class Features(TypedDict):
    audio_seconds: float
    measures: dict[str, float | None]  # None where one cannot be known
    embedding: list[float] | None
    quality: list[str]
    withheld: str | None  # the flag, if any, under which there are no numbers
    reason: str | None
    notes: list[str]


def measure_file(
    path: str | Path, model: Checkpoint | None = None, *, channel: Channel = "mix", track: int | None = None, **who: Any
) -> Features:
    """`who` says whose speech counts, in the keywords of `score_file`. With a `model`, there is also an embedding."""
    return measure(path, channel, track, speakers_from(**who), model)


def measure(
    path: str | Path, channel: Channel, track: int | None, speakers: Speakers, model: Checkpoint | None
) -> Features:
    meter = FrameMeter()
    notes: list[str] = []
    front_end = model.front_end if model else FrontEndConfig()
    updates = hear_file(path, channel, track, speakers, front_end, notes, meter.passing)
    last, embedding = pooled(updates, model) if model else (deque(updates, maxlen=1)[0], None)
    found = {} if last.withheld else _measures(last, meter.frames())
    return Features(
        audio_seconds=last.audio_seconds,
        measures={name: _rounded(found.get(name), decimals) for name, decimals in DECIMALS.items()},
        embedding=None if last.withheld else embedding,
        quality=last.quality,
        withheld=last.withheld,
        reason=_reason(last),
        notes=notes,
    )


def _measures(last: Update, frames: Frames) -> dict[str, Any]:
    assert last.ending and last.voice
    talk = in_order(last.ending.speech, last.ending.interviewer_speech)
    pauses = find_pauses(talk)
    return {
        **last.voice,
        **pause_measures(pauses, last.speech_seconds),
        **turn_measures(talk),
        **sound_measures(frames, last.ending.speech, sum(pauses)),
    }


def _rounded(value: float | None, decimals: int) -> float | None:
    return None if value is None else round(float(value), decimals or None)


def _reason(last: Update) -> str | None:
    if last.withheld:
        return HINTS[last.withheld]
    if last.speech_seconds:
        return None
    return HINTS["no_signal"] if "no_signal" in last.quality else NO_SPEECH
