"""The monitor in a real terminal, listening through real PortAudio to a PulseAudio loopback."""

import asyncio
import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

from madle.results.messages import ready
from madle.scoring import score_file
from madle.stream.client.local import LocalLink
from madle.stream.engine import Engine
from madle.stream.engine.runner import Runner
from madle.stream.monitor.interview import Interview
from madle.stream.monitor.screen import draw
from madle.stream.monitor.sources import Source
from madle.support.files import ASSETS
from tests.processes import BIN, refusal, run, running, wait_until
from tests.speech import RATE, adult, overlap, write_wav
from tests.streams import assert_same, whole_pass


@pytest.fixture
def sound(needs, monkeypatch):
    """A sound server whose default microphone hears what `paplay` plays."""
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        monkeypatch.setenv("PULSE_SERVER", f"unix:{folder}/socket")
        modules = [
            f"module-native-protocol-unix auth-anonymous=1 socket={folder}/socket",
            "module-null-sink norewinds=1",
        ]
        command = [
            needs("pulseaudio"),
            "-n",
            "--exit-idle-time=-1",
            "--use-pid-file=no",
            *(f"--load={m}" for m in modules),
        ]
        with running(
            command, env=os.environ | {"HOME": folder, "XDG_RUNTIME_DIR": folder}, stderr=subprocess.DEVNULL
        ) as server:
            wait_until(
                lambda: (
                    subprocess.run(["pactl", "set-default-source", "null.monitor"], capture_output=True).returncode == 0
                )
            )
            yield server


