"""The handle of one stream: audio waits here, in whatever pieces it came, until the engine takes whole blocks."""

from collections import deque
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from madle.audio.blocks import BlockCutter, Resampler
from madle.audio.grid import BLOCK, BLOCK_SECONDS, SAMPLE_RATE, Floats
from madle.audio.pcm import PcmDecoder
from madle.errors import MadleError
from madle.listening.listener import Listener
from madle.results.messages import Reading
from madle.speakers.marks import Marks, Who

if TYPE_CHECKING:
    from madle.stream.engine.engine import Engine


class Stream:
    """One interview. Get it from `Engine.open`."""

    def __init__(self, engine: "Engine", sample_rate: int, decoder: PcmDecoder, lead_blocks: int) -> None:
        self.engine, self.sample_rate = engine, sample_rate
        self.listener = Listener(engine.model.front_end, Marks(), lead_blocks)
        self.cutter = BlockCutter()
        self.slot: int | None = None
        self.reading: Reading | None = None
        self.ended = self.closed = self.flushed = self.queued = False
        self.queued_at = 0.0
        self._lead_seconds = lead_blocks * BLOCK_SECONDS
        self._decode, self._resample = decoder, Resampler(sample_rate)
        self._inbox: deque[bytes] = deque()
        # Work is counted in bytes, so that a packet which completes no block costs almost nothing.
        self._bytes_a_second = sample_rate * decoder.frame_bytes
        self._received = self._taken = 0
        self._due = self._bytes_a_second * BLOCK // SAMPLE_RATE

    @property
    def received_seconds(self) -> float:
        return self._received // self._decode.frame_bytes / self.sample_rate

    @property
    def backlog_bytes(self) -> int:
        return self._received - self._taken

    @property
    def backlog_seconds(self) -> float:
        return self.backlog_bytes / self._bytes_a_second + self.cutter.ready * BLOCK_SECONDS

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
            self.engine.wake(self)

    def speaker(self, who: Who, at_seconds: float | None = None) -> None:
        """Say who speaks from the next sample on, or from a later time."""
        now = self.received_seconds
        seconds = now if at_seconds is None else at_seconds + self._lead_seconds
        if seconds < now - 1e-4:
            raise MadleError(f"the mark at {at_seconds:g} s came after its audio; send it first", "late_mark")
        self.listener.marks.add(who, max(seconds, now))

    def end(self) -> None:
        """No more audio: `final` follows, and then the stream closes itself."""
        self.ended = True
        self.engine.wake(self)

    def close(self) -> None:
        """Drop the stream and everything that it holds."""
        self.closed = True
        self.engine.streams.discard(self)
        self.engine.wake(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def has_work(self) -> bool:
        return not self.closed and (self.ended or self._received >= self._due or self.cutter.ready > 0)

    def take_blocks(self, most: int) -> list[Floats]:
        cutter, ended = self.cutter, self.ended  # read first: audio pushed before `end` is then in the inbox
        wanted, packets = (most - cutter.ready) * BLOCK_SECONDS * self._bytes_a_second, []
        while self._inbox and wanted > 0:
            packets.append(self._inbox.popleft())
            wanted -= len(packets[-1])
        if packets:
            data = b"".join(packets)
            self._taken += len(data)
            cutter.add(self._resample(self._decode(data)))
            next_block = (cutter.samples // BLOCK + 1) * BLOCK
            self._due = max(self._taken + 1, next_block * self._bytes_a_second // SAMPLE_RATE)
        if ended and not self._inbox and not self.flushed:
            cutter.add(self._resample.flush())
            cutter.pad()
            self.listener.ends_at(cutter.samples)
            self.flushed = True
        return cutter.take(most)
