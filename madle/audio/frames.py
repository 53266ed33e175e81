"""One sound track's decoded frames, past any damage, with what is known of their times."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import av

from madle.audio.demuxing import Part

BARE_FORMATS = ("mp3", "aac")  # frame after frame, with no timestamps
MOST_FAILURES = 20_000  # of the demuxer in a row; in a pipe, each may skip as little as 32 bytes
LONGEST_BROKEN_END = 2**14  # bytes; a recording that was cut off ends in one broken packet
LONGEST_FLAC_FRAME = 2**15  # bytes; its reader puts whatever follows the audio into the last packet
STRAY = 1.0  # seconds between timestamps, from which the next frame must confirm a jump


class Timed(NamedTuple):
    frame: Any
    timestamp: float | None
    after_damage: bool = False
    lost_seconds: float = 0.0  # just before it, where only the bytes tell


def timed_frames(part: Part, stream: Any) -> Iterator[Timed]:
    if part.container.format.name in BARE_FORMATS:
        return _bare_frames(part, stream)
    return _without_stray_times(_stamped_frames(part, stream))


def _packets(part: Part, stream: Any) -> Iterator[tuple[Any, list[Any] | None]]:
    """Each packet with its frames, or with None if it is damaged."""
    longest = LONGEST_FLAC_FRAME if part.container.format.name == "flac" else sys.maxsize
    failures = 0
    unread = 0  # bytes of packets since the last that gave audio
    while failures < MOST_FAILURES:
        try:
            for packet in part.container.demux(stream):
                if size := packet.size:  # the last packet is empty, and only flushes the decoder
                    failures = 0
                    part.read_to = max(part.read_to, (packet.pos or 0) + min(size, longest))
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    frames = None
                if size:
                    unread = unread + size if frames is None else 0
                yield packet, frames
            part.gave_up = unread > LONGEST_BROKEN_END or failures > 1
            return
        except av.FFmpegError:
            failures += 1
            yield av.Packet(), None
    part.gave_up = True


def _stamped_frames(part: Part, stream: Any) -> Iterator[Timed]:
    # FLAC numbers its samples, and its reader drops a damaged frame without a word.
    is_numbered = part.container.format.name == "flac"
    next_sample = None
    damaged = False
    for _, frames in _packets(part, stream):
        damaged = damaged or frames is None
        for frame in frames or ():
            if is_numbered and frame.pts is not None:
                damaged = damaged or (next_sample is not None and frame.pts > next_sample)
                next_sample = frame.pts + frame.samples
            yield Timed(frame, frame.time, damaged)
            damaged = False


def _without_stray_times(frames: Iterator[Timed]) -> Iterator[Timed]:
    """One damaged timestamp must not move all that follows it."""
    last: float | None = None
    doubted: Timed | None = None
    for timed in frames:
        now = timed.timestamp
        if doubted:
            assert last is not None and doubted.timestamp is not None
            if now is not None and abs(now - last) < abs(now - doubted.timestamp):
                yield doubted._replace(timestamp=None)
            else:
                yield doubted
                last = doubted.timestamp
            doubted = None
        if now is not None and last is not None and abs(now - last) > STRAY:
            doubted = timed
        else:
            last = last if now is None else now
            yield timed
    if doubted:
        yield doubted


def _bare_frames(part: Part, stream: Any) -> Iterator[Timed]:
    """A damaged stretch lasted as long as its bytes would at the rate so far. Tags between joined files do not."""
    seconds, good_bytes = 0.0, 0
    good_to = tag_to = 0
    damaged = False
    for packet, frames in _packets(part, stream):
        start = packet.pos or 0
        if frames is None and (length := _tag_length(bytes(packet))):
            tag_to = start + length
        if packet.size and start < tag_to:
            good_to = start + packet.size
            continue
        damaged = damaged or (frames is None and good_bytes > 0)
        if not frames:
            continue
        lost = max(0, start - good_to) * seconds / good_bytes if damaged else 0.0
        good_to, good_bytes = start + packet.size, good_bytes + packet.size
        for frame in frames:
            seconds += frame.samples / frame.sample_rate
            yield Timed(frame, None, damaged, lost)
            damaged, lost = False, 0.0


def _tag_length(data: bytes) -> int:
    """Of the ID3 or APE tags that `data` starts with. One file's closing tag may precede the next one's opening tag."""
    if data.startswith(b"TAG"):
        return 128 + _tag_length(data[128:])
    if data.startswith(b"APETAGEX"):
        return 32 + int.from_bytes(data[12:16], "little")
    if data.startswith(b"ID3"):
        return 10 + sum(byte << shift for byte, shift in zip(data[6:10], (21, 14, 7, 0), strict=False))
    return 0
