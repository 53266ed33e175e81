"""LiveKit's own tracks, streams and events in this process. No LiveKit server takes part: the room is filled here."""

import asyncio
import runpy
import sys
from ast import literal_eval
from types import SimpleNamespace

import numpy as np
import pytest
from livekit import rtc

from madle.stream.client.livekit import FRAME_MS, LiveKitCall
from tests.calls.alike import assert_alike
from tests.processes import ROOT
from tests.relay import Relay

RATE, FRAME = 48000, 480


class Room(rtc.Room):
    local_participant = SimpleNamespace(identity="scorer", track_publications={})
    is_up = True

    def isconnected(self):
        return self.is_up

    def publish(self, identity, source=rtc.TrackSource.SOURCE_MICROPHONE):
        """As the server announces a track. Gives what plays into it, at any speed."""
        player = rtc.AudioSource(RATE, 1, queue_size_ms=0)
        track = rtc.LocalAudioTrack.create_audio_track(identity, player)
        published = SimpleNamespace(track=track, kind=track.kind, source=source)
        person = self.remote_participants.setdefault(
            identity, SimpleNamespace(identity=identity, track_publications={})
        )
        person.track_publications[source] = published
        self.emit("track_subscribed", track, published, person)
        return player


class CountingCall(LiveKitCall):
    def __init__(self, url):
        super().__init__(url)
        self.heard = {"participant": 0, "interviewer": 0}

    def add_pcm(self, who, audio, *rest):
        self.heard[who] += len(audio) // 2
        super().add_pcm(who, audio, *rest)


async def play(call, samples, *players):
    """Each channel into a player, with the tracks kept in step as real time would keep them."""
    for step in samples.reshape(-1, FRAME_MS // 10, FRAME, len(players)):
        goal = max(call.heard.values()) + len(step) * FRAME
        for frame in step:
            for player, audio in zip(players, frame.T, strict=True):
                await player.capture_frame(rtc.AudioFrame(audio.tobytes(), RATE, 1, FRAME))
        while min(call.heard.values()) < goal:
            await asyncio.sleep(0.001)


@pytest.fixture(scope="module")
def recording(recorded):
    return recorded(RATE)


def test_a_room_gives_the_result_of_its_recording_through_rejoins_and_a_lost_server(server, recording):
    samples, expected = recording
    with_screen = np.column_stack([samples, samples[:, 1]])
    half = 16 * RATE

    async def run(relay):
        room = Room()
        async with CountingCall(relay.url) as call:
            doctor = room.publish("doctor")
            following = asyncio.create_task(call.follow(room, "patient", grace_seconds=0.3))
            await asyncio.sleep(0)
            patient = room.publish("patient")
            screen = room.publish("patient", rtc.TrackSource.SOURCE_SCREENSHARE_AUDIO)
            await play(call, with_screen[:half], patient, doctor, screen)
            relay.switch(server.port)
            del room.remote_participants["patient"]
            await play(call, samples[half:], room.publish("patient"), doctor)
            assert not following.done()
            del room.remote_participants["patient"]
            await following
        return call.final

    with Relay(server.port) as relay:
        assert_alike(asyncio.run(asyncio.wait_for(run(relay), 120)), expected)
    assert relay.connections == 2


def test_the_example_ends_with_a_final_when_the_room_does(server, recording, monkeypatch, capsys):
    class ShortRoom(Room):
        async def connect(self, url, token):
            self.talking = asyncio.create_task(self.talk(self.publish("patient")))

        async def talk(self, player):
            await asyncio.sleep(0.1)
            for audio in recording[0][3 * RATE : 5 * RATE, 0].reshape(-1, FRAME):
                await player.capture_frame(rtc.AudioFrame(audio.tobytes(), RATE, 1, FRAME))
            await asyncio.sleep(0.5)
            self.is_up = False

    monkeypatch.setattr(rtc, "Room", ShortRoom)
    monkeypatch.setattr(sys, "argv", ["example", "patient", server.url])
    monkeypatch.setenv("LIVEKIT_URL", "")
    monkeypatch.setenv("LIVEKIT_TOKEN", "")
    runpy.run_path(ROOT / "examples/livekit_room.py")
    final = literal_eval(capsys.readouterr().out.splitlines()[-1])
    assert final["type"] == "final"
    assert final["speech_seconds"] > 1
