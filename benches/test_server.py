"""Through sockets. The server is pinned to one core, and the load generator to another."""

import asyncio
import gc
import os
import subprocess
import sys
import time
from functools import cache, partial

import numpy as np
import psutil
import pytest
import soxr
import uvloop

from benches.load import PARTICIPANT, churn, live, upload
from benches.test_engine import median_seconds
from tests.processes import ROOT, run, serving, wait_until
from tests.real import control, unseen_conversations, voice
from tests.speech import RATE, encoded, s16, write_wav

CORES = sorted(os.sched_getaffinity(0))
PLAIN = {"command": (sys.executable, "-m", "benches.plain_server"), "cwd": ROOT}


@pytest.fixture(autouse=True)
def pinned_and_without_pauses():
    os.sched_setaffinity(0, {CORES[-1]})
    gc.collect()
    gc.freeze()  # or the generator's own collections would count as the server's latency
    yield
    os.sched_setaffinity(0, CORES)


@cache
def recordings(rate=RATE):
    return [s16(soxr.resample(np.resize(voice(row["speaker"]), 90 * RATE), RATE, rate)) for row in control("test")]


def ours(*arguments, **options):
    return serving("--max-streams", 1500, *arguments, core=CORES[0], stderr=subprocess.DEVNULL, **options)


def timed(benchmark, coroutine):
    result = benchmark.pedantic(uvloop.run, (coroutine,), rounds=1)
    benchmark.extra_info.update(getattr(result, "_asdict", dict)())
    return result


def words(load):
    return f"p50 {load.p50:.1f} ms, p99 {load.p99:.1f} ms, CPU {load.cpu:.2f} ms a second of audio"


def test_lone_stream(benchmark, report):
    with serving(core=CORES[0], **PLAIN) as server:
        plain = uvloop.run(live(server, recordings(), 1, 30))
    with ours() as server:
        found = timed(benchmark, live(server, recordings(), 1, 30))
    report(
        "Median latency of a lone stream",
        f"{found.p50:.2f} ms, plain {plain.p50:.2f} ms: 1/{plain.p50 / found.p50:.1f}",
        "1/3",
    )


@pytest.fixture(scope="module")
def plain():
    """The plain server's load, with as many streams as it can serve."""
    os.sched_setaffinity(0, {CORES[-1]})
    with serving(core=CORES[0], **PLAIN) as server:
        return uvloop.run(live(server, recordings(), 60, 15))


def against(plain, load):
    return f"{words(load)}: 1/{plain.cpu / load.cpu:.1f} of the plain server's"


def test_cpu_under_load(benchmark, report, plain):
    with ours() as server:
        found = timed(benchmark, live(server, recordings(), 400, 20))
    report("Plain server, 60 streams", words(plain))
    report("400 streams", against(plain, found), "1/10, p99 150 ms")


def test_pretrained_encoder(benchmark, report, plain, pretrained_file):
    with ours("--model", pretrained_file) as server:
        found = timed(benchmark, live(server, recordings(), 100, 15))
    report("100 streams, Whisper-tiny", against(plain, found), "1/2, p99 150 ms")


@pytest.mark.parametrize("packet_ms", [100, 20])
def test_48_khz(benchmark, report, packet_ms):
    with ours() as server:
        usual = uvloop.run(live(server, recordings(), 200, 12, packet_ms))
    with ours() as server:
        found = timed(benchmark, live(server, recordings(48000), 200, 12, packet_ms, 48000))
    figure = f"{words(found)}; p99 {found.p99 / usual.p99:.2f} times the {usual.p99:.1f} ms at 16 kHz"
    report(f"200 streams at 48 kHz, in packets of {packet_ms} ms", figure, "1.2 times")


def test_cost_of_what_is_always_on(benchmark, report):
    with serving(core=CORES[0], command=(sys.executable, "-m", "benches.bare_server", "--serve"), cwd=ROOT) as server:
        bare = uvloop.run(live(server, recordings(), 400, 15))
    with ours() as server:
        found = timed(benchmark, live(server, recordings(), 400, 15))
    report("CPU added by voice prints, quality and voice measures", f"{found.cpu / bare.cpu - 1:.0%}", "25%")


