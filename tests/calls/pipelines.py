"""Runs calls through real Pipecat pipelines, in Pipecat's own environment: a JSON line in, and one out, for each."""

import asyncio
import json
import sys
import time

import numpy as np
from loguru import logger
from pipecat.frames.frames import AudioRawFrame, InterruptionFrame, TTSAudioRawFrame, UserAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.workers.runner import WorkerRunner

from madle.stream.client.pipecat import MadleFrame, MadleProcessor


class Sink(FrameProcessor):
    def __init__(self):
        super().__init__()
        self.passed, self.messages = asyncio.Queue(), []

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, MadleFrame):
            self.messages.append(frame.message)
        elif isinstance(frame, AudioRawFrame | InterruptionFrame):
            self.passed.put_nowait(frame)
        await self.push_frame(frame, direction)


def frames(user, rate, bot, bot_rate, guest):
    """20 ms at a time. The bot sends nothing while it is silent."""
    for number, (own, other) in enumerate(
        zip(user.reshape(-1, rate // 50), bot.reshape(-1, bot_rate // 50), strict=True)
    ):
        if other.any():
            yield TTSAudioRawFrame(other.tobytes(), bot_rate, 1)
        yield UserAudioRawFrame(own.tobytes(), rate, 1, user_id="patient")
        if guest and number > 1000:
            yield UserAudioRawFrame(own[::-1].tobytes(), rate, 1, user_id="guest")
        if number == 900:
            yield InterruptionFrame()


async def run(url, user, rate, bot, bot_rate, ending="stop_when_done", guest=False, scored=True, **options):
    sink, called_back = Sink(), []
    first = MadleProcessor(url, on_message=called_back.append, **options) if scored else Sink()
    worker = PipelineWorker(Pipeline([first, sink]), params=PipelineParams(audio_in_sample_rate=rate))
    runner = WorkerRunner()
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    began = time.process_time()
    for frame in frames(np.load(user), rate, np.load(bot), bot_rate, guest):
        await worker.queue_frame(frame)
        assert await asyncio.wait_for(sink.passed.get(), 20) is frame
    await getattr(worker, ending)()
    await running
    return {"frames": sink.messages, "called_back": called_back, "cpu_seconds": time.process_time() - began}


logger.remove()
for line in sys.stdin:
    print(json.dumps(asyncio.run(run(**json.loads(line)))), flush=True)
