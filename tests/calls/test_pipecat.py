"""Pipecat needs other versions of some libraries than ours, so it runs in an environment of its own."""

import json
import os
import subprocess
import threading
from ast import literal_eval

import numpy as np
import pytest

from tests.calls.alike import assert_alike
from tests.processes import ROOT, free_port, is_open, running, wait_until
from tests.relay import Relay
from tests.streams import open_socket

PYTHON = ROOT / ".venv/pipecat/bin/python"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def pipecat():
    if not PYTHON.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Pipecat's environment, which `make test` builds")
    return lambda *command: running([PYTHON, "-u", *command], env=os.environ | {"PYTHONPATH": str(ROOT)}, **PIPES)


@pytest.fixture(scope="module")
def pipeline(pipecat, recorded, tmp_path_factory):
    """Gives the messages that came as frames, those that were called back, and the recording's result."""
    user, bot = (tmp_path_factory.mktemp("tracks") / name for name in ("user.npy", "bot.npy"))
    np.save(bot, recorded(24000)[0][:, 1])

    def run(url, rate=16000, **options):
        samples, expected = recorded(rate)
        np.save(user, samples[:, 0])
        request = {"url": url, "user": str(user), "rate": rate, "bot": str(bot), "bot_rate": 24000} | options
        print(json.dumps(request), file=process.stdin, flush=True)
        answer = json.loads(process.stdout.readline())
        return answer["frames"], answer["called_back"], expected

    with pipecat(ROOT / "tests/calls/pipelines.py") as process:
        yield run


@pytest.mark.parametrize("rate", [8000, 48000])
def test_a_pipeline_gives_the_result_of_its_recording(pipeline, server, rate):
    frames, called_back, expected = pipeline(server.url, rate)
    assert frames == called_back
    assert {message["type"] for message in frames} == {"ready", "status", "estimate", "final"}
    assert_alike(frames[-1], expected)


def test_a_hang_up_after_a_lost_server_still_brings_the_final(pipeline, server):
    with Relay(server.port) as relay:
        cutter = threading.Thread(target=lambda: wait_until(lambda: relay.connections) and relay.switch(server.port))
        cutter.start()
        _, called_back, expected = pipeline(relay.url, ending="cancel", guest=True, participant="patient")
        cutter.join()
    assert_alike(called_back[-1], expected)


def test_frames_pass_while_the_server_is_down(pipeline):
    with Relay(None) as relay:
        frames, *_ = pipeline(relay.url, retry_seconds=0)
    assert [message["code"] for message in frames] == ["unreachable"]


def test_a_second_user_is_never_mixed_in(pipeline, server):
    (*_, final, error), *_ = pipeline(server.url, guest=True)
    assert final["audio_seconds"] == pytest.approx(20, abs=0.1)
    assert "user_id" in error["message"]


def test_the_example_scores_a_caller(pipecat, server, recorded):
    samples, expected = recorded(16000)
    port = free_port()
    with pipecat(ROOT / "examples/pipecat_bot.py", port, server.url) as example:
        wait_until(lambda: is_open(port))
        messages = map(literal_eval, example.stdout)
        with open_socket(f"ws://127.0.0.1:{port}") as socket:
            for audio in samples[:, 0].reshape(-1, 8000):
                # Pipecat's protobuf, by hand: a frame of 16,008 bytes with 16,000 of audio, its rate and its channels.
                socket.send(b"\x12\x88\x7d" + b"\x1a\x80\x7d" + audio.tobytes() + b"\x20\x80\x7d\x28\x01")
            next(message for message in messages if message.get("audio_seconds", 0) > 30)
        final = list(messages)[-1]
    assert final["type"] == "final"
    assert final["speech"] == expected["speech"]
