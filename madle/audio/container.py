"""Audio files and live containers to mono samples on the recording's own clock, through FFmpeg."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import IO, Any, NamedTuple

import av
import numpy as np

from madle.audio.blocks import Resampler, check_length
from madle.audio.clock import Clock
from madle.audio.demuxing import Part, open_parts
from madle.audio.frames import timed_frames
from madle.audio.grid import SAMPLE_RATE, Floats
from madle.audio.pcm import LOUDEST, Channel, check_format, checked, to_mono
from madle.audio.tracks import choose_stream
from madle.errors import MadleError

CHUNK = 65536  # samples
EXACT_LENGTHS = ("mov", "matroska", "flac", "aiff")  # other formats' lengths can be guesses
SHORT_BY = 1.0  # seconds that a recording may lack of its stated length without a note
NOT_AUDIO = "this is not audio that madle reads, or it is cut short; use WAV, FLAC, Ogg, WebM, MP3 or M4A"

OnFrames = Callable[[Floats, int], None]


class Chunk(NamedTuple):
    samples: Floats
    sample_rate: int


def decode(
    source: Any,
    channel: Channel = "mix",
    *,
    track: int | None = None,
    notes: list[str] | None = None,
    live: bool = False,
    on_frames: OnFrames | None = None,
) -> Iterator[Chunk]:
    """Decode anything with a `read`, at its own rate. What had to be mended is added to `notes` at the end.

    With `live`, every frame is handed over at once. Without a `track`, only one may have sound.
    `on_frames` gets all the audio as [samples, channels], with its rate, before it is made mono.
    """
    clock = Clock()
    own_notes: list[str] = []
    try:
        for part in open_parts(source, own_notes):
            stream = choose_stream(part, track, own_notes)
            convert = _Converter(stream, channel, live, on_frames)
            yield from _decode_part(part, stream, clock, convert, own_notes)
    except (av.FFmpegError, ValueError) as error:
        damaged = f"the audio cannot be read after {clock.seconds:.0f} s; export it again"
        raise MadleError(damaged if clock.seconds else NOT_AUDIO, "bad_audio") from error
    except OSError as error:
        raise MadleError(f"cannot be read ({error.strerror or error})", "bad_audio") from error
    if notes is not None:
        notes += dict.fromkeys(own_notes + clock.notes())


def _decode_part(part: Part, stream: Any, clock: Clock, convert: "_Converter", notes: list[str]) -> Iterator[Chunk]:
    started_at = clock.seconds
    stated = _stated_seconds(part, stream)
    if stream.duration:  # a whole container's length may span a jump of its clock
        check_length(stated)
    is_first = True
    for frame, timestamp, after_damage, lost_seconds in timed_frames(part, stream):
        if is_first:
            clock.start_part(_first_timestamp(part, stream, None if after_damage else timestamp))
            is_first = False
        rate = frame.sample_rate
        if silence := round(clock.silence_before(timestamp, after_damage, lost_seconds) * rate):
            yield from convert.flush()
            clock.seconds += silence / rate
            check_format(rate, 1, "mix")
            check_length(clock.seconds)
            for start in range(0, silence, CHUNK):
                yield convert.silence(min(CHUNK, silence - start), rate)
        clock.seconds += frame.samples / rate
        yield from convert(frame)
    yield from convert.flush()

    heard = clock.seconds - started_at
    if is_first and part.read_to:
        raise MadleError(NOT_AUDIO, "bad_audio")
    if part.gave_up:
        notes.append(f"the audio is too damaged to read after {clock.seconds:.0f} s")
    elif heard < stated - SHORT_BY and not clock.restarts:
        notes.append(f"the audio ends after {heard:.0f} s, though the file states {stated:.0f} s")
    if convert.garbled:
        notes.append("took damaged audio, which decoded to loud noise, for silence")


def _stated_seconds(part: Part, stream: Any) -> float:
    """The least that the header promises. Some formats count a length from timestamp 0, and some from their first."""
    container = part.container
    if container.format.name.split(",")[0] not in EXACT_LENGTHS:
        return 0.0
    if stream.duration:
        length = float(stream.duration * stream.time_base)
    else:
        length = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0.0
    return length - max(0.0, float((stream.start_time or 0) * stream.time_base))


def _first_timestamp(part: Part, stream: Any, first_frame: float | None) -> float | None:
    """When the picture or any sound starts. A track's first frame says that better than its header, if it is whole."""
    streams = part.container.streams
    pictures = [other for other in streams.video if not other.disposition & av.stream.Disposition.attached_pic]
    starts = {
        other.index: float(other.start_time * other.time_base)
        for other in (*streams.audio, *pictures)
        if other.start_time is not None
    }
    if first_frame is not None:
        starts[stream.index] = first_frame
    return min(starts.values(), default=None)


