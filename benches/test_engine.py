"""Each stage, and the model's step, on one CPU thread."""

import gc
import time
import timeit

import numpy as np
import psutil
import pytest
import torch

from madle.audio.blocks import BlockCutter, Resampler
from madle.audio.grid import BLOCK_SECONDS
from madle.audio.pcm import PcmDecoder
from madle.checkpoint import Checkpoint
from madle.listening.analyser import Analyser, AnalyserState
from madle.listening.listener import Listener
from madle.model.banks import Ring
from madle.speakers.marks import Marks
from madle.stream.engine import Engine
from madle.stream.engine.slots import CPU_BATCH, Slots
from tests.real import voice
from tests.speech import RATE, s16
from tests.streams import whole_pass

MODEL = Checkpoint.load()
BLOCKS = 48


@pytest.mark.parametrize("stage", ["decode", "resample", "analysis", "bookkeeping"])
def test_stage(benchmark, report, stage):
    cutter, analyse = BlockCutter(), Analyser()
    cutter.add(samples := voice("s0001")[: round(BLOCKS * BLOCK_SECONDS * RATE)])
    blocks, data, fast = cutter.take(BLOCKS), s16(samples), samples.repeat(3)
    states, decode, resample = [AnalyserState()] * BLOCKS, PcmDecoder("s16le", 1, 0), Resampler(48000)
    [analysis] = analyse([blocks], states[:1])
    listener = Listener(MODEL.front_end, Marks())
    work = {
        "decode": lambda: decode(data),
        "resample": lambda: resample(fast),
        "analysis": lambda: analyse([[block] for block in blocks], states),
        "bookkeeping": lambda: listener.hear(analysis),
    }
    benchmark(work[stage])
    report(f"Stage: {stage}", f"{1000 * benchmark.stats['median'] / (BLOCKS * BLOCK_SECONDS):.3f} ms a second of audio")


def stepper(streams, minutes):
    """One step of so many streams, each with so much speech behind it."""
    slots, features = Slots(MODEL.network, streams, MODEL.feature_shape), torch.randn(streams, *MODEL.feature_shape)
    for _ in range(streams):
        rows = np.random.randn(MODEL.network.config.bank_size, 256).astype("f4")
        slots.banks.rings[slots.acquire()] = Ring(rows, np.linalg.norm(rows, axis=1))
    slots.reserve(streams)

    @torch.inference_mode()
    def step():
        slots.state.seen[:] = 60 * minutes
        for first in range(0, streams, CPU_BATCH):
            slots.step(range(1, streams + 1)[first : first + CPU_BATCH], features[first : first + CPU_BATCH])

    return step


def median_seconds(work, repeats):
    return np.median(timeit.repeat(work, number=1, repeat=repeats))


@pytest.mark.parametrize("streams", [1, 16, 256])
def test_step(benchmark, report, streams):
    early = median_seconds(stepper(streams, 1), 10 + 300 // streams)
    benchmark(stepper(streams, 60))
    late = benchmark.stats["median"]
    report(
        f"Step of {streams}, after 1 and 60 minutes",
        f"{1000 * early:.2f} and {1000 * late:.2f} ms: {late / early:.2f} times",
        "2 times",
    )


def test_refresh_against_scoring_again(benchmark, report):
    speech, engine = np.resize(voice("s0001"), 900 * RATE), Engine(MODEL, compute="cpu")
    again = median_seconds(lambda: whole_pass(MODEL, speech), 3)
    stream, done = engine.open(RATE), 0
    stream.push(speech)
    engine.drain()

    def refresh():
        """All the work from one estimate to the next, in packets of 100 ms."""
        nonlocal done
        while True:
            began = time.perf_counter()
            stream.push(speech[done : (done := done + 1600)])
            if any(message["type"] == "estimate" for _, message in engine.drain()):
                return last_packets.append(time.perf_counter() - began)

    last_packets = []
    benchmark.pedantic(refresh, rounds=100)
    for name, once in (("last packet to estimate", np.median(last_packets)), ("all work", benchmark.stats["median"])):
        figure = f"{1000 * once:.1f} ms, against {1000 * again:.0f} ms: {again / once:.0f} times"
        report(f"Refresh at 15 minutes, {name}", figure, "200 times")


@pytest.mark.parametrize(("count", "speech_seconds", "target"), [(24, 600, "1.5 MB"), (8, 4200, "6 MB")])
def test_memory_of_a_stream(benchmark, report, count, speech_seconds, target):
    engine, speech, process = (Engine(MODEL, max_streams=2 * count, compute="cpu"), voice("s0001"), psutil.Process())

    def fill(seconds):
        streams, done = [engine.open(RATE) for _ in range(count)], 0
        spoken = 0
        while spoken < seconds:
            for stream in streams:
                stream.push(speech[done % len(speech) :][:RATE])
            spoken = max([spoken, *(message["speech_seconds"] for _, message in engine.drain())])
            done += RATE
        gc.collect()
        return process.memory_info().rss, done / RATE

    before, began = fill(60)[0], time.perf_counter()
    after, audio = benchmark.pedantic(fill, (speech_seconds,), rounds=1)
    report(
        f"Memory of a stream after {speech_seconds // 60} minutes of speech",
        f"{(after - before) / count / 1e6:.2f} MB",
        target,
    )
    report(f"Python API, {count} streams", f"{count * audio / (time.perf_counter() - began):.0f} times real time")
