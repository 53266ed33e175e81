import pytest
import torch

from madle.errors import MadleError
from madle.support import device
from madle.support.device import CPU, CUDA, choose_device


def no_compiler(*_):
    raise RuntimeError("Failed to find C compiler.\nPlease specify via CC.")


def pretend_card(monkeypatch, capability, check):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(device, "faulty_kernels", check)


@pytest.mark.parametrize(
    ("capability", "check", "cause"),
    [
        ((6, 1), lambda *_: [], "too old: its compute capability is 6.1"),
        ((9, 0), no_compiler, "Failed to find C compiler"),
        ((9, 0), lambda *_: ["diff_encode"], "diff_encode differs"),
    ],
)
def test_a_gpu_that_fails_its_check_is_passed_over_or_refused(monkeypatch, caplog, capability, check, cause):
    pretend_card(monkeypatch, capability, check)
    assert choose_device("auto") == CPU
    assert cause in caplog.text
    with pytest.raises(MadleError, match=cause):
        choose_device("cuda")


def test_a_sound_gpu_is_used_unless_the_cpu_is_asked_for(monkeypatch, caplog):
    pretend_card(monkeypatch, (9, 0), lambda *_: [])
    assert [choose_device(compute) for compute in ("auto", "cuda", "cpu")] == [CUDA, CUDA, CPU]
    assert not caplog.text


def test_without_a_gpu_only_cuda_complains(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto") == CPU
    assert not caplog.text
    with pytest.raises(MadleError, match="no CUDA device"):
        choose_device("cuda")
