"""Where the monitor's audio comes from. Reading blocks, so each source is read by a thread."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from madle.audio.blocks import NOTHING
from madle.audio.grid import SAMPLE_RATE, Floats
from madle.audio.pcm import Channel
from madle.errors import MadleError

PACKET = SAMPLE_RATE // 10


def file_chunks(
    path: str | Path, channel: Channel, track: int | None, notes: list[str], fast: bool
) -> tuple[Callable[[], Iterator[Floats]], int]:
    """Opens the file now, so that a bad one fails at once. Gives what starts the clock, and the number of channels.

    With several, chunks are [samples, channels], since those that are not scored still show who speaks.
    """
    from madle.audio.container import read_channels

    def named() -> Iterator[Floats]:
        try:
            yield from read_channels(path, channel, track, notes)
        except MadleError as error:
            raise MadleError(f"{path}: {error}", error.code) from None

    rest = named()
    first = next(rest, NOTHING)
    chunks = chain([first], rest)
    return lambda: chunks if fast else _in_real_time(chunks), first.shape[1] if first.ndim > 1 else 1


def _in_real_time(chunks: Iterator[Floats]) -> Iterator[Floats]:
    due = time.monotonic()
    for chunk in chunks:
        for start in range(0, len(chunk), PACKET):
            packet = chunk[start : start + PACKET]
            due = max(due + len(packet) / SAMPLE_RATE, time.monotonic() - 1)  # no rush after a pause
            time.sleep(max(0, due - time.monotonic()))
            yield packet


class Source:
    """Chunks for an event loop. It reads only a few ahead. A live source, which cannot wait, has `on_stop`."""

    def __init__(
        self,
        start: Callable[[], Iterator[Floats]],
        on_stop: Callable[[], None] | None = None,
        real_time: bool = False,
        notes: Sequence[str] = (),
        channels: int = 1,
        channel: Channel = "mix",
    ) -> None:
        self._start, self._on_stop = start, on_stop
        self.notes = notes  # the decoder adds to them as it reads
        self.channels, self.channel = channels, channel
        self.stopped = False
        self.is_live = on_stop is not None
        self.can_hurry = not (self.is_live or real_time)
        self._chunks: asyncio.Queue[Floats | Exception | None] = asyncio.Queue()
        self._room = threading.Semaphore(8)
        self.failure: Exception | None = None

    def open(self) -> None:
        chunks, loop = self._start(), asyncio.get_running_loop()

        def read() -> None:
            last: Exception | None = None
            with suppress(RuntimeError):  # the loop has closed
                try:
                    for chunk in chunks:
                        self._room.acquire()
                        loop.call_soon_threadsafe(self._chunks.put_nowait, chunk)
                except Exception as error:
                    last = error
                loop.call_soon_threadsafe(self._chunks.put_nowait, last)

        threading.Thread(target=read, name="source", daemon=True).start()

    def stop(self) -> None:
        self.stopped = True
        if self._on_stop:
            self._on_stop()
        self._chunks.put_nowait(None)

    async def __aiter__(self) -> AsyncIterator[Floats]:
        """Ends quietly also on a failure, so that the audio before it still gets its result."""
        while (chunk := await self._chunks.get()) is not None:
            if isinstance(chunk, Exception):
                self.failure = chunk
                return
            self._room.release()
            yield chunk
