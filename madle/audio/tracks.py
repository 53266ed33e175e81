"""Which of a file's sound tracks to hear. A guess could score the interviewer, so we never guess."""

from typing import Any

import av
import numpy as np

from madle.audio.demuxing import Part
from madle.audio.frames import timed_frames
from madle.errors import MadleError

SILENCE = 1e-4  # a peak of three steps of 16-bit audio


def choose_stream(part: Part, track: int | None, notes: list[str]) -> Any:
    streams = part.container.streams.audio
    if not streams:
        raise MadleError("there is no sound track; give a recording with audio", "bad_audio")
    if track is None:
        track = _only_choice(part, notes) if len(streams) > 1 else 0
    if not 0 <= track < len(streams):
        raise MadleError(f"there is no track {track}; the recording has {len(streams)}, counted from 0", "bad_format")
    if streams[track].codec_context is None:
        raise MadleError("the sound is in a codec that madle does not read; export it as WAV or FLAC", "bad_audio")
    return streams[track]


def _only_choice(part: Part, notes: list[str]) -> int:
    streams = part.container.streams.audio
    choices = [track for track, stream in enumerate(streams) if stream.codec_context and not _is_silent(part, track)]
    if len(choices) > 1:
        listed = "; ".join(_describe(track, streams[track]) for track in choices)
        raise MadleError(f"there are {len(choices)} sound tracks ({listed}); choose one with --track", "bad_format")
    if not choices:
        return 0
    notes.append(f"heard track {choices[0]}, the only one of {len(streams)} with sound that madle reads")
    return choices[0]


def _is_silent(part: Part, track: int) -> bool:
    if part.reopen is None:  # a pipe's track may be silent now and speak later
        return False
    with part.reopen() as container:
        for timed in timed_frames(Part(container), container.streams.audio[track]):
            samples = timed.frame.to_ndarray()
            if samples.dtype.kind != "f":
                samples = samples / np.iinfo(samples.dtype).max
            if samples.size and np.ptp(samples) > 2 * SILENCE:
                return False
    return True


def _describe(number: int, stream: Any) -> str:
    facts = []
    if title := stream.metadata.get("title") or stream.metadata.get("name"):
        facts.append(repr(title[:40]))
    if stream.language not in (None, "und"):
        facts.append(stream.language)
    facts.append(stream.codec_context.name)
    if stream.disposition & av.stream.Disposition.default:
        facts.append("the default")
    return f"{number}: {', '.join(facts)}"
