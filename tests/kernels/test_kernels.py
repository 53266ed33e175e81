"""Both backends against float64 written the slow, plain way. Triton runs on a GPU, or else in its interpreter."""

import pytest
import torch
import torch.nn.functional as F

from madle.kernels import cosine_topk, diff_encode
from madle.kernels.selfcheck import faulty_kernels

pytest.importorskip("triton")
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
backends = pytest.mark.parametrize("backend", ["torch", "triton"])


@pytest.fixture(autouse=True)
def seeded_with_poisoned_allocations():
    torch.manual_seed(0)
    if DEVICE.type == "cpu":
        torch.use_deterministic_algorithms(True)  # fills torch.empty with NaN
    yield
    torch.use_deterministic_algorithms(False)


def plain_topk(query, bank, lengths, k):
    similarity, index = [], []
    for q, rows, length in zip(query.double(), bank.double(), lengths.tolist(), strict=True):
        cosines = [float(q @ row / (q.norm() * row.norm())) if q.any() and row.any() else 0.0 for row in rows[:length]]
        best = sorted(range(len(cosines)), key=lambda row: -cosines[row])[:k]
        index.append(best + [-1] * (k - len(best)))
        similarity.append([cosines[row] for row in best] + [-torch.inf] * (k - len(best)))
    return torch.tensor(similarity), torch.tensor(index)


def check_topk(backend, query, bank, lengths, k, slots=None, unit_rows=False, tolerance=1e-5):
    inputs = (tensor.to(DEVICE) for tensor in (query, bank, lengths))
    similarity, index = cosine_topk(
        *inputs, k, backend, slots=None if slots is None else slots.to(DEVICE), unit_rows=unit_rows
    )
    expected = plain_topk(query, bank if slots is None else bank[slots], lengths, k)
    assert index.tolist() == expected[1].tolist()
    torch.testing.assert_close(similarity.cpu(), expected[0], atol=tolerance, rtol=0)


@backends
@pytest.mark.parametrize(
    ("rows", "width", "k"), [(1, 2, 1), (3, 7, 5), (33, 256, 5), (129, 100, 9), (300, 300, 5), (700, 16, 40)]
)
def test_topk_on_ragged_banks_whose_unused_rows_hold_anything(backend, rows, width, k):
    query, bank, lengths = (torch.randn(4, width), torch.randn(4, rows, width), torch.tensor([rows, 0, rows // 2, 1]))
    for own, length, junk in zip(bank, lengths, [0, torch.nan, torch.inf, 1e30], strict=True):
        own[length:] = junk
    check_topk(backend, query, bank, lengths, k)


@backends
def test_ties_go_to_the_lower_index_and_zero_vectors_score_zero(backend):
    query, bank = torch.randn(3, 50), torch.randn(3, 200, 50)
    bank[0, [199, 7, 64, 131]] = query[0]
    query[1] = 0
    bank[2] = -query[2]
    bank[2, [150, 3]] = 0
    check_topk(backend, query, bank, torch.tensor([200, 200, 200]), 5)


@backends
def test_topk_reads_unit_rows_in_place_through_slots(backend):
    bank = F.normalize(torch.randn(5, 192, 64), dim=-1)[:, :150]
    check_topk(backend, torch.randn(3, 64), bank, torch.tensor([150, 2, 77]), 5, torch.tensor([4, 0, 2]), True)


@backends
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_topk_on_half_precision_and_strided_input(backend, dtype):
    query, bank = torch.randn(48, 2).to(dtype).T, torch.randn(2, 48, 40).to(dtype).mT
    check_topk(backend, query, bank, torch.tensor([40, 99], dtype=torch.int32), 3)


@backends
def test_topk_of_an_empty_bank(backend):
    check_topk(backend, torch.randn(2, 8), torch.randn(2, 0, 8), torch.tensor([0, 0]), 2)


@backends
@pytest.mark.parametrize(
    "shape", [(1, 2, 256), (3, 11, 256), (2, 5, 7), (2, 4, 100), (2, 3, 14), (2, 1, 256), (2, 3, 6)]
)
def test_diff_encode(backend, shape):
    x, weight, bias = torch.randn(shape), torch.randn(12, 1, 3), torch.randn(12)
    windows = shape[2] // 7
    taps = F.pad(x.double().diff(dim=1), (1, 1)).unfold(2, 3, 1)
    maps = (torch.einsum("btdk,ck->btcd", taps, weight[:, 0].double()) + bias[:, None]).relu()
    expected = maps[..., : 7 * windows].unflatten(3, (windows, 7)).amax(4).flatten(2)
    found = diff_encode(x.to(DEVICE), weight.to(DEVICE), bias.to(DEVICE), backend)
    torch.testing.assert_close(found.cpu().double(), expected, atol=1e-5 if DEVICE.type == "cpu" else 1e-2, rtol=0)


def test_bad_calls_name_their_cause():
    query, bank, lengths = torch.randn(2, 8), torch.randn(2, 4, 8), torch.tensor([4, 4])
    with pytest.raises(ValueError, match="backend must be"):
        cosine_topk(query, bank, lengths, 2, "cuda")
    with pytest.raises(ValueError, match="bank"):
        cosine_topk(query, bank[..., :7], lengths, 2)
    with pytest.raises(ValueError, match="lengths"):
        cosine_topk(query, bank, lengths[:1], 2)
    with pytest.raises(ValueError, match="no gradient"):
        diff_encode(bank, torch.randn(12, 1, 3, requires_grad=True), torch.randn(12), "triton")


def test_the_start_up_check_finds_a_wrong_kernel(monkeypatch):
    from madle.kernels import diff_triton

    assert faulty_kernels(DEVICE) == []
    right = diff_triton.diff_encode
    monkeypatch.setattr(diff_triton, "diff_encode", lambda *inputs: right(*inputs) * 1.01)
    assert faulty_kernels(DEVICE) == ["diff_encode"]
