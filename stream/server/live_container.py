"""A `container` stream. FFmpeg pulls its bytes through a blocking `read`, so each has a thread."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from typing import ClassVar

from madle.audio.channels import Channels
from madle.audio.container import decode, resampled
from madle.audio.pcm import Channel
from madle.errors import MadleError
from madle.stream.engine.engine import explained
from madle.stream.engine.handle import Stream

# Enough for over an hour of compressed speech, so that an uploader's pings do not wait behind it.
MOST_BYTES = 16 * 2**20
# Bytes that have brought no audio yet stay in memory, as does the whole of a file that cannot be read as it arrives.
MOST_UNDECODED = 128 * 2**20
MOST_UNDECODED_TOGETHER = 2**30  # in all of a worker's streams
LITTLE = 2**20  # a stream that holds less is never refused for the sake of others


class LiveContainer:
    """`notes` say what had to be mended. They are complete before the stream's `final`."""

    _running: ClassVar[set["LiveContainer"]] = set()

    def __init__(
        self,
        stream: Stream,
        channel: Channel,
        most_backlog: float,
        fail: Callable[[MadleError], None],
        track: int | None = None,
    ) -> None:
        self.notes: list[str] = []
        self._stream, self._channel, self._track = stream, channel, track
        self._channels = stream.channels = Channels(channel)
        self._most_backlog = most_backlog
        self._loop, self._fail = asyncio.get_running_loop(), fail
        self._refusal: MadleError | None = None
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
            if not self._packets or self._closed.is_set() or self._refusal:
                return b""
            packet = self._packets.popleft()
            if len(packet) > size:
                self._packets.appendleft(packet[size:])
            data = bytes(packet[:size])
            self._held -= len(data)
            self._undecoded += len(data)
        if self._undecoded > LITTLE:
            self._refusal = self._too_much_held()
        return data

    def _too_much_held(self) -> MadleError | None:
        cure = "send WAV, FLAC, Ogg, WebM or MP3, which are read as they arrive"
        if self._undecoded > MOST_UNDECODED:
            return MadleError(f"{MOST_UNDECODED // 2**20} MiB arrived that gave no audio yet; {cure}", "bad_audio")
        if sum(other._undecoded for other in self._running.copy()) > MOST_UNDECODED_TOGETHER:
            return MadleError(f"the server has no room to hold this file now; try later, or {cure}", "overloaded")
        return None

    def _run(self) -> None:
        self._running.add(self)
        try:
            self._decode()
        except Exception as cause:
            if not self._stream.closed:
                self._loop.call_soon_threadsafe(self._fail, self._refusal or explained(cause))
        finally:
            self._running.discard(self)

    def _decode(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._packets or self._ended)
        if self._packets:
            chunks = decode(
                self, self._channel, track=self._track, notes=self.notes, live=True, on_frames=self._channels.add
            )
            for samples in resampled(chunks):
                if self._refusal or self._closed.is_set():
                    break
                self._undecoded = 0
                self._stream.push(samples)
                while self._stream.backlog_seconds > self._most_backlog and not self._closed.wait(0.01):
                    pass
        if self._refusal:
            raise self._refusal
        self._stream.end()
