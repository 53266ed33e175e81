"""Check and time the kernels, the step and the whole path on a GPU: pytest benches/test_gpu.py --table gpu.md

It needs only torch, triton, numpy and pytest-benchmark, so all weights are random. Every form is replayed as a CUDA
graph. With --tiny and no GPU the same logic runs in Triton's interpreter, and its times mean nothing.
"""

import time
from copy import deepcopy
from functools import cache

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from madle.audio.grid import BLOCK, BLOCK_SECONDS, CONTEXT, SAMPLE_RATE
from madle.checkpoint import Checkpoint
from madle.kernels import cosine_topk, diff_encode, reference
from madle.listening.analyser import Analyser
from madle.listening.describer import Describer
from madle.listening.detector import Detector
from madle.listening.listener import Listener
from madle.listening.pipeline import listen
from madle.model.config import ModelConfig
from madle.model.encoders.timing import TIMING_WIDTH
from madle.model.encoders.whisper import Whisper, WhisperShape
from madle.model.network import Network
from madle.speakers.marks import Marks
from madle.speakers.voiceprint import VoiceEncoder
from madle.stream.engine import Engine
from madle.stream.engine.slots import Slots
from madle.support.graphs import GPU_BATCH, capture

CUDA = torch.cuda.is_available()
DEVICE = torch.device("cuda" if CUDA else "cpu")
K = 5
KERNEL_TARGET = "2 times, or 85% of copy"
SIZES = {
    "topk_size": ([(streams, rows) for streams in (1, 64, 4096) for rows in (32, 900, 4096)], [(2, 8)]),
    "diff_size": ([(1, 2), (256, 2), (4096, 2), (1, 3600), (64, 900)], [(2, 3)]),
    "step_size": ([(1, 900), (4096, 900)], [(2, 6)]),
    "path_streams": ([2000], [2]),
}


def pytest_generate_tests(metafunc):
    tiny = metafunc.config.getoption("--tiny")
    for name, (real, small) in SIZES.items():
        if name in metafunc.fixturenames:
            marks = pytest.mark.skipif(not (CUDA or tiny), reason="needs a GPU, or --tiny")
            metafunc.parametrize(
                name, [pytest.param(size, marks=marks, id=str(size)) for size in (small if tiny else real)]
            )


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    with torch.inference_mode():
        yield
    torch.compiler.reset()