class _Converter:
    """Frames of any sample format to mono floats. The rate and the channels may change between frames."""

    def __init__(self, stream: Any, channel: Channel, live: bool, on_frames: OnFrames | None) -> None:
        self._channel, self._on_frames = channel, on_frames
        self._live = live
        self._is_compressed = not stream.codec_context.name.startswith("pcm_")
        self._start_anew()
        self.garbled = False

    def __call__(self, frame: Any) -> list[Chunk]:
        frame.pts = None
        try:
            return self._take(frame)
        except ValueError:  # it differs from the frames before it
            return self.flush() + self._take(frame)

    def flush(self) -> list[Chunk]:
        chunks = self._convert(self._waiting.read()) if self._waiting.samples else []
        self._start_anew()
        return chunks

    def _start_anew(self) -> None:
        self._waiting = av.AudioFifo()  # converting many frames at once is faster
        self._to_floats = av.AudioResampler("flt")  # at the same rate, so it holds nothing back

    def _take(self, frame: Any) -> list[Chunk]:
        if self._live:
            return self._convert(frame)
        self._waiting.write(frame)
        return self._convert(self._waiting.read()) if self._waiting.samples >= CHUNK else []

    def _convert(self, frame: Any) -> list[Chunk]:
        return [self._chunk(floats) for floats in self._to_floats.resample(frame)]

    def silence(self, samples: int, sample_rate: int) -> Chunk:
        return self._mono(np.zeros((samples, 1), np.float32), sample_rate)

    def _mono(self, frames: Floats, sample_rate: int) -> Chunk:
        if self._on_frames:
            self._on_frames(frames, sample_rate)
        return Chunk(to_mono(frames, self._channel if frames.shape[1] > 1 else 0), sample_rate)

    def _chunk(self, frame: Any) -> Chunk:
        channels = frame.layout.nb_channels
        check_format(frame.sample_rate, channels, self._channel)
        values = np.frombuffer(frame.planes[0], np.float32, frame.samples * channels)
        # A live frame is short, so its energy alone nearly always proves it sane, and faster than its peak would.
        if not (self._live and np.vdot(values, values) <= LOUDEST**2):
            values = self._sane(values)
        return self._mono(values.reshape(-1, channels), frame.sample_rate)

    def _sane(self, values: Floats) -> Floats:
        try:
            return checked(values)
        except MadleError:
            if not self._is_compressed:
                raise
            self.garbled = True
            return np.where(np.abs(values) <= LOUDEST, values, np.float32(0))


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


def resampled(chunks: Iterable[Chunk], channels: int = 1) -> Iterator[Floats]:
    for rate, run in groupby(chunks, lambda chunk: chunk.sample_rate):
        resampler = Resampler(rate, channels)
        for chunk in run:
            yield resampler(chunk.samples)
        yield resampler.flush()


def read_file(
    path: str | Path,
    channel: Channel = "mix",
    track: int | None = None,
    notes: list[str] | None = None,
    on_frames: OnFrames | None = None,
) -> Iterator[Floats]:
    """A file, or standard input for "-", as chunks at 16 kHz."""
    with _opened(path) as file:
        yield from resampled(
            decode(file, channel, track=track, notes=notes, live=not file.seekable(), on_frames=on_frames)
        )


def read_channels(path: str | Path, channel: Channel, track: int | None, notes: list[str]) -> Iterator[Floats]:
    """As `read_file`, but a file that opens with several channels keeps them: [samples, channels].

    Where it has another number of them later, each gets what `read_file` would give.
    """
    frames: list[Floats] = []
    with _opened(path) as file:
        live = not file.seekable()
        chunks = decode(file, channel, track=track, notes=notes, live=live, on_frames=lambda own, _: frames.append(own))
        if (first := next(chunks, None)) is None:
            return
        channels = frames[0].shape[1]

        def widened(mono: Chunk) -> Chunk:
            own = frames.pop(0)
            if channels == 1:
                return mono
            return mono._replace(samples=own if own.shape[1] == channels else mono.samples[:, None].repeat(channels, 1))

        yield from resampled(map(widened, chain([first], chunks)), channels)


def load_file(
    path: str | Path, channel: Channel = "mix", track: int | None = None, notes: list[str] | None = None
) -> Floats:
    """A whole file at 16 kHz. Errors name it."""
    chunks = [np.zeros(0, np.float32)]
    count = 0
    try:
        for chunk in read_file(path, channel, track, notes):
            chunks.append(chunk)
            count += len(chunk)
            check_length(count / SAMPLE_RATE)
    except MadleError as error:
        raise MadleError(f"{path}: {error}", error.code) from None
    return np.concatenate(chunks)
