"""A load generator. It speaks only to a server on loopback that its caller started, and stops by itself."""

import asyncio
import json
import math
import random
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import psutil
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.speech import RATE, encoded, s16
from tests.streams import END, START

HEAD_START = 20  # seconds sent at once, so that estimates flow when the clock starts
LATE_HEAD_START = 60  # by then, a stream's voices have been told apart or found to be one, which costs more
SETTLE = 2
PARTICIPANT = {"type": "speaker", "who": "participant"}


class Load(NamedTuple):
    p50: float  # ms from sending the last sample that an estimate needed to receiving it
    p99: float
    cpu: float  # ms of the server's CPU for a second of audio
    estimates: int


def opened(url):
    return connect(url, proxy=None, max_size=None, ping_interval=None, open_timeout=120, close_timeout=1)


async def live(server, recordings, streams, seconds, packet_ms=100, rate=RATE, first=None, late=False, alongside=None):
    """`streams` clients speak in real time, with staggered starts. `recordings` are s16le at `rate`.

    Their speech is marked as the participant's, unless `first` says who of two people starts.
    """
    head_start = LATE_HEAD_START if late else HEAD_START
    period, size, head = packet_ms / 1000, 2 * rate * packet_ms // 1000, 2 * rate * head_start
    latencies, go, warm = [], asyncio.Event(), [asyncio.Event() for _ in range(streams)]

    async def client(number):
        recording, sent = recordings[number % len(recordings)], []
        shift = 2 * random.Random(number).randrange(rate)  # streams of one recording do not run in step
        async with opened(server.url) as socket:
            await socket.send(json.dumps(START | {"sample_rate": rate} | ({"first": first} if first else {})))
            if not first:
                await socket.send(json.dumps(PARTICIPANT))

            async def speak():
                for start in range(shift, shift + head, head // 10):
                    await socket.send(recording[start : start + head // 10])
                await go.wait()
                due = time.perf_counter() + number / streams
                for start in range(shift + head, shift + head + size * math.ceil((SETTLE + seconds) / period), size):
                    await asyncio.sleep(max(0, due - time.perf_counter()))
                    sent.append(time.perf_counter())
                    await socket.send(recording[start : start + size])
                    due += period
                await asyncio.sleep(1)
                await socket.send(json.dumps(END))

            speaking = asyncio.create_task(speak())
            async for text in socket:
                now, message = time.perf_counter(), json.loads(text)
                assert message["type"] != "error", message
                position = message.get("audio_seconds", 0) - head_start
                if position > -head_start / 2:
                    warm[number].set()
                if message["type"] == "estimate" and SETTLE < position < SETTLE + seconds - 0.5:
                    latencies.append(now - sent[math.ceil(round(position / period, 6)) - 1])
            await speaking

    async def measure():
        process = psutil.Process(server.process.pid)
        await asyncio.gather(*(event.wait() for event in warm))
        while True:  # until the head starts are worked off
            process.cpu_percent()
            await asyncio.sleep(0.3)
            if process.cpu_percent() < 20:
                break
        go.set()
        other = asyncio.create_task(alongside()) if alongside else None
        await asyncio.sleep(SETTLE)
        before = sum(process.cpu_times()[:2])
        await asyncio.sleep(seconds - 0.1)
        used = sum(process.cpu_times()[:2]) - before
        if other:
            assert not other.done(), other.result()
            other.cancel()
        return 1000 * used / (streams * (seconds - 0.1))

    cpu, *_ = await asyncio.wait_for(asyncio.gather(measure(), *map(client, range(streams))), 300)
    return Load(*np.percentile(latencies, [50, 99]) * 1000, cpu, len(latencies))


async def upload(url, data, repeats=1, start=START, marks=()):
    """Send `data` so many times at full speed, and give the `final`."""
    async with opened(url) as socket:

        async def send():
            for message in (start, *marks):
                await socket.send(json.dumps(message))
            for _ in range(repeats):
                for offset in range(0, len(data), 2**18):
                    await socket.send(data[offset : offset + 2**18])
                    await asyncio.sleep(0)
            await socket.send(json.dumps(END))

        sending = asyncio.create_task(send())
        try:
            async for text in socket:
                last = text
        finally:
            sending.cancel()
    return json.loads(last)


async def churn(url, speech, connections):
    """Short connections, eight at a time: whole, cut at any stage, raw and container, sound and senseless."""
    raw, ogg = s16(speech[: 2 * RATE]), encoded(speech[: 3 * RATE], "ogg", "libopus")
    container = json.dumps({"type": "start", "encoding": "container"})
    scripts = [[json.dumps(START), raw, json.dumps(END)], [container, ogg, json.dumps(END)], [container, raw, "{"]]

    async def client(seed):
        draw = random.Random(seed)
        for _ in range(connections // 8):
            script, steps = draw.choice(scripts), draw.randrange(5)
            with suppress(ConnectionClosed, InvalidStatus):
                async with opened(url) as socket:
                    for item in script[:steps]:
                        await socket.send(item)
                    if steps == 4:
                        await socket.wait_closed()
                    await asyncio.sleep(0.01 * draw.random())
                    socket.transport.abort()

    await asyncio.wait_for(asyncio.gather(*map(client, range(8))), 300)