def seconds(call, benchmark=None):
    """The time of one call. A graph holds many short calls, so that launching it does not hide them."""

    def finish(work):
        began = time.perf_counter()
        work()
        if CUDA:
            torch.cuda.synchronize()
        return time.perf_counter() - began

    finish(call)
    repeats = max(1, min(50, int(0.005 / finish(call)))) if CUDA else 1

    def many():
        for _ in range(repeats):
            results = call()
        return results

    replay, rounds = capture(many), 20 if CUDA else 1
    if benchmark:
        benchmark.extra_info["calls_a_round"] = repeats
        benchmark.pedantic(finish, (replay,), rounds=rounds)
    return sorted(finish(replay) for _ in range(rounds))[rounds // 2] / repeats


@cache
def copy_bandwidth():
    source = torch.zeros(2**28 if CUDA else 2**10, device=DEVICE)
    target = torch.empty_like(source)
    return 2 * source.nbytes / seconds(lambda: target.copy_(source))


def compiled(function):
    return torch.compile(function, dynamic=False, backend="inductor" if CUDA else "eager")


def compare(report, name, ours, rivals, moved_bytes):
    times = {rival: seconds(call) for rival, call in rivals.items()}
    best = min(times, key=times.get)
    share = moved_bytes / ours / copy_bandwidth()
    figure = f"{1e6 * ours:.1f} us, {times[best] / ours:.2f} times {best}, {share:.0%} of copy"
    report(name, figure if CUDA else "checked in the interpreter", KERNEL_TARGET)


def eager_topk(query, bank, lengths, normalise=True):
    rows = F.normalize(bank, dim=2) if normalise else bank
    similarity = torch.bmm(rows, F.normalize(query, dim=1)[..., None])[..., 0]
    unused = torch.arange(bank.shape[1], device=bank.device) >= lengths[:, None]
    return similarity.masked_fill(unused, -torch.inf).topk(K)


def test_cosine_topk(benchmark, report, topk_size):
    streams, rows = topk_size
    query, bank = torch.randn(streams, 256, device=DEVICE), torch.randn(streams, rows, 256, device=DEVICE)
    bank /= bank.norm(dim=2, keepdim=True)
    lengths = torch.full((streams,), rows, device=DEVICE)
    similarity, index = cosine_topk(query, bank, lengths, K, "triton")
    expected = eager_topk(query[-8:].double(), bank[-8:].double(), lengths[-8:])  # the last banks lie past 2**31
    torch.testing.assert_close(similarity[-8:].double(), expected[0], atol=1e-5, rtol=0)
    assert (index[-8:] == expected[1]).float().mean() > 0.9

    fused = compiled(eager_topk)
    rivals = {
        "eager": lambda: eager_topk(query, bank, lengths),
        "pre-normalised bmm": lambda: eager_topk(query, bank, lengths, normalise=False),
        "torch.compile": lambda: fused(query, bank, lengths, normalise=False),
    }
    ours = seconds(lambda: cosine_topk(query, bank, lengths, K, "triton"), benchmark)
    compare(report, f"cosine_topk, {streams} streams of {rows} rows", ours, rivals, bank.nbytes)


def test_diff_encode(benchmark, report, diff_size):
    inputs = [torch.randn(shape, device=DEVICE) for shape in ((*diff_size, 256), (12, 1, 3), (12,))]
    z = diff_encode(*inputs, "triton")
    expected = reference.diff_encode(inputs[0][-2:].double(), inputs[1].double(), inputs[2].double())
    torch.testing.assert_close(z[-2:].double(), expected, atol=1e-4, rtol=0)

    fused = compiled(reference.diff_encode)
    rivals = {"eager": lambda: reference.diff_encode(*inputs), "torch.compile": lambda: fused(*inputs)}
    ours = seconds(lambda: diff_encode(*inputs, "triton"), benchmark)
    compare(
        report, "diff_encode, {} streams of {} segments".format(*diff_size), ours, rivals, inputs[0].nbytes + z.nbytes
    )


def test_whole_step(benchmark, report, step_size):
    streams, history = step_size
    network = Network.untrained(ModelConfig(bank_size=4096 if CUDA else 8)).eval()
    mel = torch.randn(streams, 6, 100, 80)
    expected = network(mel[-2:])[:, 0, 0]
    slots = Slots(network, streams, (100, 80), DEVICE, "auto" if CUDA else "triton")
    for segment in mel.unbind(1):
        readings = slots.step(range(1, streams + 1), segment.unbind())
    assert [reading.scores[0] for reading in readings[-2:]] == pytest.approx(expected.tolist(), abs=0.05)

    slots.banks.rows[:, :history] = torch.randn(history, 256, device=DEVICE)
    inputs = torch.arange(1, streams + 1, device=DEVICE), mel[:, :1].contiguous().to(DEVICE)
    taken = seconds(lambda: (slots.state.seen.fill_(history), slots.step_tensors(*inputs)), benchmark)
    figure = f"{1000 * taken:.2f} ms" if CUDA else "checked in the interpreter"
    report(f"whole step, {streams} streams with {history} segments", figure, "0.5 ms" if streams == 1 else "10 ms")


def random_front_end():
    """A detector of Silero's shape, biased to hear speech everywhere, which costs most. And a voice encoder."""
    shapes = {"conv1": (128, 129, 3), "conv2": (64, 128, 3), "conv3": (64, 64, 3), "conv4": (128, 64, 3)}
    weights = {f"lstm_cell.{name}": value for name, value in torch.nn.LSTMCell(128, 128).state_dict().items()}
    for name, shape in (shapes | {"final_conv": (1, 128, 1)}).items():
        weights |= {f"{name}.weight": torch.randn(shape) / 20, f"{name}.bias": torch.zeros(shape[0])}
    weights["final_conv.bias"] += 10
    return Detector(weights), VoiceEncoder().eval()


def random_pretrained_model():
    shape = WhisperShape(80, 384, 4, 6, 1536) if CUDA else WhisperShape(80, 16, 4, 2, 32)
    whisper = Whisper("random", shape, bits=8)
    whisper.positions.data.normal_()
    network = Network.untrained(ModelConfig(encoder="random", bank_size=4096 if CUDA else 8), 1, whisper.width)
    network.label_centre += 12
    return Checkpoint(network.eval().requires_grad_(False), extractor=whisper.eval().requires_grad_(False))


def test_device_time_of_the_whole_path(report, path_streams):
    """The device's own work for a second of speech. Several workers may share a card, so this bounds them all."""
    rows, (detector, encoder), model = min(path_streams, GPU_BATCH), random_front_end(), random_pretrained_model()
    slots = Slots(model.network, rows, model.feature_shape, DEVICE, "auto" if CUDA else "triton")
    slots.reserve(rows)
    numbers = torch.arange(1, rows + 1, device=DEVICE)
    features = torch.rand(rows, 1, *model.feature_shape, device=DEVICE)

    def taken(module, *shapes):
        placed, inputs = deepcopy(module).to(DEVICE), [torch.rand(rows, *shape, device=DEVICE) for shape in shapes]
        return seconds(lambda: placed(*inputs))

    stages = {
        "speech detection": taken(detector, (1, CONTEXT + BLOCK), (), (2, 128)) / BLOCK_SECONDS,
        "Mel and pitch": taken(Describer(), (CONTEXT + BLOCK,), (CONTEXT + BLOCK,)) / BLOCK_SECONDS,
        "voice prints": taken(encoder, (32, 80), (8,)) / BLOCK_SECONDS,
        "Whisper-tiny": taken(model.extractor, (1, 4 * BLOCK), (1, TIMING_WIDTH)),
        "step": seconds(lambda: (slots.state.seen.fill_(900), slots.step_tensors(numbers, features))),
    }
    for name, own in (stages | {"all stages": sum(stages.values())}).items():
        figure = f"{own / rows * path_streams:.1%} of the card" if CUDA else "ran on the CPU"
        report(f"{path_streams} pretrained streams, {name}", figure, "100%" if name == "all stages" else "")


def test_engine_from_samples_to_scores(benchmark, report, path_streams):
    """One engine, with the copies to and from the card, and each stream's bookkeeping on the host."""
    (detector, encoder), model = random_front_end(), random_pretrained_model()
    analyser = Analyser(encoder, DEVICE, detector)
    engine = Engine(model, max_streams=path_streams, compute=DEVICE.type, analyser=analyser)
    streams, scores = [engine.open(SAMPLE_RATE) for _ in range(path_streams)], {}
    blocks = np.random.default_rng(0).normal(0, 0.1, (50, BLOCK)).astype(np.float32)
    for stream in streams:
        stream.speaker("participant")

    def speak(part):
        for block in part:
            for stream in streams:
                stream.push(block)
            for stream, message in engine.drain():
                assert message["type"] != "error", message
                scores[stream] = message.get("phq8", scores.get(stream))

    speak(blocks[:25])  # graphs are captured, and the slots grow
    began = time.perf_counter()
    benchmark.pedantic(speak, (blocks[25:],), rounds=1)
    real_time = 25 * BLOCK_SECONDS / (time.perf_counter() - began)

    updates = listen([blocks.ravel()], Listener(model.front_end, Marks([(0, "participant")])), analyser)
    features = model.extractor(*model.extractor.inputs([update.segment for update in updates if update.segment]))
    expected = model.network(features[None]).item()
    assert [scores[stream] for stream in streams] == pytest.approx([expected] * path_streams, abs=0.05)
    figure = f"room for {path_streams * real_time:.0f} live streams" if CUDA else "ran on the CPU"
    report(f"{path_streams} pretrained streams, one engine", figure, "2,000, over the workers that share the card")
