"""Ways to fuse the query [B, 256], the recalled rows [B, K, 256] and the dynamics [B, 256].

An ablated branch arrives as None. To add a fusion, write its class, list it in `FUSIONS`, and
allow its name in `ModelConfig.fusion`.
"""

from torch import Tensor, nn

from madle.model.config import WIDTH, ModelConfig
from madle.model.transformer import Block, side_by_side


class Fusion(nn.Module):
    """Gives [B, width]."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.width = WIDTH * (1 + (config.memory != "none") + config.dynamic)


def parts_of(query: Tensor, recalled: Tensor | None, dynamics: Tensor | None) -> list[Tensor]:
    """The parts of the tokens `[q, m_i, z]`. There is one token for each recalled row."""
    parts = [query[:, None], recalled, None if dynamics is None else dynamics[:, None]]
    return [part for part in parts if part is not None]


class Hierarchical(Fusion):
    """Equations 10 and 11. The dynamic branch's block is in `DynamicMemory`, which keeps its state."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.query_block = Block(WIDTH, 256)
        self.memory_block = None if config.memory == "none" else Block(WIDTH, 512)
        self.global_block = Block(self.width, 512)

    def forward(self, query: Tensor, recalled: Tensor | None, dynamics: Tensor | None) -> Tensor:
        query = self.query_block.alone(query)
        if self.memory_block is not None:
            recalled = self.memory_block(recalled)
        return self.global_block.joined(parts_of(query, recalled, dynamics)).mean(1)


class Concatenation(Fusion):
    def forward(self, query: Tensor, recalled: Tensor | None, dynamics: Tensor | None) -> Tensor:
        return side_by_side(parts_of(query, recalled, dynamics)).mean(1)


class Addition(Fusion):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.width = WIDTH

    def forward(self, query: Tensor, recalled: Tensor | None, dynamics: Tensor | None) -> Tensor:
        return side_by_side(parts_of(query, recalled, dynamics)).mean(1).unflatten(1, (-1, WIDTH)).sum(1)


class SelfAttention(Fusion):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.global_block = Block(self.width, 512)

    def forward(self, query: Tensor, recalled: Tensor | None, dynamics: Tensor | None) -> Tensor:
        return self.global_block.joined(parts_of(query, recalled, dynamics)).mean(1)


FUSIONS: dict[str, type[Fusion]] = {
    "hierarchical": Hierarchical,
    "addition": Addition,
    "concatenation": Concatenation,
    "self_attention": SelfAttention,
}
