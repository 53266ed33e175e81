"""The GPU's path from samples to scores, on fake CUDA tensors."""

from dataclasses import replace

import pytest
import torch

from madle.checkpoint import Checkpoint
from madle.model.encoders.whisper import Whisper, WhisperShape
from madle.model.network import Network
from madle.stream.engine import Engine
from madle.stream.engine.slots import Slots
from madle.support.device import CUDA
from madle.support.graphs import Replayed
from tests.fake_gpu import FakeGpu, GpuFault, kernel
from tests.speech import RATE
from tests.streams import assert_same, whole_pass

pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available(), reason="the other tests of the engine use the real GPU"),
    pytest.mark.filterwarnings("ignore:PyTorch was compiled without cuDNN"),
]


@pytest.fixture
def gpu(monkeypatch):
    pytest.importorskip("triton")
    from madle.kernels import diff_triton, topk_triton

    fake = FakeGpu()
    monkeypatch.setattr("madle.support.graphs.capture", fake.capture)
    monkeypatch.setattr("madle.stream.engine.engine.choose_device", lambda compute: CUDA)
    monkeypatch.setattr("madle.stream.engine.engine.explained", fail)
    monkeypatch.setattr(diff_triton, "diff_encode", kernel(diff_triton.diff_encode))
    monkeypatch.setattr(topk_triton, "cosine_topk", kernel(topk_triton.cosine_topk))
    return fake


def fail(cause):
    raise cause


def small_model(bundled, encoder):
    """Random weights, with few layers and a short bank, since Triton's interpreter is slow."""
    torch.manual_seed(0)
    config = replace(bundled.network.config, encoder=encoder, layers=2, bank_size=8)
    extractor = bundled.extractor
    if config.is_pretrained:
        extractor = Whisper(encoder, WhisperShape(80, 16, 4, 2, 32), bits=8).requires_grad_(False)
        extractor.positions.normal_()
    return Checkpoint(Network(config, extractor.width).eval().requires_grad_(False), extractor=extractor)


@pytest.mark.parametrize("encoder", ["netvlad", "whisper"])
def test_the_whole_path_runs_in_graphs_and_equals_the_cpu(gpu, bundled, demo, encoder):
    """The second stream comes late, so that the slots move under the first."""
    model, recordings = small_model(bundled, encoder), [demo[: 15 * RATE], demo[20 * RATE : 36 * RATE]]
    with gpu:
        engine = Engine(model, max_streams=2)
        streams = [engine.open(RATE) for _ in recordings]
        streams[0].push(recordings[0][: 4 * RATE])
        results = engine.drain()
        streams[0].push(recordings[0][4 * RATE :])
        streams[1].push(recordings[1])
        for stream in streams:
            stream.end()
        results += engine.drain()
        assert engine.slots.state.seen.is_cuda
    assert gpu.graphs >= 5
    for stream, samples in zip(streams, recordings, strict=True):
        messages = [message for own, message in results if own is stream]
        assert messages[-1]["phq8"] is not None
        assert_same(messages, whole_pass(model, samples, history=True))


@pytest.mark.parametrize(
    ("mistake", "found"),
    [
        (lambda x: x + torch.arange(4), "a CPU tensor"),
        (lambda x: x + torch.ones(4).to(x.device), "a CPU tensor"),
        (lambda x: x * torch.tensor([2.0], device=x.device), "a CPU tensor"),
        (lambda x: x[:, [0, 2]], "a CPU tensor"),
        (lambda x: x * x.max().item(), "a synchronisation"),
        (lambda x: x if x.any() else -x, "a synchronisation"),
        (lambda x: x * float(x.sum()), "a synchronisation"),
        (lambda x: x[x > 0], "a data-dependent shape"),
        (lambda x: x.nonzero(), "a data-dependent shape"),
    ],
)
def test_the_fake_gpu_catches_what_a_graph_cannot_hold(gpu, mistake, found):
    with gpu, pytest.raises(GpuFault, match=found):
        Replayed(lambda x: [mistake(x)], CUDA)(torch.ones(3, 4))


def test_a_batch_beyond_the_largest_graph_is_split(gpu, monkeypatch):
    monkeypatch.setattr("madle.support.graphs.GPU_BATCH", 4)
    x = torch.randn(11, 3)
    with gpu:
        [doubled] = Replayed(lambda x: [2 * x], CUDA)(x)
        assert doubled.cpu().equal(2 * x)
    assert gpu.graphs == 1


def test_memory_is_taken_only_for_the_streams_that_have_spoken(bundled):
    network = small_model(bundled, "netvlad").network
    slots = Slots(network, 6400, (100, 80), backend="triton")
    acquired = [slots.acquire() for _ in range(100)]
    assert len(slots.banks.rows) == len(slots.state.seen) == 2
    slots.step(acquired[9:10], [torch.zeros(100, 80)])
    assert len(slots.banks.rows) == len(slots.state.seen) == 16
