"""A `container` stream. FFmpeg pulls its bytes through a blocking `read`, so each has a thread."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable

from madle.audio.container import LIVE_FORMATS, decode, resampled
from madle.audio.pcm import Channel
from madle.errors import MadleError
from madle.stream.engine.engine import explained
from madle.stream.engine.handle import Stream

# Enough for over an hour of compressed speech, so that an uploader's pings do not wait behind it.
MOST_BYTES = 16 * 2**20
MOST_UNDECODED = 32 * 2**20  # FFmpeg may hold what it reads, so bytes that bring no audio are limited


class LiveContainer:
    def __init__(
        self, stream: Stream, channel: Channel, most_backlog: float, fail: Callable[[MadleError], None]
    ) -> None:
        self._stream, self._channel, self._most_backlog = stream, channel, most_backlog
        self._loop, self._fail = asyncio.get_running_loop(), fail
        self._packets: deque[memoryview] = deque()
        self._held = self._undecoded = 0
        self._ended = False
        self._changed = threading.Condition()
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="container", daemon=True).start()

    @property
    def full(self) -> bool:
        return self._held + 256 * len(self._packets) > MOST_BYTES

    def push_bytes(self, data: bytes) -> None:
        if data:  # an empty read would mean the end
            with self._changed:
                self._packets.append(memoryview(data))
                self._held += len(data)
                self._changed.notify()

    def end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify()

    def close(self) -> None:
        self._closed.set()
        self.end()

    def read(self, size: int) -> bytes:
        with self._changed:
            self._changed.wait_for(lambda: self._packets or self._ended)
            if not self._packets or self._closed.is_set() or self._undecoded > MOST_UNDECODED:
                return b""
            packet = self._packets.popleft()
            if len(packet) > size:
                self._packets.appendleft(packet[size:])
            data = bytes(packet[:size])
            self._held -= len(data)
            self._undecoded += len(data)
            return data

    def _run(self) -> None:
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._packets or self._ended)
            chunks = resampled(decode(self, self._channel, LIVE_FORMATS, live=True)) if self._packets else ()
            for samples in chunks:
                self._undecoded = 0
                self._stream.push(samples)
                while self._stream.backlog_seconds > self._most_backlog and not self._closed.wait(0.01):
                    pass
            if not self._closed.is_set() and self._undecoded > MOST_UNDECODED:
                raise MadleError(f"{MOST_UNDECODED // 2**20} MiB of the container held no audio", "bad_audio")
            self._stream.end()
        except Exception as cause:
            if not self._stream.closed:
                self._loop.call_soon_threadsafe(self._fail, explained(cause))
