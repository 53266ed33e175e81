"""Check and time the kernels and the whole step on a GPU: pytest benches/test_gpu.py --table gpu.md

It needs only torch, triton, numpy and pytest-benchmark. Every form is replayed as a CUDA graph. With
--tiny and no GPU the same logic runs in Triton's interpreter, and its times mean nothing.
"""

import time
from functools import cache

import pytest
import torch
import torch.nn.functional as F

from madle.kernels import cosine_topk, diff_encode, reference
from madle.model.config import ModelConfig
from madle.model.network import Network
from madle.stream.engine.cuda_graphs import capture
from madle.stream.engine.slots import Slots

CUDA = torch.cuda.is_available()
DEVICE = torch.device("cuda" if CUDA else "cpu")
K = 5
KERNEL_TARGET = "2 times, or 85% of copy"
SIZES = {
    "topk_size": ([(streams, rows) for streams in (1, 64, 4096) for rows in (32, 900, 4096)], [(2, 8)]),
    "diff_size": ([(1, 2), (256, 2), (4096, 2), (1, 3600), (64, 900)], [(2, 3)]),
    "step_size": ([(1, 900), (4096, 900)], [(2, 6)]),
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
    expected = network(mel[-2:])[:, 0]
    slots = Slots(network, streams, (100, 80), DEVICE, "auto" if CUDA else "triton")
    for segment in mel.unbind(1):
        readings = slots.step(range(streams), segment.unbind())
    assert [reading.score for reading in readings[-2:]] == pytest.approx(expected.tolist(), abs=0.05)

    slots.banks.rows[:, :history] = torch.randn(history, 256, device=DEVICE)
    inputs = torch.arange(streams, device=DEVICE), mel[:, 0].contiguous().to(DEVICE)
    taken = seconds(lambda: (slots.state.seen.fill_(history), slots.step_tensors(*inputs)), benchmark)
    figure = f"{1000 * taken:.2f} ms" if CUDA else "checked in the interpreter"
    report(f"whole step, {streams} streams with {history} segments", figure, "0.5 ms" if streams == 1 else "10 ms")
