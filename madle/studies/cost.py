"""The paper's table XIV, counted: parameters, and the FLOPs of one pass."""

from collections.abc import Callable

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from madle.checkpoint import Checkpoint
from madle.model.encoders.whisper import FRAMES, Whisper


def count_cost(model: Checkpoint, seconds: int) -> dict[str, int]:
    """FLOPs are those of matrix products and convolutions, two for each multiply-add."""
    features = torch.zeros(1, seconds // model.front_end.segment_seconds, *model.feature_shape)
    # The counter cannot see into fused attention or oneDNN's LSTM.
    plain = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), plain:
        flops = _flops(lambda: model.network(features))
        if isinstance(whisper := model.extractor, Whisper):
            flops += seconds * _flops(lambda: whisper.states(torch.zeros(1, whisper.shape.num_mel_bins, FRAMES)))
    modules = (model.extractor, model.network)
    return {
        "parameters": sum(parameter.numel() for module in modules for parameter in module.parameters()),
        "flops": flops,
        "flops_speech_seconds": seconds,
    }


def _flops(work: Callable[[], object]) -> int:
    with FlopCounterMode(display=False) as counter:
        work()
    return int(counter.get_total_flops())
