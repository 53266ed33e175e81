"""What the platforms' adapters share: a call that is scored beside the call itself, and never holds it up."""

import asyncio
import inspect
import logging
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import soxr

from madle.audio.grid import MAX_SECONDS, SAMPLE_RATE, Floats
from madle.audio.pcm import to_mono
from madle.errors import MadleError
from madle.results import messages
from madle.results.types import Final, Message
from madle.speakers.marks import Person
from madle.stream.client.client import Client
from madle.stream.client.timeline import Timeline
from madle.stream.server.protocol import PATH

log = logging.getLogger("madle")
LOCAL_SERVER = f"ws://127.0.0.1:8765{PATH}"


class Call:
    """Use it in `async with`. Entering does not wait for the server, and leaving waits for `final`.

    `on_message`, plain or async, gets each message of the protocol. While the call lasts, a lost server is tried
    again without end, and afterwards for what is left of `retry_seconds`. Other keywords go to `Client`.
    """

    def __init__(
        self,
        url: str = LOCAL_SERVER,
        encoding: str = "s16le",
        *,
        sample_rate: int = SAMPLE_RATE,
        on_message: Callable[[Message], object] = lambda message: None,
        retry_seconds: float = 20.0,
        **options: Any,
    ) -> None:
        self.final: Final | None = None
        self.error: MadleError | None = None
        self.timeline = Timeline(encoding, sample_rate)
        self._client = Client(
            url, encoding, sample_rate=sample_rate, channels=2, channel=0, retry_seconds=math.inf, **options
        )
        self._on_message, self._retry_seconds = on_message, retry_seconds
        self._resampler: soxr.ResampleStream | None = None
        self._rate_heard = sample_rate
        self._ended = self._was_down = False

    async def __aenter__(self) -> Self:
        self.start()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """A call that broke off, or whose task was cancelled, still gets its `final`."""
        await self.finish()
        if self.error and kind is None:
            raise self.error

    def start(self) -> None:
        self._receiver = asyncio.create_task(self._receive())

    async def finish(self) -> None:
        """Returns once `final` or `error` is set. Cancelling it drops the stream."""
        self._end()
        await self._receiver

    def add(self, who: Person, audio: bytes, at_seconds: float | None = None) -> None:
        """Mono audio in the call's own encoding and rate. It never waits."""
        if self._ended:
            return
        self.timeline.add(who, audio, at_seconds)
        if packet := self.timeline.take():
            self._client.send_nowait(packet)
            self._watch()

    def add_pcm(self, who: Person, audio: bytes, sample_rate: int, channels: int = 1) -> None:
        """16-bit audio of any rate, for a call whose encoding is `s16le`."""
        rate = self.timeline.sample_rate
        if who == "participant" and sample_rate != self._rate_heard:
            self._flush()
            self._rate_heard = sample_rate
        if (sample_rate, channels) == (rate, 1):
            return self.add(who, audio)
        samples = to_mono(np.frombuffer(audio, "<i2").reshape(-1, channels).astype(np.float32), "mix")
        if who == "interviewer":  # only its level is used, and a filter would hold back the end of each utterance
            count = round(len(samples) * rate / sample_rate)
            return self.add(who, _s16(samples[np.arange(count) * sample_rate // rate]))
        self._resampler = self._resampler or soxr.ResampleStream(sample_rate, rate, 1, "float32")
        self.add(who, _s16(self._resampler.resample_chunk(samples)))

    def fail(self, cause: MadleError) -> None:
        """Stop scoring. The audio so far gets its `final`, which `cause` then follows."""
        if not self._ended:
            self.error = cause
            self._end()

    def _flush(self) -> None:
        resampler, self._resampler = self._resampler, None
        if resampler:
            self.add("participant", _s16(resampler.resample_chunk(np.zeros(0, np.float32), last=True)))

    def _end(self) -> None:
        self._flush()
        if not self._ended:
            self._ended = True
            self._client.send_nowait(self.timeline.take(everything=True))
            self._client.end_nowait()
            self._client.retry_seconds = self._retry_seconds

    def _watch(self) -> None:
        if self._client.problem and not self._was_down:
            log.warning("madle cannot be reached (%s); the call's audio is kept until it can", self._client.problem)
        self._was_down = bool(self._client.problem)
        if self.timeline.seconds > MAX_SECONDS + 1:  # the server refuses more; with none, the audio would pile up
            self._end()

    async def _receive(self) -> None:
        try:
            async with self._client as client:
                await notify(self._on_message, client.ready)
                async for message in client:
                    if message["type"] == "final":
                        if self.error:
                            message["cut_short"] = self.error.code
                        self.final = message
                    await notify(self._on_message, message)
        except MadleError as cause:
            self.error = cause
        finally:
            self._ended = True
        if self.error:
            log.warning("madle stopped scoring a call: %s", self.error)
            await notify(self._on_message, messages.error(self.error))


async def notify(on_message: Callable[[Message], object], message: Message) -> None:
    try:
        if inspect.isawaitable(outcome := on_message(message)):
            await outcome
    except Exception:  # a fault in showing one estimate must not cost the interview
        log.exception("on_message failed")


def _s16(samples: Floats) -> bytes:
    return np.rint(samples).clip(-32768, 32767).astype("<i2").tobytes()
