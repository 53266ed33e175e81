"""Any sequence of messages, through a real session and engine with no socket."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from madle.errors import MadleError
from madle.stream.engine import Engine
from madle.stream.engine.runner import Runner
from madle.stream.server.protocol import Protocol, is_last
from madle.stream.server.session import Session
from tests.streams import END, START

junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def message(kind, **fields):
    optional = {name: st.sampled_from(values) | junk for name, values in fields.items()}
    return st.fixed_dictionaries({"type": st.just(kind)}, optional=optional).map(json.dumps)


ENCODINGS = ["s16le", "f32le", "mulaw", "alaw", "container"]
good_starts = st.builds(
    lambda e, r: json.dumps(START | {"encoding": e, "sample_rate": r}),
    st.sampled_from(ENCODINGS),
    st.sampled_from([8000, 44100]),
)
any_starts = message(
    "start",
    encoding=ENCODINGS,
    sample_rate=[8000],
    channels=[1, 2],
    channel=[0, "mix"],
    from_seconds=[1],
    lead_seconds=[0.64],
    first=["interviewer", "participant"],
    token=["a"],
)
later = st.one_of(
    st.builds(lambda data, times: data * times, st.binary(max_size=99), st.integers(1, 900)),
    message("speaker", who=["participant", "interviewer", "auto"], at_seconds=[0, 1.5, 1e8]),
    message("keepalive"),
    message("end"),
    any_starts,
    junk.map(json.dumps),
    st.text(max_size=9),
)


@pytest.fixture(scope="module")
def engine(bundled):
    return Engine(bundled, max_streams=1)


@settings(max_examples=400)
@given(good_starts | good_starts | any_starts | later, st.lists(later, max_size=6))
def test_any_conversation_ends_in_one_final_or_error_and_no_score(engine, first, rest):
    async def converse():
        queue, received = asyncio.Queue(), []
        async with Runner(engine) as runner:
            session = Session(runner, queue.put_nowait)
            for item in (first, *rest, json.dumps(END)):
                session.receive(item)
            while not received or not is_last(received[-1]):
                received.append(await asyncio.wait_for(queue.get(), 20))
        assert queue.empty()
        return received

    received = asyncio.run(converse())
    json.dumps(received, allow_nan=False)
    assert received[-1].get("code") != "internal"
    assert all(message.get("phq8") is None for message in received)
    assert not engine.streams


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"sample_rate": None}, "needs a sample_rate"),
        ({"sample_rate": 7999}, "8000 to 192000"),
        ({"sample_rate": 192001}, "8000 to 192000"),
        ({"sample_rate": "16000"}, "whole number"),
        ({"encoding": "pcm"}, "encoding must be"),
        ({"channels": 2}, "set channel"),
        ({"channels": 9, "channel": 0}, "1 to 8"),
        ({"channels": 2, "channel": 2}, "no channel 2"),
        ({"from_seconds": -1}, "from_seconds"),
        ({"lead_seconds": 1}, "multiple of 0.32"),
        ({"first": ["interviewer"]}, "first must be"),
        ({"first": "interviewer", "lead_seconds": 0.64}, "cannot go together"),
        ({"track": 0}, "container's sound track"),
        ({"type": "end"}, "first message"),
    ],
)
def test_a_bad_start_names_its_cause(change, cause):
    with pytest.raises(MadleError, match=cause):
        Protocol().receive(json.dumps(START | change))
