"""One post-norm Transformer block, with its halves exposed so that a step can keep keys and values."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HEADS = 4


class Block(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.width = width
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))
        self.output_norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, causal: bool = False) -> Tensor:
        """[B, T, width] -> [B, T, width]"""
        if tokens.shape[1] == 1:
            return self.alone(tokens[:, 0])[:, None]
        return self.finish(tokens, F.scaled_dot_product_attention(*self.heads(tokens), is_causal=causal))

    def alone(self, token: Tensor) -> Tensor:
        """[B, width] -> [B, width]. A lone token attends to itself, whatever its query and key."""
        values = slice(2 * self.width, None)
        return self._after_attention(token, F.linear(token, self.qkv.weight[values], self.qkv.bias[values]))

    def joined(self, parts: Sequence[Tensor]) -> Tensor:
        """`forward` of equally wide parts side by side, each [B, T, _] or [B, 1, _].

        A part that all T tokens share is multiplied once, which halves the block's largest product.
        """
        weights = self.qkv.weight.split(self.width // len(parts), 1)
        qkv = self.qkv.bias + sum(_linear(part, weight) for part, weight in zip(parts, weights, strict=True))
        return self.finish(side_by_side(parts), F.scaled_dot_product_attention(*self._split(qkv)))

    def windowed(self, tokens: Tensor, window: int) -> Tensor:
        """Each token attends to the last `window` tokens. Work and memory are linear in T."""
        query, key, value = self.heads(tokens)
        position = torch.arange(tokens.shape[1], device=tokens.device)
        parts = []
        for start in range(0, tokens.shape[1], 4 * window):
            new = slice(start, start + 4 * window)
            seen = slice(max(0, start - window), new.stop)
            age = position[new, None] - position[seen]
            visible = (age >= 0) & (age < window)
            parts.append(F.scaled_dot_product_attention(query[:, :, new], key[:, :, seen], value[:, :, seen], visible))
        return self.finish(tokens, torch.cat(parts, 2))

    def heads(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[B, T, width] -> query, key and value, each [B, heads, T, width / heads]"""
        return self._split(_linear(tokens, self.qkv.weight, self.qkv.bias))

    def finish(self, tokens: Tensor, attended: Tensor) -> Tensor:
        """Everything after attention. `attended` is [B, heads, T, width / heads]."""
        rows = self._after_attention(tokens.reshape(-1, self.width), attended.transpose(1, 2).reshape(-1, self.width))
        return rows.view_as(tokens)

    def _split(self, qkv: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        by_head = qkv.reshape(qkv.shape[0], -1, 3 * HEADS, self.width // HEADS).transpose(1, 2)
        query, key, value = by_head.split(HEADS, 1)
        return query, key, value

    def _after_attention(self, rows: Tensor, attended: Tensor) -> Tensor:
        rows = self.attention_norm(rows + self.mix(attended))
        return self.output_norm(rows + self.feed_forward(rows))


def side_by_side(parts: Sequence[Tensor]) -> Tensor:
    """Tokens [B, T, width] from parts that are each [B, T, _], or [B, 1, _] if all tokens share them."""
    tokens = max(part.shape[1] for part in parts)
    return torch.cat([part.expand(-1, tokens, -1) for part in parts], -1)


def _linear(tokens: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` through a matrix of rows. Exported like this, the weight needs no transposed copy."""
    return F.linear(tokens.flatten(0, 1), weight, bias).view(*tokens.shape[:2], -1)
