"""Difference, convolution, ReLU and pooling in one pass. Only the pooled values are written.

A lane owns one pooling window of one difference: it reads the nine columns under the window once,
and makes every channel's output from them. Lanes run on across rows, so none idles at a row's end.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .reference import POOL

LANES = 256
WARPS = 4


@triton.jit
def _difference(earlier_ptrs: tl.tensor, inside: tl.tensor, D: tl.constexpr) -> tl.tensor:
    later = tl.load(earlier_ptrs + D, inside, 0.0).to(tl.float32)
    return later - tl.load(earlier_ptrs, inside, 0.0).to(tl.float32)


@triton.jit
def diff_kernel(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    z_ptr: tl.tensor,
    n_windows: tl.tensor,
    n_differences: tl.tensor,
    D: tl.constexpr,
    CHANNELS: tl.constexpr,
    LANES: tl.constexpr,
    HUGE: tl.constexpr,
) -> None:
    WINDOWS: tl.constexpr = D // 7
    program = tl.program_id(0).to(tl.int64) if HUGE else tl.program_id(0)  # int64 division is slow
    lanes = program * LANES + tl.arange(0, LANES)
    live = lanes < n_windows
    row, window = lanes // WINDOWS, lanes % WINDOWS
    # Each stream has one more row in x than in z.
    ptrs = x_ptr + (row + row // n_differences).to(tl.int64) * D + window * 7
    d0 = _difference(ptrs - 1, live & (window > 0), D)
    d1 = _difference(ptrs, live, D)
    d2 = _difference(ptrs + 1, live, D)
    d3 = _difference(ptrs + 2, live, D)
    d4 = _difference(ptrs + 3, live, D)
    d5 = _difference(ptrs + 4, live, D)
    d6 = _difference(ptrs + 5, live, D)
    d7 = _difference(ptrs + 6, live, D)
    d8 = _difference(ptrs + 7, live & (window * 7 + 7 < D), D)

    z_ptrs = z_ptr + row.to(tl.int64) * (CHANNELS * WINDOWS) + window
    for channel in tl.static_range(CHANNELS):
        a = tl.load(weight_ptr + 3 * channel).to(tl.float32)
        b = tl.load(weight_ptr + 3 * channel + 1).to(tl.float32)
        c = tl.load(weight_ptr + 3 * channel + 2).to(tl.float32)
        best = tl.maximum(a * d0 + b * d1 + c * d2, a * d1 + b * d2 + c * d3)
        best = tl.maximum(best, a * d2 + b * d3 + c * d4)
        best = tl.maximum(best, a * d3 + b * d4 + c * d5)
        best = tl.maximum(best, a * d4 + b * d5 + c * d6)
        best = tl.maximum(best, a * d5 + b * d6 + c * d7)
        best = tl.maximum(best, a * d6 + b * d7 + c * d8)
        best += tl.load(bias_ptr + channel).to(tl.float32)
        tl.store(z_ptrs + channel * WINDOWS, tl.maximum(best, 0.0), live)


def diff_encode(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    batch, steps, width = x.shape
    channels = bias.shape[0]
    z = x.new_empty(batch, steps - 1, channels * (width // POOL))
    n_windows = z.numel() // channels
    with torch.cuda.device_of(x):
        diff_kernel[(triton.cdiv(n_windows, LANES),)](
            x.contiguous(),
            weight.contiguous(),
            bias.contiguous(),
            z,
            n_windows,
            steps - 1,
            D=width,
            CHANNELS=channels,
            LANES=LANES,
            HUGE=n_windows >= 2**30,
            num_warps=WARPS,
            enable_fp_fusion=True,
        )
    return z
