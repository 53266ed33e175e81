"""The caller's end of one stream. Audio waits here, in whatever pieces it came, until the engine takes it.

It is the only object that both threads touch. The caller appends audio and marks, and the engine only reads them.
"""

from collections import deque
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from madle.audio.blocks import Resampler, too_long
from madle.audio.channels import Channels
from madle.audio.grid import BLOCK, BLOCK_SECONDS, MAX_SECONDS, SAMPLE_RATE, Floats
from madle.audio.pcm import BadSamples, PcmDecoder
from madle.errors import MadleError
from madle.speakers.marks import Marks, Person, Who


class Stream:
    """One interview. Get it from `Engine.open`. It calls `wake` when the engine has something to do for it."""

    def __init__(
        self,
        sample_rate: int,
        decoder: PcmDecoder,
        lead_blocks: int,
        first: Person | None,
        wake: Callable[["Stream"], None],
    ) -> None:
        self.sample_rate, self.lead_blocks = sample_rate, lead_blocks
        self.marks = Marks(first=first)
        self.channels = (
            Channels(decoder.channel) if decoder.channels > 1 else None
        )  # or a container's, set before audio
        self.ended = self.closed = False
        self.cut_short: MadleError | None = None  # why the audio ends early; it is sent after `final`
        self._wake = wake
        self._decode, self._resample = decoder, Resampler(sample_rate)
        self._inbox: deque[bytes | memoryview] = deque()
        # Work is counted in bytes, so that a packet which completes no block costs almost nothing.
        self._bytes_a_second = sample_rate * decoder.frame_bytes
        self._received = self._taken = self._samples_taken = 0
        self._due = self._bytes_for(BLOCK)

    @property
    def received_seconds(self) -> float:
        return self._received // self._decode.frame_bytes / self.sample_rate

    @property
    def backlog_bytes(self) -> int:
        return self._received - self._taken

    @property
    def backlog_seconds(self) -> float:
        return self.backlog_bytes / self._bytes_a_second

    @property
    def has_work(self) -> bool:
        return self.ended or self._received >= self._due

    def push(self, samples: ArrayLike) -> None:
        """Mono samples: floats from -1 to 1, or 16-bit integers."""
        array = np.asarray(samples)
        if array.ndim != 1 or not (array.dtype == np.int16 or array.dtype.kind == "f"):
            raise MadleError(f"push takes one channel of floats or int16, not {array.dtype} of shape {array.shape}")
        self.push_bytes((array / 32768 if array.dtype == np.int16 else array).astype("<f4").tobytes())

    def push_bytes(self, data: bytes) -> None:
        """Audio in the encoding of the stream's decoder, cut anywhere."""
        if self.ended or self.closed:
            raise MadleError("the stream has ended; open a new one")
        if data:
            self._inbox.append(data)
        self._received += len(data)
        if self._received >= self._due:
            self._wake(self)

    def speaker(self, who: Who, at_seconds: float | None = None) -> None:
        """Say who speaks from the next sample on, or from a later time."""
        now = self.received_seconds
        seconds = now if at_seconds is None else at_seconds + self.lead_blocks * BLOCK_SECONDS
        if seconds < now - 1e-4:
            raise MadleError(f"the mark at {at_seconds:g} s came after its audio; send it first", "late_mark")
        self.marks.add(who, max(seconds, now))

    def end(self) -> None:
        """No more audio: `final` follows, and then the stream closes itself."""
        self.ended = True
        self._wake(self)

    def close(self) -> None:
        """Drop the stream and everything that it holds."""
        self.closed = True
        self._wake(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def take(self, blocks: int) -> tuple[Floats, bool]:
        """For the engine: about so many blocks of the waiting audio at 16 kHz, and whether they are the last.

        Bad samples and the length limit end the audio where they occur.
        """
        ended = self.ended  # read first: audio pushed before `end` is then in the inbox
        data = self._next_bytes(self._bytes_for(blocks * BLOCK))
        is_last = ended and not self._inbox
        try:
            samples = self._resample(self._decode(data, self._note_channels))
        except BadSamples as fault:
            samples, is_last, self.cut_short = self._resample(fault.before), True, fault.with_traceback(None)
        if is_last:
            samples = np.concatenate([samples, self._resample.flush()])
        room = MAX_SECONDS * SAMPLE_RATE - self._samples_taken
        if len(samples) > room:
            samples, is_last, self.cut_short = samples[:room], True, too_long()
        self._taken += len(data)
        self._samples_taken += len(samples)
        next_block_end = (self._samples_taken // BLOCK + 1) * BLOCK
        self._due = max(self._taken + 1, self._bytes_for(next_block_end))
        return samples, is_last

    def wake_after(self, samples: int) -> None:
        """For the engine: ask for a step once so many more samples have come, though they complete no block."""
        self._due = min(self._due, self._taken + self._bytes_for(samples))

    def _note_channels(self, frames: Floats) -> None:
        if self.channels and self._decode.channels > 1:
            self.channels.add(frames, self.sample_rate)

    def _bytes_for(self, samples: int) -> int:
        return samples * self._bytes_a_second // SAMPLE_RATE

    def _next_bytes(self, most: int) -> bytes:
        packets = []
        while self._inbox and most:
            packet = self._inbox.popleft()
            if len(packet) > most:
                whole = memoryview(packet)  # its slices copy nothing
                packet = whole[:most]
                self._inbox.appendleft(whole[most:])
            packets.append(packet)
            most -= len(packet)
        return b"".join(packets)
