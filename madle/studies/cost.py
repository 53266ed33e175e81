"""The paper's table XIV, counted: parameters, and the FLOPs of one pass."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from madle.audio.grid import MEL_BANDS
from madle.checkpoint import Checkpoint


def count_cost(model: Checkpoint, seconds: int) -> dict[str, int]:
    """FLOPs are those of matrix products and convolutions, two for each multiply-add."""
    mel = torch.zeros(1, seconds // model.front_end.segment_seconds, model.front_end.segment_frames, MEL_BANDS)
    # The counter cannot see into fused attention or oneDNN's LSTM.
    plain = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), plain, FlopCounterMode(display=False) as counter:
        model.network(mel)
    return {
        "parameters": sum(parameter.numel() for parameter in model.network.parameters()),
        "flops": counter.get_total_flops(),
        "flops_speech_seconds": seconds,
    }
