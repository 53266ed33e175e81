"""The two fused operations. Each has a PyTorch form and a Triton kernel behind one call."""

from importlib.util import find_spec
from typing import Literal

import torch
from torch import Tensor

from . import reference

__all__ = ["Backend", "cosine_topk", "diff_encode"]

Backend = Literal["auto", "triton", "torch"]


def cosine_topk(
    query: Tensor,
    bank: Tensor,
    lengths: Tensor,
    k: int,
    backend: Backend = "auto",
    *,
    slots: Tensor | None = None,
    unit_rows: bool = False,
) -> tuple[Tensor, Tensor]:
    """Equations 5 and 6: the `k` rows of each bank that are most like its query.

    [B, D], [B, N, D], [B] -> similarity [B, k] (descending) and index [B, k].

    Rows from `lengths[b]` on are ignored, ties go to the lower index, and a zero vector has
    similarity 0. Places beyond `lengths[b]` hold -inf and -1. With `slots` [B], query `b` reads
    `bank[slots[b]]` in place. `unit_rows` promises rows of length 1 or 0, and saves measuring them.
    """
    if query.ndim != 2 or bank.ndim != 3 or bank.shape[2] != query.shape[1]:
        raise ValueError(f"expected query [B, D] and bank [B, N, D], got {query.shape} and {bank.shape}")
    batch = query.shape[:1]
    if lengths.shape != batch or (bank.shape[:1] if slots is None else slots.shape) != batch:
        raise ValueError(f"{batch[0]} queries need as many lengths, and as many banks or slots")
    if k < 1:
        raise ValueError(f"k must be at least 1, got {k}")
    if _wants_triton(backend, query, bank) and query.numel() and bank.numel():
        from . import topk_triton

        return topk_triton.cosine_topk(query, bank, lengths, k, slots, unit_rows)
    return reference.cosine_topk(query, bank, lengths, k, slots, unit_rows)


def diff_encode(x: Tensor, weight: Tensor, bias: Tensor, backend: Backend = "auto") -> Tensor:
    """Equations 7 to 9: each `x[t] - x[t-1]` through Conv1d (padding 1), ReLU and MaxPool 7.

    [B, T, D], [C, 1, 3], [C] -> [B, T - 1, C * (D // 7)], channel-major.
    """
    if x.ndim != 3 or bias.ndim != 1 or weight.shape != (bias.shape[0], 1, 3):
        raise ValueError(
            f"expected x [B, T, D], weight [C, 1, 3] and bias [C], got {x.shape}, {weight.shape}, {bias.shape}"
        )
    batch, steps, width = x.shape
    if batch == 0 or steps < 2 or width < reference.POOL:
        return x.new_empty(batch, max(steps - 1, 0), bias.shape[0] * (width // reference.POOL))
    if _wants_triton(backend, x, weight, bias):
        from . import diff_triton

        return diff_triton.diff_encode(x, weight, bias)
    return reference.diff_encode(x, weight, bias)


def _wants_triton(backend: Backend, *inputs: Tensor) -> bool:
    if backend not in ("auto", "triton", "torch"):
        raise ValueError(f"backend must be auto, triton or torch, got {backend!r}")
    if backend == "torch" or (backend == "auto" and not inputs[0].is_cuda):
        return False
    trains = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    if backend == "auto":
        return not trains and inputs[0].dtype != torch.float64 and find_spec("triton") is not None
    if trains:
        raise ValueError("the Triton kernels have no gradient; use torch.no_grad() or backend='torch'")
    import triton

    if not inputs[0].is_cuda and not triton.knobs.runtime.interpret:
        raise ValueError("backend='triton' needs CUDA tensors, or TRITON_INTERPRET=1 for a slow check")
    return True
