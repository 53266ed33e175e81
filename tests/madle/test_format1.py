"""What the first release said about the demo recording, which every later one must say again."""

import json
from pathlib import Path

from madle.audio.container import load_file
from madle.checkpoint import Checkpoint
from madle.scoring import score_file
from madle.stream.engine import Engine
from madle.support.files import ASSETS
from tests.streams import assert_same

FORMAT_1 = ASSETS / "demonstration.safetensors"
SPREAD = "pitch_variability_semitones"
RELEASED = [json.loads(line) for line in Path(__file__).with_name("format1.jsonl").read_text().splitlines()]


def assert_as_released(messages):
    moments = {(message["type"], message["speech_seconds"]) for message in RELEASED}
    found = [message for message in messages if (message["type"], message["speech_seconds"]) in moments]
    for new, old in zip(found, RELEASED, strict=True):
        # The recorded spread counts octave errors, and so can only be wider.
        assert 0 <= old["voice"][SPREAD] - new["voice"][SPREAD] < 0.6
        new["voice"][SPREAD] = old["voice"][SPREAD]
    # A release may add fields.
    assert_same([{name: new[name] for name in old} for new, old in zip(found, RELEASED, strict=True)], RELEASED)


def test_a_file_is_scored_as_released():
    model = Checkpoint.load(FORMAT_1)
    assert model.id == "558cdd3536b8"
    assert_as_released(score_file(ASSETS / "demo.opus", model, solo=True, history=True))


def test_a_stream_is_scored_as_released():
    engine = Engine(FORMAT_1, max_streams=1)
    stream = engine.open(16000)
    stream.speaker("participant")
    stream.push(load_file(ASSETS / "demo.opus"))
    stream.end()
    assert_as_released([message for _, message in engine.drain()])
