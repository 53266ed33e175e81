"""A Pipecat bot that scores whoever calls its WebSocket: python pipecat_bot.py [PORT] [MADLE_URL]"""

import asyncio
import sys

from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.serializers.protobuf import ProtobufFrameSerializer
from pipecat.transports.websocket.server import SingleClientWebsocketServerParams as Params
from pipecat.transports.websocket.server import SingleClientWebsocketServerTransport as Transport
from pipecat.workers.runner import WorkerRunner

from madle.stream.client.pipecat import MadleProcessor


async def main(port: str = "8080", url: str = "ws://127.0.0.1:8765/v1/stream") -> None:
    params = Params(audio_in_enabled=True, audio_out_enabled=True, serializer=ProtobufFrameSerializer())
    transport = Transport(params, "127.0.0.1", int(port))
    # Your speech recogniser, language model and voice go between the input and the output.
    worker = PipelineWorker(Pipeline([transport.input(), transport.output(), MadleProcessor(url, on_message=print)]))
    transport.add_event_handler("on_client_disconnected", lambda *_: asyncio.create_task(worker.cancel()))
    runner = WorkerRunner()
    await runner.add_workers(worker)
    await runner.run()


asyncio.run(main(*sys.argv[1:]))
