"""Audio files and live containers to mono samples, through FFmpeg."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import av
import numpy as np

from madle.audio.blocks import Resampler, check_length
from madle.audio.grid import Floats
from madle.audio.pcm import Channel, check_format, checked, to_mono
from madle.errors import MadleError

# Other demuxers (playlists, for one) can open further files and addresses.
LIVE_FORMATS = "wav,flac,ogg,matroska,webm,mp3"
FILE_FORMATS = f"{LIVE_FORMATS},mov,mp4,m4a,aiff,w64,caf,aac,avi,mpegts,asf,au"


class Chunk(NamedTuple):
    samples: Floats
    sample_rate: int


def decode(source: Any, channel: Channel = "mix", formats: str = FILE_FORMATS, live: bool = False) -> Iterator[Chunk]:
    """Decode the first sound track of anything with a `read`, at its own rate.

    With `live`, read as little ahead as FFmpeg can, and hand over every frame at once.
    """
    options = {"format_whitelist": formats, "protocol_whitelist": "none"}
    if live:
        options["probesize"] = "32"
    seconds, rate = 0.0, 0
    try:
        with av.open(source, "r", container_options=options) as container:
            if not container.streams.audio:
                raise MadleError("there is no sound track; give a recording with audio", "bad_audio")
            if container.format.name not in ("wav", "mp3"):  # whose lengths can be guesses
                check_length((container.duration or 0) / av.time_base)
            to_floats = av.AudioResampler("flt", frame_size=None if live else 65536)
            for frame in _converted(container, to_floats):
                channels = frame.layout.nb_channels
                if not rate:
                    check_format(rate := frame.sample_rate, channels, channel)
                frames = np.frombuffer(frame.planes[0], np.float32, frame.samples * channels)
                seconds += frame.samples / rate
                yield Chunk(to_mono(checked(frames).reshape(-1, channels), channel), rate)
    except (av.FFmpegError, ValueError) as error:
        if seconds:
            cause = f"the audio is damaged or changes its format after {seconds:.0f} s; export it again"
        else:
            cause = "this is not audio that madle reads, or it is cut short; use WAV, FLAC, Ogg, WebM or MP3"
        raise MadleError(cause, "bad_audio") from error


def _converted(container: Any, to_floats: Any) -> Iterator[Any]:
    """Frames of interleaved floats. A recording that was cut off may end in a broken packet."""
    broken: Exception | None = None
    for packet in container.demux(container.streams.audio[0]):
        if broken and packet.size:
            raise broken
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            broken = error
            continue
        for frame in frames:
            frame.pts = None
            yield from to_floats.resample(frame)
    yield from to_floats.resample(None)


@contextmanager
def _opened(path: str | Path) -> Iterator[IO[bytes]]:
    if path == "-":
        yield sys.stdin.buffer.raw  # type: ignore[union-attr]
        return
    try:
        file = open(path, "rb", buffering=0)  # noqa: SIM115
    except OSError as error:
        raise MadleError(f"cannot be read ({error.strerror}); check the path", "bad_audio") from None
    with file:
        yield file


def resampled(chunks: Iterator[Chunk]) -> Iterator[Floats]:
    resampler = None
    for samples, rate in chunks:
        resampler = resampler or Resampler(rate)
        yield resampler(samples)
    if resampler:
        yield resampler.flush()


def read_file(path: str | Path, channel: Channel = "mix") -> Iterator[Floats]:
    """A file, or standard input for "-", as chunks at 16 kHz."""
    with _opened(path) as file:
        yield from resampled(decode(file, channel, live=not file.seekable()))


def load_file(path: str | Path, channel: Channel = "mix") -> Floats:
    """A whole file at 16 kHz. Errors name it."""
    try:
        return np.concatenate([np.zeros(0, np.float32), *read_file(path, channel)])
    except MadleError as error:
        raise MadleError(f"{path}: {error}", error.code) from None
