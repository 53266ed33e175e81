"""The two memories: segments retrieved by similarity, and the dynamics between segments."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from madle.kernels import Backend, cosine_topk, diff_encode
from madle.kernels.reference import POOL
from madle.model.config import WIDTH, WINDOW, ModelConfig
from madle.model.transformer import HEADS, Block

CHANNELS = 12
DYNAMIC_WIDTH = CHANNELS * (WIDTH // POOL)
EARLIER = WINDOW - 1  # tokens that the newest attends to, besides itself


class Retrieval(NamedTuple):
    segments: Tensor  # [B, K]
    similarity: Tensor


def retrieve(config: ModelConfig, directions: Tensor, query: Tensor) -> Retrieval:
    """Equations 5 and 6 over the rolling bank: the last `bank_size` of the unit embeddings `directions` [B, T, 256]."""
    bank = directions[:, -config.bank_size :]
    lengths = torch.full(bank.shape[:1], bank.shape[1], device=bank.device)
    similarity, index = cosine_topk(query.detach(), bank, lengths, config.top_k, unit_rows=True)
    return Retrieval(fill_places(index) + (directions.shape[1] - bank.shape[1]), similarity)


def fill_places(index: Tensor) -> Tensor:
    """While the bank has fewer than K rows, the best row also takes the empty places."""
    return torch.where(index < 0, index[:, :1], index)


def recall(config: ModelConfig, x: Tensor, retrieval: Retrieval | None) -> Tensor | None:
    """The rows of `x` that the memory hands to the fusion (figure 3), [B, rows, 256]."""
    match config.memory:
        case "similarity":
            assert retrieval is not None
            return x.take_along_dim(retrieval.segments[..., None], 1)
        case "fifo":
            return x[:, -config.top_k :]
        case "full":
            return x[:, -config.bank_size :]
        case "none":
            return None


class DynamicMemory(nn.Module):
    """Equations 7 to 9, and the dynamic branch's Transformer block of equation 10."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.conv = nn.Conv1d(1, CHANNELS, 3, padding=1)
        plain = config.dynamic_split and config.dynamic_pooling and not config.dynamic_batch_norm
        self.ablated = None if plain else AblatedEncoder(config)
        self.block = Block(DYNAMIC_WIDTH, 1024) if config.fusion == "hierarchical" else None

    def encode(self, x: Tensor, backend: Backend = "auto") -> Tensor:
        """[B, T, 256] -> [B, T - 1, 432]"""
        if self.ablated is not None:
            return self.ablated(x, self.conv)
        assert self.conv.bias is not None
        return diff_encode(x, self.conv.weight, self.conv.bias, backend)

    def forward(self, x: Tensor) -> Tensor:
        """The mean token so far, after each segment: [B, T, 256] -> [B, T, 432]. The first is zero."""
        if x.shape[1] == 1:
            return x.new_zeros(x.shape[0], 1, DYNAMIC_WIDTH)
        tokens = self.encode(x)
        if self.block is not None:
            windowed = self.config.dynamic_attention == "window"
            tokens = self.block.windowed(tokens, WINDOW) if windowed else self.block(tokens)
        counts = torch.arange(1, x.shape[1], device=x.device)[:, None]
        return F.pad(tokens.float().cumsum(1) / counts, (0, 0, 1, 0))

    def step(
        self, x: Tensor, keys: Tensor, values: Tensor, filled: Tensor, backend: Backend
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The newest tokens [B, T, 432], with their keys and values [B, heads, T, 108]. T is at most 31.

        `x` [B, 1 + T, 256] is the last embeddings. `keys` and `values` [B, heads, 31, 108] are a ring, in which
        `filled` [B] earlier tokens have been put. It is -1 if the first embedding is not a real one.
        """
        assert self.block is not None
        tokens = self.encode(x, backend)
        query, key, value = self.block.heads(tokens)
        query = query * (DYNAMIC_WIDTH // HEADS) ** -0.5
        likeness = torch.cat([query @ keys.transpose(-1, -2), query @ key.transpose(-1, -2)], -1)
        shares = likeness.masked_fill(_out_of_sight(filled, tokens.shape[1]), -torch.inf).softmax(-1)
        attended = shares[..., :EARLIER] @ values + shares[..., EARLIER:] @ value
        return self.block.finish(tokens, attended), key, value


def _out_of_sight(filled: Tensor, count: int) -> Tensor:
    """For each of so many new tokens, the places of the ring, then the new tokens, that it may not attend to.

    [B] -> [B, 1, count, 31 + count]
    """
    places, new = torch.arange(EARLIER, device=filled.device), torch.arange(count, device=filled.device)
    is_empty = places >= filled[:, None, None]
    later_in_ring = (filled[:, None, None] - 1 - places) % EARLIER
    is_too_old = later_in_ring + new[:, None] >= EARLIER
    is_false = (filled[:, None, None] + new < 0) & (new < new[:, None])  # it still sees itself, to stay finite
    return torch.cat([is_empty | is_too_old, is_false | (new > new[:, None])], -1)[:, None]


class AblatedEncoder(nn.Module):
    """The rows of table VII: no per-frame split, no pooling, or batch norm."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.split = config.dynamic_split
        self.norm = nn.BatchNorm1d(CHANNELS) if config.dynamic_batch_norm else nn.Identity()
        # Without pooling, a linear map brings 12 x 256 values to the block's width.
        self.narrow = None if config.dynamic_pooling else nn.Linear(CHANNELS * WIDTH, DYNAMIC_WIDTH)

    def forward(self, x: Tensor, conv: nn.Conv1d) -> Tensor:
        differences = x.diff(dim=1)
        batch, steps, _ = differences.shape
        if self.split:
            maps = conv(differences.reshape(-1, 1, WIDTH))
        else:  # the whole sequence is one input, so the kernel runs along time and mixes frames
            along_time = conv(differences.transpose(1, 2).reshape(-1, 1, steps))
            maps = along_time.unflatten(0, (batch, WIDTH)).permute(0, 3, 2, 1).flatten(0, 1)
        maps = self.norm(maps).relu()
        z = F.max_pool1d(maps, POOL) if self.narrow is None else self.narrow(maps.flatten(1))
        return z.reshape(batch, steps, DYNAMIC_WIDTH)
