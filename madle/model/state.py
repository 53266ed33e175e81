"""What live streams carry from one step of the model to the next, besides their banks."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from madle.model.config import WIDTH, ModelConfig
from madle.model.memory import DYNAMIC_WIDTH, EARLIER
from madle.model.transformer import HEADS


class Change(NamedTuple):
    """What T more segments do to a batch of streams."""

    numbers: Tensor  # of the segments in their streams, from 0: [B, T]
    embeddings: Tensor  # [B, T, 256]
    queries: Tensor  # [B, T, 256]
    dynamics: Tensor  # [B, T, 432]
    keys: Tensor  # [B, T, heads, 108]
    values: Tensor
    hidden: Tensor  # after the last, like `token_sum`
    token_sum: Tensor


@dataclass
class State:
    """The first axis of every tensor is the slot. A stream starts with zeros."""

    seen: Tensor  # segments so far
    hidden: Tensor  # of the GRU, [layers, 256]
    embedding: Tensor  # the last segment's
    keys: Tensor  # of the dynamic memory's last tokens, in a ring: [heads, 31, 108]
    values: Tensor
    token_sum: Tensor  # of all its tokens so far

    @classmethod
    def zeros(cls, config: ModelConfig, slots: int, device: torch.device) -> Self:
        window = (slots, HEADS, EARLIER, DYNAMIC_WIDTH // HEADS)
        return cls(
            seen=torch.zeros(slots, dtype=torch.int64, device=device),
            hidden=torch.zeros(slots, config.layers, WIDTH, device=device),
            embedding=torch.zeros(slots, WIDTH, device=device),
            keys=torch.zeros(window, device=device),
            values=torch.zeros(window, device=device),
            token_sum=torch.zeros(slots, DYNAMIC_WIDTH, device=device),
        )

    def tensors(self) -> list[Tensor]:
        return list(vars(self).values())

    def of(self, slots: Tensor) -> "State":
        """A copy of these slots."""
        return State(*(tensor.index_select(0, slots) for tensor in self.tensors()))

    def with_slots(self, slots: int) -> "State":
        return State(*(with_slots(tensor, slots) for tensor in self.tensors()))

    def apply(self, slots: Tensor, change: Change) -> None:
        seen = change.numbers  # before each segment
        # A first segment has no difference. Its false token lands in the place that is read last, and is
        # overwritten before then.
        oldest = (seen - 1) % EARLIER
        self.keys[slots[:, None], :, oldest] = change.keys
        self.values[slots[:, None], :, oldest] = change.values
        self.hidden.index_copy_(0, slots, change.hidden)
        self.embedding.index_copy_(0, slots, change.embeddings[:, -1])
        self.token_sum.index_copy_(0, slots, change.token_sum)
        self.seen.index_copy_(0, slots, seen[:, -1] + 1)

    def wipe(self, slot: int) -> None:
        for tensor in self.tensors():
            tensor[slot] = 0


def with_slots(tensor: Tensor, slots: int) -> Tensor:
    """A copy with empty slots added, up to so many."""
    larger = tensor.new_zeros(max(slots, len(tensor)), *tensor.shape[1:])
    larger[: len(tensor)].copy_(tensor)
    return larger
