"""Join a LiveKit room, and score one person until they leave: python livekit_room.py IDENTITY [MADLE_URL]

LIVEKIT_URL is the LiveKit server, and LIVEKIT_TOKEN an access token that lets us subscribe in the room.
"""

import asyncio
import os
import sys

from livekit import rtc

from madle.stream.client.livekit import LiveKitCall


async def main(identity: str, url: str = "ws://127.0.0.1:8765/v1/stream") -> None:
    room = rtc.Room()
    await room.connect(os.environ["LIVEKIT_URL"], os.environ["LIVEKIT_TOKEN"])
    try:
        async with LiveKitCall(url, on_message=print) as call:
            await call.follow(room, participant=identity)
    finally:
        await room.disconnect()


asyncio.run(main(*sys.argv[1:]))
