"""What an adapter adds to the CPU time of the program that carries a call, in which both parties' audio flows.

The floor of each is a program that receives the same audio from the platform, and does nothing with it.
"""

import asyncio
import json
import subprocess
import time

import numpy as np
import pytest
from livekit import rtc
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from madle.stream.client import livekit
from madle.stream.client.twilio import TwilioCall
from tests.calls.test_pipecat import PYTHON
from tests.calls.test_twilio import media, start
from tests.processes import ROOT, free_port, serving
from tests.speech import RATE, adult, encoded

SECONDS, ROUNDS = 8, 3


@pytest.fixture(scope="module")
def url():
    with serving(stderr=subprocess.DEVNULL) as server:
        yield server.url


@pytest.fixture
def compare(report):
    def compare(platform, cpu_seconds):
        rounds = [[cpu_seconds(scored) * 1000 / SECONDS for scored in (False, True)] for _ in range(ROUNDS)]
        floor, scored = np.median(rounds, axis=0)
        figure = f"{scored - floor:.1f} ms over {floor:.1f} ms, {scored / floor:.2f} times"
        report(f"{platform} adapter, CPU for a second of a call", figure, "1.5 times")

    return compare


def speech(rate, encoding="s16le"):
    data = encoded(adult(3)[: SECONDS * RATE], encoding, f"pcm_{encoding}", rate)
    return np.frombuffer(data, "u1" if encoding == "mulaw" else "<i2")


def timed(call):
    began = time.process_time()
    asyncio.run(call)
    return time.process_time() - began


def test_twilio(url, compare):
    """The sender is in this process too."""
    tracks = [media(track, speech(8000, "mulaw")) for track in ("inbound", "outbound")]
    pairs = [[json.dumps(event) for event in pair if event] for pair in zip(*tracks, strict=True)]

    async def score(socket):
        async with TwilioCall(url, participant="inbound") as call:
            async for text in socket:
                call.receive(text)

    async def parse(socket):
        async for text in socket:
            json.loads(text)

    async def call(handler):
        port = free_port()
        async with (
            serve(handler, "127.0.0.1", port, compression=None),
            connect(f"ws://127.0.0.1:{port}", proxy=None) as twilio,
        ):
            await twilio.send(json.dumps(start("inbound", "outbound")))
            for pair in pairs:
                for text in pair:
                    await twilio.send(text)
                await asyncio.sleep(0.02)

    compare("Twilio", lambda scored: timed(call(score if scored else parse)))


def test_livekit(url, compare):
    """The sources are in this process too."""
    seconds = speech(livekit.RATE).reshape(SECONDS, -1)

    async def play(source):
        for audio in seconds:
            await source.capture_frame(rtc.AudioFrame(audio.tobytes(), livekit.RATE, 1, len(audio)))
        await source.wait_for_playout()
        await source.aclose()

    async def call(scored):
        sources = [rtc.AudioSource(livekit.RATE, 1) for _ in range(2)]
        tracks = [rtc.LocalAudioTrack.create_audio_track("voice", source) for source in sources]
        if scored:
            async with livekit.LiveKitCall(url) as adapter:
                adapter.listen("participant", tracks[0])
                adapter.listen("interviewer", tracks[1])
                await asyncio.gather(*map(play, sources))
        else:
            streams = [rtc.AudioStream(track, frame_size_ms=livekit.FRAME_MS) for track in tracks]
            await asyncio.gather(*map(play, sources))
            await asyncio.gather(*(stream.aclose() for stream in streams))

    compare("LiveKit", lambda scored: timed(call(scored)))


def test_pipecat(url, compare, tmp_path):
    """At full speed. The floor has a processor that only passes frames on."""
    if not PYTHON.exists():
        pytest.skip("needs Pipecat's environment, which `make test` builds")
    user, bot = str(tmp_path / "user.npy"), str(tmp_path / "bot.npy")
    np.save(user, speech(16000))
    np.save(bot, speech(24000))

    def cpu_seconds(scored):
        request = json.dumps({"url": url, "user": user, "rate": 16000, "bot": bot, "bot_rate": 24000, "scored": scored})
        command = [PYTHON, "-m", "tests.calls.pipelines"]
        done = subprocess.run(command, input=f"{request}\n" * 2, cwd=ROOT, capture_output=True, text=True, check=True)
        return json.loads(done.stdout.splitlines()[-1])["cpu_seconds"]  # the first run also imports

    compare("Pipecat", cpu_seconds)
