"""The messages are those of Twilio's page "Media Streams - WebSocket Messages", whose counters are strings."""

import asyncio
import json
import os
import subprocess
import sys
from ast import literal_eval
from base64 import b64encode

import pytest
from twilio.request_validator import RequestValidator
from websockets.exceptions import ConnectionClosed

from madle.errors import MadleError
from madle.stream.client.twilio import TwilioCall
from tests.calls.alike import assert_alike
from tests.processes import ROOT, free_port, is_open, running, wait_until
from tests.relay import Relay
from tests.streams import assert_same, open_socket, send

CONNECTED = {"event": "connected", "protocol": "Call", "version": "1.0.0"}
STOP = {"event": "stop", "sequenceNumber": "9", "stop": {"accountSid": "AC1", "callSid": "CA1"}, "streamSid": "MZ1"}
DTMF = {"event": "dtmf", "sequenceNumber": "5", "dtmf": {"track": "inbound_track", "digit": "1"}, "streamSid": "MZ1"}
PACKET = 160


@pytest.fixture(scope="module")
def call(recorded):
    return recorded(8000, "pcm_mulaw")


def start(*tracks, encoding="audio/x-mulaw"):
    audio = {"encoding": encoding, "sampleRate": 8000, "channels": 1}
    about = {"accountSid": "AC1", "streamSid": "MZ1", "callSid": "CA1", "customParameters": {}}
    return {"event": "start", "sequenceNumber": "1", "start": about | {"tracks": tracks, "mediaFormat": audio}}


def media(track, samples):
    """One entry for each 20 ms: its message, or None for silence, which is skipped."""
    for chunk, first in enumerate(range(0, len(samples), PACKET)):
        audio = samples[first : first + PACKET].tobytes()
        body = {"track": track, "chunk": str(chunk + 1), "timestamp": str(first // 8)}
        message = {"event": "media", "media": body | {"payload": b64encode(audio).decode()}, "streamSid": "MZ1"}
        yield message if audio.strip(b"\xff") or first + PACKET >= len(samples) else None


def stream(samples, own="inbound", other="outbound", late_packets=0):
    wait = [None] * late_packets
    pairs = zip([*media(own, samples[:, 0]), *wait], [*wait, *media(other, samples[:, 1])], strict=True)
    return [CONNECTED, start("inbound", "outbound"), DTMF, *(one for pair in pairs for one in pair if one), STOP]


def score(url, events, participant="inbound", **options):
    async def run():
        async with TwilioCall(url, participant=participant, **options) as call:
            for event in events:
                call.receive(event)
        return call.final

    return asyncio.run(run())


@pytest.mark.parametrize(("own", "other", "late"), [("inbound", "outbound", 0), ("outbound", "inbound", 75)])
def test_skipping_and_late_tracks_give_the_result_of_the_recording(server, call, own, other, late):
    samples, expected = call
    assert_same([score(server.url, map(json.dumps, stream(samples, own, other, late)), own)], [expected])


def test_a_call_outlives_a_server_that_is_down_at_first_and_lost_later(server, call, caplog):
    (samples, expected), received = call, []
    events = stream(samples)

    async def run(relay):
        async with TwilioCall(relay.url, participant="inbound", on_message=received.append, retry_seconds=1) as call:
            await asyncio.sleep(1.2)
            for event in events[:700]:
                call.receive(event)
            relay.switch(server.port)
            while len(received) < 5:
                await asyncio.sleep(0.01)
            relay.switch(server.port)
            for event in events[700:]:
                call.receive(event)

    with Relay(None) as relay:
        asyncio.run(asyncio.wait_for(run(relay), 60))
    assert relay.connections == 2
    assert_same(received[-1:], [expected])
    times = [message["audio_seconds"] for message in received[1:-1]]
    assert times == sorted(times)
    assert caplog.text.count("cannot be reached") == 1


def test_a_bot_on_a_bidirectional_stream_is_known_from_what_it_sends(server, call):
    samples, expected = call

    async def run():
        async with TwilioCall(server.url, participant="inbound") as call:
            call.receive(start("inbound"))
            for chunk in range(len(samples) // PACKET):
                second, within = divmod(chunk, 50)
                if not within and second in (0, 11, 22):  # it says more than is played
                    speech = samples[second * 8000 :][: 8000 * (3 if second == 0 else 2), 1].tobytes() * 3
                    call.sent({"event": "media", "streamSid": "MZ1", "media": {"payload": b64encode(speech).decode()}})
                if not within and second in (3, 13, 24):
                    call.sent({"event": "clear", "streamSid": "MZ1"})
                payload = b64encode(samples[chunk * PACKET :][:PACKET, 0].tobytes()).decode()
                body = {"track": "inbound", "timestamp": str(20 * chunk), "payload": payload}
                call.receive({"event": "media", "media": body})
        return call.final

    assert_alike(asyncio.run(run()), expected)


@pytest.mark.parametrize(
    ("event", "cause"),
    [("{", "no message of Twilio"), (start("outbound"), "both_tracks"), (start("inbound", encoding="L16"), "mu-law")],
)
def test_a_bad_message_ends_the_scoring_and_keeps_the_result(server, call, event, cause):
    received = []
    with pytest.raises(MadleError, match=cause):
        score(server.url, [*stream(call[0]), event, *stream(call[0])], on_message=received.append)
    assert [message["type"] for message in received[-2:]] == ["final", "error"]
    assert received[-2]["cut_short"] == received[-1]["code"]
    assert received[-2]["speech"] == call[1]["speech"]


def test_a_server_that_never_answers_is_an_error_only_at_the_end(call):
    with Relay(None) as relay, pytest.raises(MadleError, match="no server"):
        score(relay.url, stream(call[0]), retry_seconds=0.2)


def test_a_fault_in_the_callback_or_the_socket_does_not_cost_the_final(server, call):
    received = []

    def faulty(message):
        received.append(message)
        raise KeyError

    def broken():
        yield from stream(call[0])[:-1]
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        score(server.url, broken(), on_message=faulty)
    assert_same(received[-1:], [call[1]])


def test_the_example_scores_only_what_twilio_signed(server, call):
    public, port = "wss://calls.example/", free_port()
    command = [sys.executable, "-u", ROOT / "examples/twilio_call.py", public, port, server.url]
    with running(command, env=os.environ | {"TWILIO_AUTH_TOKEN": "a"}, stdout=subprocess.PIPE, text=True) as example:
        wait_until(lambda: is_open(port))
        with open_socket(f"ws://127.0.0.1:{port}") as unsigned, pytest.raises(ConnectionClosed):
            unsigned.recv(20)
        signed = {"x-twilio-signature": RequestValidator("a").compute_signature(public, {})}
        with open_socket(f"ws://127.0.0.1:{port}", additional_headers=signed) as socket:
            send(socket, *stream(call[0]))
        last = next(m for m in map(literal_eval, example.stdout) if m["type"] in ("final", "error"))
    assert_same([last], [call[1]])
