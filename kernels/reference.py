"""The PyTorch forms. They serve the CPU and training, and define what the kernels must return."""

import torch
import torch.nn.functional as F
from torch import Tensor

POOL = 7


def cosine_topk(
    query: Tensor, bank: Tensor, lengths: Tensor, k: int, slots: Tensor | None, unit_rows: bool
) -> tuple[Tensor, Tensor]:
    dtype = torch.promote_types(query.dtype, torch.float32)
    query = _unit(query.to(dtype))
    lengths = lengths.clamp(0, bank.shape[1])
    if slots is not None and unit_rows and not bank.is_cuda and bank.dtype == dtype:
        similarity = _similarity_in_place(query, bank, lengths, slots, k)
    else:
        rows = (bank if slots is None else bank[slots]).to(dtype)
        # Unlike a matrix product, vecdot rounds equal rows equally, so ties stay ties.
        similarity = torch.linalg.vecdot(rows if unit_rows else _unit(rows), query[:, None])
        unused = torch.arange(bank.shape[1], device=bank.device) >= lengths[:, None]
        similarity = F.pad(similarity.masked_fill(unused, -torch.inf), (0, k + 1), value=-torch.inf)
    return top_k(similarity, k)


def top_k(similarity: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Equation 6 for rows of more than `k` similarities, in which -inf marks an empty place."""
    # topk promises no order for ties and a stable sort is slow, so sort only when there is one.
    best, index = similarity.topk(k + 1)
    if similarity.is_cuda or ((best[:, 1:] == best[:, :-1]) & (best[:, 1:] > -torch.inf)).any():
        best, index = similarity.sort(descending=True, stable=True)
    best, index = best[:, :k], index[:, :k]
    return best, index.masked_fill(best == -torch.inf, -1)


def _unit(vectors: Tensor) -> Tensor:
    return F.normalize(vectors, dim=-1, eps=1e-30)


def _similarity_in_place(query: Tensor, bank: Tensor, lengths: Tensor, slots: Tensor, k: int) -> Tensor:
    """Read only the filled rows of each slot, and copy none. NumPy's calls cost less than torch's."""
    counts = lengths.tolist()
    similarity = torch.full((len(counts), max([k + 1, *counts])), -torch.inf, dtype=query.dtype)
    rows, queries, out = bank.numpy(force=True), query.numpy(force=True), similarity.numpy()
    for b, (slot, count) in enumerate(zip(slots.tolist(), counts, strict=True)):
        rows[slot, :count].dot(queries[b], out=out[b, :count])
    return similarity


def diff_encode(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    differences = (x[:, 1:] - x[:, :-1]).reshape(-1, 1, x.shape[2])
    # ReLU commutes with the maximum, and has a seventh of the work after it.
    pooled = F.max_pool1d(F.conv1d(differences, weight, bias, padding=1), POOL).relu()
    return pooled.reshape(x.shape[0], x.shape[1] - 1, -1)
