"""One post-norm Transformer block, with its halves exposed so that a step can keep keys and values."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HEADS = 4


class Block(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))
        self.output_norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, causal: bool = False) -> Tensor:
        """[B, T, width] -> [B, T, width]"""
        if tokens.shape[1] == 1:  # a lone token attends to itself, whatever its query and key
            values = slice(2 * tokens.shape[2], None)
            return self.finish(tokens, F.linear(tokens, self.qkv.weight[values], self.qkv.bias[values])[:, None])
        return self.finish(tokens, F.scaled_dot_product_attention(*self.heads(tokens), is_causal=causal))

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
        query, key, value = self.qkv(tokens).unflatten(-1, (3 * HEADS, -1)).transpose(1, 2).chunk(3, 1)
        return query, key, value

    def finish(self, tokens: Tensor, attended: Tensor) -> Tensor:
        """Everything after attention. `attended` is [B, heads, T, width / heads]."""
        tokens = self.attention_norm(tokens + self.mix(attended.transpose(1, 2).flatten(2)))
        return self.output_norm(tokens + self.feed_forward(tokens))