def listening(*arguments):
    return running(
        [BIN / "madle-stream", "--mic", "--json", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def test_both_back_ends_hear_speech_and_ctrl_c_gives_the_final(sound, demo, tmp_path, server):
    second = "pyaudio" if find_spec("pyaudio") or os.environ.get("CI") else "sounddevice"  # PyAudio needs a compiler
    assert "default" in run("madle-stream", "--list-devices").stdout
    assert "--list-devices" in refusal("madle-stream", "--mic", "--device", "999")
    with listening() as local, listening("--backend", second, "--url", server.url) as remote:
        for monitor in (local, remote):
            assert json.loads(monitor.stdout.readline())["type"] == "ready"
        with running(["paplay", write_wav(tmp_path / "a.wav", demo)]):
            for monitor in (local, remote):
                next(line for line in monitor.stdout if '"estimate"' in line or json.loads(line)["audio_seconds"] > 40)
                monitor.send_signal(signal.SIGINT)
                final = json.loads(monitor.stdout.readlines()[-1])
                assert monitor.wait() == 0
                assert (final["type"], final["quality"]) == ("final", [])
                assert final["phq8"] is not None


def test_a_silent_then_lost_microphone_gives_no_signal_and_a_last_result(sound):
    with listening() as monitor:
        monitor.stdout.readline()
        assert json.loads(monitor.stdout.readline())["quality"] == ["no_signal"]
        sound.kill()
        out, errors = monitor.communicate(timeout=30)
    final = json.loads(out.splitlines()[-1])
    assert (final["type"], final["quality"]) == ("final", ["no_signal"])
    assert "microphone stopped" in errors


def test_without_portaudio_only_the_microphone_fails(tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert "libportaudio2" in refusal("madle-stream", "--mic", env=env)
    screen = run("madle-stream", "--demo", "--fast", env=env).stdout
    assert "Demonstration: not this person's PHQ-8" in screen
    assert "synthetic" in screen


def test_the_screen_and_its_keys(sound, demo, tmp_path, needs):
    def tmux(*arguments):
        return subprocess.run(
            [needs("tmux"), "-u", "-S", tmp_path / "tmux", *arguments], capture_output=True, text=True
        ).stdout

    def after(key, text):
        if key:
            tmux("send-keys", key)
        return wait_until(lambda: text in (screen := tmux("capture-pane", "-p")) and screen)

    command = shlex.join([str(BIN / "madle-stream"), "--mic", "--report", str(tmp_path / "r.html")])
    tmux("new-session", "-d", "-x", "100", "-y", "30", f"trap true INT; {command}; echo exit $?; sleep 60")
    try:
        after(None, "Interviewer, please speak first")
        with running(["paplay", write_wav(tmp_path / "a.wav", demo)]):
            after("e", "Enter sample done")
            after("s", "p pause")
            assert "Demonstration: not this person's PHQ-8" in after(None, "90% interval")
            after("p", "Paused")
            assert "90% interval" not in after("h", "Hidden")
            tmux("send-keys", "C-c")
            assert "Final" in after("h", "exit 0")
    finally:
        tmux("kill-server")
    assert '"final"' in Path(tmp_path / "r.html").read_text()


def watched(model, parts, mode, **actions):
    """The final of an interview in which `actions` name a method to call before a part, or before several."""

    async def hold_interview():
        async with Runner(Engine(model, max_streams=2)) as runner:
            loop = asyncio.get_running_loop()

            def chunks():
                for number, part in enumerate(parts):
                    for action in (name for name, before in actions.items() if number in np.ravel(before)):
                        loop.call_soon_threadsafe(getattr(interview, action))
                    for chunk in np.split(part, len(part) // 8000):
                        yield chunk
                        wait_until(lambda: interview.seconds - interview.scored_seconds < 1.5)

            interview = Interview(partial(LocalLink, runner, "f32le"), source := Source(chunks), mode)
            await interview.run()
            assert source.failure is None
            return interview.final

    return asyncio.run(hold_interview())


@pytest.mark.parametrize("cure", ["toggle_enrolment", "swap_first"])
def test_a_wrong_start_is_mended_by_a_replay(bundled, demo, cure):
    """The participant spoke first by mistake. After a sample or a swap of roles, their first words count."""
    interviewer = adult(0)
    parts = [demo[: 16 * RATE], interviewer[: 8 * RATE], interviewer[8 * RATE : 28 * RATE], demo[16 * RATE : 30 * RATE]]
    final = watched(bundled, parts, "interviewer", **{cure: 2})
    assert final["audio_seconds"] == 58
    assert overlap(final["speech"], [(0, 16)]) > 12
    assert overlap(final["speech"], [(16, 44)]) < 1.5
    assert overlap(final["speech"], [(44, 58)]) > 10


def test_a_cancelled_enrolment_leaves_no_trace(bundled, demo):
    parts = [demo[: 6 * RATE], demo[6 * RATE : 9 * RATE], demo[9 * RATE : 16 * RATE]]
    final = watched(bundled, parts, "solo", toggle_enrolment=(1, 2))
    assert_same([final], whole_pass(bundled, np.concatenate(parts), [(0, "participant")]))


def test_the_solo_key_does_nothing_once_a_second_voice_has_counted(bundled, demo):
    parts = [adult(0)[: 10 * RATE], demo[: 20 * RATE], demo[20 * RATE : 22 * RATE]]
    final = watched(bundled, parts, "interviewer", declare_solo=2)
    assert overlap(final["speech"], [(0, 10)]) < 0.5
    assert final["phq8"] is not None


def test_a_notice_stands_above_its_own_target_and_each_scale_names_its_subject(bundled):
    opening, (final,) = ready(bundled), score_file(ASSETS / "demo.opus", bundled)
    (phq8,) = opening["model"]["targets"]
    anxiety = phq8 | {"name": "gad7", "title": "GAD-7", "subject": "anxiety", "notice": None}
    opening["model"]["targets"] = [anxiety, phq8]
    final["scores"]["gad7"] = final["scores"]["phq8"]
    interview = Interview(None, Source(list), "solo")
    interview.ready, interview.results = opening, [final]
    console = Console(width=80)
    with console.capture() as screen:
        console.print(draw(interview, "title", hidden=False, has_keys=False, drops=0))
    assert re.search(r"Final +GAD-7.*\n│ Anxiety +0 .*\n.*\n│ +Demonstration.*\n│ Final +PHQ-8", screen.get())
