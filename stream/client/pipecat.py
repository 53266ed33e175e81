"""Pipecat: a processor that scores the user, and never the bot. It needs `madle[pipecat]`."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pipecat.frames.frames import (
    CancelFrame,
    EndFrame,
    Frame,
    InputAudioRawFrame,
    InterruptionFrame,
    OutputAudioRawFrame,
    StartFrame,
    StopFrame,
    SystemFrame,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor, FrameProcessorSetup

from madle.audio.grid import SAMPLE_RATE
from madle.errors import MadleError
from madle.results.types import Message
from madle.stream.client.call import LOCAL_SERVER, Call, notify

CANCEL_SECONDS = 3.0  # how long a CancelFrame waits for `final`; Pipecat gives the whole pipeline 20


@dataclass
class MadleFrame(SystemFrame):
    """A message of the protocol. An interruption does not discard a system frame."""

    message: Message = field(repr=False)  # so that no score reaches a log


class MadleProcessor(FrameProcessor):
    """Put it after `transport.output()`, where the bot's audio passes as it is played. It passes every frame on.

    Each message goes downstream as a `MadleFrame`, and to `on_message`. `participant` is the `user_id` to score, for a
    transport with several people. Other keywords go to `Call`.
    """

    def __init__(
        self,
        url: str = LOCAL_SERVER,
        *,
        participant: str | None = None,
        on_message: Callable[[Message], object] = lambda message: None,
        name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name=name)
        self.call: Call | None = None
        self._url, self._on_message, self._options = url, on_message, options
        self._participant, self._first_user = participant, ""
        self._finishing: asyncio.Task[None] | None = None

    async def setup(self, setup: FrameProcessorSetup) -> None:
        await super().setup(setup)
        self._sample_rate = min(setup.audio_in_sample_rate, SAMPLE_RATE)  # the model hears no more

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, EndFrame | StopFrame | CancelFrame) and self.call:
            await asyncio.wait([self._finish()], timeout=CANCEL_SECONDS if isinstance(frame, CancelFrame) else None)
        await self.push_frame(frame, direction)
        if isinstance(frame, StartFrame):
            self.call = Call(self._url, sample_rate=self._sample_rate, on_message=self._emit, **self._options)
            self._finishing, self._first_user = None, ""
            self.call.start()
        elif self.call and direction == FrameDirection.DOWNSTREAM:
            self._hear(self.call, frame)

    async def cleanup(self) -> None:
        """A `final` that was too late for the pipeline still reaches `on_message`."""
        await super().cleanup()
        if self.call:
            await self._finish()

    def _hear(self, call: Call, frame: Frame) -> None:
        if isinstance(frame, InputAudioRawFrame):
            if self._is_participant(call, frame):
                call.add_pcm("participant", frame.audio, frame.sample_rate, frame.num_channels)
        elif isinstance(frame, OutputAudioRawFrame):
            call.add_pcm("interviewer", frame.audio, frame.sample_rate, frame.num_channels)
        elif isinstance(frame, InterruptionFrame):
            call.timeline.interrupt()

    def _is_participant(self, call: Call, frame: InputAudioRawFrame) -> bool:
        user = getattr(frame, "user_id", "")
        if frame.transport_source == "screenAudio":
            return False
        if self._participant and user:
            return bool(user == self._participant)
        self._first_user = self._first_user or user
        if user and user != self._first_user:
            call.fail(MadleError("several people send audio; give the participant's user_id", "bad_audio"))
        return True

    def _finish(self) -> asyncio.Task[None]:
        assert self.call
        self._finishing = self._finishing or asyncio.create_task(self.call.finish())
        return self._finishing

    async def _emit(self, message: Message) -> None:
        await self.push_frame(MadleFrame(message))
        await notify(self._on_message, message)
