"""Check the kernels against their references on the device that is about to use them."""

import torch

from . import Backend, cosine_topk, diff_encode


def faulty_kernels(device: torch.device, backend: Backend = "triton") -> list[str]:
    """The names of the kernels that differ from float64 on a small ragged input."""
    generator = torch.Generator().manual_seed(0)
    query, bank, weight, bias = (
        torch.randn(shape, generator=generator) for shape in [(3, 256), (3, 160, 256), (12, 1, 3), (12,)]
    )
    lengths, x = torch.tensor([160, 3, 41]), bank[:, :3]
    faulty = []

    found = cosine_topk(query.to(device), bank.to(device), lengths.to(device), 5, backend)
    similarity, index = cosine_topk(query.double(), bank.double(), lengths, 5, "torch")
    if not (found[1].cpu().equal(index) and found[0].cpu().double().allclose(similarity, atol=1e-5)):
        faulty.append("cosine_topk")

    z = diff_encode(x.to(device), weight.to(device), bias.to(device), backend)
    if not z.cpu().double().allclose(diff_encode(x.double(), weight.double(), bias.double()), atol=1e-4):
        faulty.append("diff_encode")
    return faulty
