"""Short ways to get a stream's messages."""

import contextlib
import json

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from madle.listening.listener import Listener
from madle.listening.pipeline import listen
from madle.results.recording import score_updates
from madle.speakers.marks import Marks

START = {"type": "start", "encoding": "s16le", "sample_rate": 16000}
END = {"type": "end"}


def whole_pass(model, samples, marks=(), history=False, lead_blocks=0):
    return score_updates(listen([samples], Listener(model.front_end, Marks(marks), lead_blocks)), model, history)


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


# How far a field may differ by rounding. An interval's ends are rounded outwards to tenths, and pitch to a bin.
TOLERANCES = {
    "phq8": 0.05,
    "value": 0.05,
    "interval": 0.101,
    "similarity": 0.002,
    "median_pitch_hz": 2,
    "pitch_variability_semitones": 0.08,
}


def assert_same(found, expected):
    """Two streams' messages agree in every field."""
    found, expected = ([m for m in messages if m["type"] != "ready"] for messages in (found, expected))
    assert [m["type"] for m in found] == [m["type"] for m in expected]
    for one, other in zip(found, expected, strict=True):
        _assert_close(one, other, f"{other['type']} at {other.get('audio_seconds')} s")


def _assert_close(found, expected, where, tolerance=0):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), where
        for name in expected:
            own, other = found[name], expected[name]
            if name == "severity" and own and other and found["interval"] != expected["interval"]:
                continue  # an end that was rounded the other way may lie in the next band
            if name == "moments":  # two that are almost equally similar may swap places
                own, other = (sorted(moments, key=lambda moment: moment["start"]) for moments in (own, other))
            _assert_close(own, other, f"{where}, {name}", TOLERANCES.get(name, 0))
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for own, other in zip(found, expected, strict=True):
            _assert_close(own, other, where, tolerance)
    elif tolerance and expected is not None:
        assert abs(found - expected) <= tolerance, f"{where}: {found} for {expected}"
    else:
        assert found == expected, f"{where}: {found} for {expected}"
