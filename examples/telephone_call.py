"""A call as a telephone system delivers it: mu-law at 8 kHz, the agent on channel 0 and the caller on 1.

python telephone_call.py call.ulaw [ws://host:port/v1/stream]
"""

import asyncio
import sys
from pathlib import Path

from madle.stream.client import Client


async def main(call: bytes, url: str = "ws://127.0.0.1:8765/v1/stream") -> None:
    async with Client(url, "mulaw", sample_rate=8000, channels=2, channel=1) as client:
        await client.speaker("participant")  # the channel holds nobody else
        await client.send(call[: len(call) // 2])
        await asyncio.sleep(1)  # on hold: send nothing, not the music; the client keeps the stream alive
        await client.send(call[len(call) // 2 :])
        await client.end()
        final = [message async for message in client][-1]
    scores = [f"{name} {score['value']} {score['interval']}" for name, score in final["scores"].items()]
    print(*scores, *final["quality"], final["reason"] or final["notice"] or "")


asyncio.run(main(Path(sys.argv[1]).read_bytes(), *sys.argv[2:]))
