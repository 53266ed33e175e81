"""A linear layer that rounds as `support/eight_bit.py` does in an exported graph, for devices that run the module."""

import torch.nn.functional as F
from torch import Tensor, nn

STEPS = 127  # on each side of zero
TINY = 1e-30


class RoundedLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        pair_sums = self.weight.unflatten(1, (-1, 2)).sum(2)
        weight_peak = self.weight.abs().amax(1).maximum(pair_sums.abs().amax(1)).clamp(min=TINY)
        weight_step, step = weight_peak / STEPS, (x.abs().amax(-1, keepdim=True) + TINY) / STEPS
        # Both factors are small whole numbers, which even TF32 holds exactly.
        product = F.linear((x / step).round(), (self.weight / weight_step[:, None]).round()) * weight_step * step
        return product if self.bias is None else product + self.bias
