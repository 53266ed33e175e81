"""The commands, as a user runs them."""

import json
import os
import subprocess
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from benches.test_engine import median_seconds
from madle.audio.container import load_file
from madle.measures.recording import measure_file
from tests import praat
from tests.interviews import heard
from tests.processes import BIN, run, running, serving
from tests.real import control, data, voice
from tests.speech import RATE, write_wav
from tests.streams import START, open_socket, send


@pytest.mark.parametrize("command", ["madle", "madle-stream"])
def test_help(benchmark, report, command):
    benchmark(run, command, "--help")
    report(f"`{command} --help`", f"{benchmark.stats['median']:.2f} s", "0.3 s")


def test_launch_to_ready(benchmark, report):
    def serve():
        with serving(stderr=subprocess.DEVNULL) as server, open_socket(server.url) as socket:
            send(socket, START)
            assert json.loads(socket.recv())["type"] == "ready"

    def watch():
        with running([BIN / "madle-stream", "--demo", "--json"], stdout=subprocess.PIPE) as monitor:
            assert json.loads(monitor.stdout.readline())["type"] == "ready"

    torch = median_seconds(lambda: run("python", "-c", "import torch"), 7)
    benchmark.pedantic(serve, rounds=7)
    for name, seconds in (("server", benchmark.stats["median"]), ("monitor", median_seconds(watch, 7))):
        report(
            f"Launch to `ready`, {name}", f"{seconds:.2f} s, {seconds / torch:.2f} times `import torch`", "1.5 times"
        )


def test_score_an_hour(benchmark, report, tmp_path):
    speech = np.concatenate([voice(row["speaker"]) for row in control("test")])
    hour, second = (write_wav(tmp_path / f"{length}.wav", np.resize(speech, length * RATE)) for length in (3600, 1))
    start_up = median_seconds(lambda: run("madle", "score", second), 3)
    benchmark.pedantic(run, ("madle", "score", hour, "--solo"), rounds=3)
    speed = 3600 / (benchmark.stats["median"] - start_up)
    report("`madle score`, one hour", f"{speed:.0f} times real time, after {start_up:.1f} s of start-up", "600 times")


def test_score_with_the_pretrained_encoder(benchmark, report, pretrained_file, tmp_path):
    speech = np.concatenate([voice(row["speaker"]) for row in control("test")[:20]])
    long, second = (write_wav(tmp_path / f"{length}.wav", speech[: length * RATE]) for length in (900, 1))
    start_up = median_seconds(lambda: run("madle", "score", second, "--model", pretrained_file), 3)
    benchmark.pedantic(run, ("madle", "score", long, "--solo", "--model", pretrained_file), rounds=1)
    report("`madle score`, Whisper-tiny", f"{900 / (benchmark.stats['median'] - start_up):.0f} times real time")


def test_features_beside_praat(benchmark, report, tmp_path, monkeypatch):
    """Ours include reading the file and finding the speech, which Praat is given."""
    voices = [voice(row["speaker"])[: 15 * RATE] for row in control("test")[:8]]
    path = write_wav(tmp_path / "a.wav", np.concatenate(voices))
    samples = load_file(path)
    speech = heard(samples).ending.speech

    def cpu_seconds(function, *arguments, **options):
        start = time.process_time()
        function(*arguments, **options)
        return time.process_time() - start

    ours = benchmark.pedantic(lambda: min(cpu_seconds(measure_file, path, solo=True) for _ in range(5)), rounds=1)
    theirs = cpu_seconds(praat.praat_measures, samples, speech)
    figure = f"{theirs / ours:.1f} times as fast, and {len(samples) / RATE / ours:.0f} times real time"
    report("`madle features` against Praat", figure, "2 times")
    monkeypatch.setattr(praat, "smoothed_prominence", lambda sound: None)
    theirs = cpu_seconds(praat.praat_measures, samples, speech)
    report("The same, if Praat alone skips its dearest measure, CPPS", f"{theirs / ours:.1f} times as fast")


def test_a_cohort_on_two_cores(benchmark, report):
    """Start-up included."""
    cohort = (data("control"), data("eatd"), "--solo", "--csv")
    run("madle", "score", data("eatd/t_1.opus"))  # fills the cache of exported graphs
    one = median_seconds(lambda: run("madle", "score", *cohort, "--jobs", 1), 1)
    benchmark.pedantic(run, ("madle", "score", *cohort, "--jobs", 2), rounds=1)
    two = benchmark.stats["median"]
    report("`madle score`, 351 files, two cores against one", f"{one / two:.2f} times, {two:.0f} s", "1.7 times")


def test_a_cohorts_memory(benchmark, report, tmp_path):
    def peak_megabytes(count):
        (tmp_path / "list.csv").write_text("path,solo\n" + "a.wav,yes\n" * count)
        command, peak = [BIN / "madle", "score", tmp_path / "list.csv", "--csv", "--jobs", 2], 0
        with running(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    parent = psutil.Process(process.pid)
                    peak = max(peak, sum(own.memory_info().rss for own in (parent, *parent.children())))
                time.sleep(0.1)
        return peak / 1e6

    write_wav(tmp_path / "a.wav", voice(control("test")[0]["speaker"])[: 20 * RATE])
    few, many = peak_megabytes(100), benchmark.pedantic(peak_megabytes, (1000,), rounds=1)
    report("`madle score` on two cores, memory", f"{few:.0f} MB for 100 files, {many:.0f} MB for 1,000", "no growth")


def test_the_monitors_own_cpu(benchmark, report):
    def watch():
        env = os.environ | {"FORCE_COLOR": "1", "TTY_INTERACTIVE": "1"}
        with running([BIN / "madle-stream", "--demo"], stdout=subprocess.DEVNULL, env=env) as monitor:
            time.sleep(14)
            return psutil.Process(monitor.pid).cpu_percent(10)

    report("The monitor, drawing and scoring", f"{benchmark.pedantic(watch, rounds=1):.1f}% of a core")


def test_corpus_and_eval(benchmark, report, tmp_path):
    env = os.environ | {"MADLE_CACHE": str(tmp_path)}
    benchmark.pedantic(run, ("madle", "corpus", data("control")), {"env": env}, rounds=1)
    cached, evaluated = (
        median_seconds(lambda name=name: run("madle", name, data("control"), env=env), 1) for name in ("corpus", "eval")
    )
    report("`madle corpus`, 4.3 hours of Opus", f"{benchmark.stats['mean']:.1f} s, and {cached:.1f} s once cached")
    report("`madle eval`, 65 recordings", f"{evaluated:.1f} s")
