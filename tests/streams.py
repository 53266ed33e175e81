"""Short ways to get a stream's messages."""

import contextlib
import json

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from madle.audio.listener import Listener
from madle.audio.marks import Marks
from madle.scoring import score_audio

START = {"type": "start", "encoding": "s16le", "sample_rate": 16000}
END = {"type": "end"}


def whole_pass(model, samples, marks=(), history=False, lead_blocks=0):
    return score_audio([samples], model, Listener(model.front_end, Marks(marks), lead_blocks), history)


def open_socket(url, **options):
    return connect(url, **{"proxy": None, "max_queue": None, "max_size": None, "compression": None} | options)


def send(socket, *items):
    for item in items:
        if isinstance(item, bytes):
            for start in range(0, len(item), 2**16):
                socket.send(item[start : start + 2**16])
        else:
            socket.send(item if isinstance(item, str) else json.dumps(item))


def rest(socket):
    """All messages up to the close."""
    messages = []
    try:
        while True:
            messages.append(json.loads(socket.recv(120)))
    except ConnectionClosed:
        return messages


def exchange(url, *items, **options):
    """Send everything, then read everything. Gives the messages and the close code."""
    with open_socket(url, **options) as socket:
        with contextlib.suppress(ConnectionClosed):
            send(socket, *items)
        return rest(socket), socket.close_code


def assert_same(found, expected):
    """Two streams' messages agree: scores within 0.05, and times and flags exactly."""
    found, expected = ([m for m in messages if m["type"] != "ready"] for messages in (found, expected))
    exact = ("type", "audio_seconds", "speech_seconds", "quality", "turns", "speech")
    assert [[m.get(name) for name in exact] for m in found] == [[m.get(name) for name in exact] for m in expected]
    for one, other in zip(found, expected, strict=True):
        assert (one.get("phq8") is None) == (other.get("phq8") is None)
        assert abs((one.get("phq8") or 0) - (other.get("phq8") or 0)) <= 0.05