@pytest.mark.parametrize("streams", [10, 60, 200, 600, 800])
def test_latency_curve(benchmark, report, streams):
    with ours() as server:
        report(f"{streams} streams", words(timed(benchmark, live(server, recordings(), streams, 12))))


@pytest.mark.parametrize(
    ("name", "options"), [("20 ms packets", {"packet_ms": 20}), ("after their first minute", {"late": True})]
)
def test_other_input(benchmark, report, plain, name, options):
    with ours() as server:
        found = timed(benchmark, live(server, recordings(), 400, 12, **options))
    report(f"400 streams, {name}", against(plain, found))


def test_separating_two_voices(benchmark, report, plain):
    talks = [s16(np.resize(talk.audio, 90 * RATE)) for talk in unseen_conversations(30)]
    with ours() as server:
        found = timed(benchmark, live(server, talks, 400, 12, first="interviewer", late=True))
    report("400 streams, each of two people", against(plain, found), "1/5")


def test_live_streams_beside_uploads(benchmark, report):
    async def uploads():
        await asyncio.gather(*(upload(server.url, recordings()[number], 150) for number in range(4)))

    with ours() as server:
        found = timed(benchmark, live(server, recordings(), 50, 15, alongside=uploads))
    report("50 streams beside 4 uploads", f"p50 {found.p50:.0f} ms, p99 {found.p99:.0f} ms", "p99 200 ms")


def test_upload_against_madle_score(benchmark, report, tmp_path):
    """The same half hour, both on one core. The command's start-up is not counted."""

    def scoring(seconds):
        path = write_wav(tmp_path / f"{seconds}.wav", speech[: seconds * RATE])
        pinned = partial(os.sched_setaffinity, 0, {CORES[0]})
        return median_seconds(lambda: run("madle", "score", path, "--solo", preexec_fn=pinned), 3)

    speech = np.concatenate([voice(row["speaker"]) for row in control("test")])[: 1800 * RATE]
    scored, data = scoring(1800) - scoring(1), s16(speech)
    with ours() as server:
        benchmark.pedantic(lambda: uvloop.run(upload(server.url, data, marks=[PARTICIPANT])), rounds=3)
    uploaded = benchmark.stats["median"]
    figure = f"{1800 / uploaded:.0f} against {1800 / scored:.0f} times real time: {scored / uploaded:.2f}"
    report("An upload against `madle score`", figure, "0.8")


def peak_megabytes(server):
    with open(f"/proc/{server.process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1000


def test_three_hours(benchmark, report):
    with ours() as server:
        idle, began = peak_megabytes(server), time.perf_counter()
        uvloop.run(upload(server.url, recordings()[0], 12))
        short = time.perf_counter() - began
        assert timed(benchmark, upload(server.url, recordings()[0], 120))["audio_seconds"] == 10800
        long = benchmark.stats["mean"]
        report(
            "3 hours against 18 minutes",
            f"{long:.1f} s, {long / short:.1f} times; {10800 / long:.0f} times real time",
            "14 times",
        )
        report("Peak memory added by 3 hours", f"{peak_megabytes(server) - idle:.0f} MB", "100 MB")


@pytest.mark.parametrize(
    ("container", "codec"), [("wav", "pcm_s16le"), ("flac", "flac"), ("webm", "libopus"), ("mp3", "libmp3lame")]
)
def test_container_upload(benchmark, report, container, codec):
    data = encoded(np.resize(voice("s0001"), 600 * RATE), container, codec)
    with ours() as server:
        final = timed(benchmark, upload(server.url, data, start={"type": "start", "encoding": "container"}))
    report(
        f"Upload of 10 minutes, {container}", f"{final['audio_seconds'] / benchmark.stats['mean']:.0f} times real time"
    )


def test_five_thousand_connections(benchmark, report):
    def held():
        wait_until(lambda: server.metric("madle_streams") == 0)
        time.sleep(1)
        return np.array([process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()])

    with ours() as server:
        process = psutil.Process(server.process.pid)
        uvloop.run(churn(server.url, voice("s0001"), 1000))
        before = held()
        timed(benchmark, churn(server.url, voice("s0001"), 5000))
        report(
            "Growth over 5,000 connections", "{:.1f} MB, {:.0f} threads, {:.0f} files".format(*held() - before), "none"
        )
