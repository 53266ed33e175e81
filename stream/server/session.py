"""One client's stream, between the protocol and the engine. It lives on the event loop, and knows no socket."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from madle.audio.grid import SAMPLE_RATE
from madle.audio.pcm import PcmDecoder
from madle.errors import MadleError
from madle.results import messages
from madle.results.types import Format, Message
from madle.stream.engine.engine import explained
from madle.stream.engine.handle import Stream
from madle.stream.engine.runner import Runner
from madle.stream.server.protocol import End, Protocol, Speaker, Start, is_last

if TYPE_CHECKING:
    from madle.stream.server.live_container import LiveContainer

MOST_BACKLOG = 40.0  # seconds of audio, beyond which a sender must wait
MOST_BACKLOG_BYTES = 8 * 2**20


class Session:
    """`deliver` gets every message for the client; `is_last` tells the last."""

    def __init__(
        self,
        runner: Runner,
        deliver: Callable[[Message], None],
        token: str | None = None,
        admit: Callable[[], None] = lambda: None,
    ) -> None:
        self.protocol = Protocol(token)
        self.stream: Stream | None = None
        self.over = False
        self._runner, self._deliver, self._admit = runner, deliver, admit
        self._container: LiveContainer | None = None
        self._sink: Stream | LiveContainer
        self._progress = asyncio.Event()

    def receive(self, data: str | bytes) -> None:
        if self.over or (self.stream and (self.stream.closed or self.stream.cut_short)):
            return
        try:
            event = self.protocol.receive(data)
            if isinstance(event, bytes):
                self._sink.push_bytes(event)
            elif isinstance(event, Start):
                self._start(event)
            elif isinstance(event, Speaker) and self.stream:
                self.stream.speaker(*event)
            elif isinstance(event, End):
                self._sink.end()
        except Exception as cause:
            if not (self.stream and self.stream.closed):  # or the engine's own error is on its way
                self.cut(explained(cause))

    @property
    def congested(self) -> bool:
        if self.over or self.stream is None:
            return False
        if self._container:
            return self._container.full
        return self.stream.backlog_seconds > MOST_BACKLOG or self.stream.backlog_bytes > MOST_BACKLOG_BYTES

    async def relieved(self) -> None:
        while self.congested:
            self._progress.clear()
            # A container's bytes may bring no message, so look again now and then.
            timer = asyncio.get_running_loop().call_later(0.1, self._progress.set)
            await self._progress.wait()
            timer.cancel()

    def cut(self, cause: MadleError) -> None:
        """End the stream early: the audio received is scored, and `final` goes out before the error."""
        if self.over or self.stream is None:
            self.fail(cause)
        elif not self.stream.cut_short:
            self.stream.cut_short = cause
            self._sink.end()

    def fail(self, cause: MadleError) -> None:
        """End the stream now, with the error alone."""
        self._send(messages.error(cause))

    def close(self) -> None:
        self.over = True
        self._progress.set()
        if self._container:
            self._container.close()
        if self.stream and self._runner.receivers.pop(self.stream, None):
            self.stream.close()

    def _start(self, start: Start) -> None:
        self._admit()
        if self._runner.failure:
            raise self._runner.failure
        engine = self._runner.engine
        decoder = PcmDecoder(start.encoding, start.channels, start.channel) if start.channels else None
        rate = start.sample_rate or SAMPLE_RATE
        self._sink = self.stream = engine.open(rate, decoder, start.lead_blocks, first=start.first)
        self._runner.receivers[self.stream] = self._send
        if start.lead_blocks:
            self.stream.speaker("interviewer")
        if decoder is None:
            from madle.stream.server.live_container import LiveContainer

            self._sink = self._container = LiveContainer(
                self.stream, start.channel, MOST_BACKLOG, self._undecodable, start.track
            )
        accepted = Format(
            encoding=start.encoding, sample_rate=start.sample_rate, channels=start.channels, channel=start.channel
        )
        self._send(messages.ready(engine.model, **accepted))

    def _undecodable(self, cause: MadleError) -> None:
        """The container's thread has ended, so nothing else will end the stream."""
        self.cut(cause)
        if self.stream and not self.over:
            self.stream.end()

    def _send(self, message: Message) -> None:
        if self.over:
            return
        if message["type"] == "final" and self._container:
            message["notes"] = self._container.notes
        if is_last(message):
            self.close()
        elif (message["type"] == "status" or message["type"] == "estimate") and self.protocol.start:
            self._progress.set()
            if message["audio_seconds"] <= self.protocol.start.from_seconds:
                return
        self._deliver(message)
