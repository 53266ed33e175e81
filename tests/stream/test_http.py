"""What the server gives besides streams: the schema and the page's files."""

import json
from collections import defaultdict
from typing import get_args, get_type_hints

import pytest
from jsonschema import Draft202012Validator

from madle.audio.pcm import ENCODINGS
from madle.results.report import blank_report
from madle.stream.server import pages, protocol
from tests.speech import RATE, encoded, s16
from tests.streams import END, START, exchange


@pytest.fixture(scope="module")
def schema(server):
    status, text = server.get("/v1/schema.json")
    assert status == 200
    return json.loads(text)


def test_real_sessions_satisfy_the_schema_and_hold_no_field_that_it_lacks(server, schema, demo):
    Draft202012Validator.check_schema(schema)
    closed = {name: {"additionalProperties": False} | part for name, part in schema["$defs"].items() if "type" in part}
    strict = Draft202012Validator(schema | {"$defs": schema["$defs"] | closed})
    speech, mark = demo[: 20 * RATE], {"type": "speaker", "who": "interviewer", "at_seconds": 18}
    sessions = [
        [START | {"token": None, "from_seconds": 1.5}, {"type": "keepalive"}, mark, s16(speech), END],
        [START | {"first": "participant", "channels": 2, "channel": "mix"}, END],
        [{"type": "start", "encoding": "container", "track": 0}, encoded(speech[:RATE], "flac", "flac"), END],
        [START, s16(speech), START],
    ]
    kinds = set()
    for sent in sessions:
        for message in [item for item in sent if isinstance(item, dict)] + exchange(server.url, *sent)[0]:
            strict.validate(message)
            kinds.add(message["type"])
    assert kinds == {"start", "speaker", "keepalive", "end", "ready", "status", "estimate", "final", "error"}


@pytest.mark.parametrize(
    "message",
    [{}, {"type": "hello"}, {"type": "final"}, {"type": "speaker", "who": "bot"}, START | {"sample_rate": "16000"}],
)
def test_the_schema_refuses_what_is_no_message(schema, message):
    assert not Draft202012Validator(schema).is_valid(message)


def test_the_type_of_start_names_all_that_the_server_reads():
    class Watched(defaultdict):
        def get(self, name):
            return self[name]

    protocol._start(read := Watched(lambda: None, START | {"token": None}))
    hints = get_type_hints(protocol.StartMessage)
    assert read.keys() == hints.keys()
    assert get_args(hints["encoding"]) == (*ENCODINGS, "container")


def test_every_file_of_the_page_is_served_as_its_kind(server):
    assert server.get("/report.html") == (200, blank_report())
    for file in pages.WEB.rglob("*.*"):
        assert file.suffix in pages.KINDS
        assert server.get(f"/{file.relative_to(pages.WEB).as_posix()}") == (200, file.read_text(encoding="utf-8"))
