"""What a session lets in and out, through a real engine with no socket."""

import asyncio
import json

import pytest
from pydantic import TypeAdapter

from madle.errors import MadleError
from madle.results.types import Message
from madle.stream.engine import Engine
from madle.stream.engine.runner import Runner
from madle.stream.server.protocol import Protocol
from madle.stream.server.session import Session
from tests.speech import RATE, s16
from tests.streams import END, START, assert_same


@pytest.fixture(scope="module")
def converse(bundled):
    engine = Engine(bundled, max_streams=1)

    async def messages_for(*items):
        queue, received = asyncio.Queue(), []
        async with Runner(engine) as runner:
            session = Session(runner, queue.put_nowait)
            for item in items:
                session.receive(item if isinstance(item, bytes) else json.dumps(item))
            while not received or received[-1]["type"] not in ("final", "error"):
                received.append(await asyncio.wait_for(queue.get(), 60))
        return received

    return lambda *items: asyncio.run(messages_for(*items))


def test_every_message_has_exactly_the_fields_of_its_type(converse, demo):
    messages = converse(START, s16(demo[: 14 * RATE]), END) + converse(START, END) + converse(END)
    assert {message["type"] for message in messages} == {"ready", "status", "estimate", "final", "error"}
    for message in messages:
        assert TypeAdapter(Message).validate_json(json.dumps(message), strict=True) == message


def test_a_replay_starts_after_from_seconds(converse, demo):
    audio = s16(demo[: 14 * RATE])
    whole = converse(START, audio, END)
    assert_same(converse(START | {"from_seconds": whole[5]["audio_seconds"]}, audio, END), whole[6:])


def test_only_the_right_token_starts_a_stream():
    assert Protocol("sesame").receive(json.dumps(START | {"token": "sesame"})).sample_rate == RATE
    with pytest.raises(MadleError, match="token"):
        Protocol("sesame").receive(json.dumps(START | {"token": "sesam"}))


@pytest.mark.parametrize("late", [b"\0\0", json.dumps(END), json.dumps({"type": "speaker", "who": "participant"})])
def test_only_keepalive_may_follow_the_end(late):
    protocol = Protocol()
    for message in (START, END, {"type": "keepalive"}):
        protocol.receive(json.dumps(message))
    with pytest.raises(MadleError, match="only keepalive"):
        protocol.receive(late)
