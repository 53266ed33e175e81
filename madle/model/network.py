"""MA-DLE: Mel segments in, a PHQ-8 score out (the paper's figure 2)."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor, nn

from madle.model.backbone import Attentive, Recurrent
from madle.model.config import WIDTH, ModelConfig
from madle.model.encoder import NetVlad
from madle.model.fusion import FUSIONS, Concatenation
from madle.model.memory import DYNAMIC_WIDTH, DynamicMemory, recall


class Branches(NamedTuple):
    """What the fusion reads at one point of a recording."""

    query: Tensor
    recalled: Tensor | None
    dynamics: Tensor | None


class Network(nn.Module):
    label_centre: Tensor
    label_scale: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = NetVlad()
        self.backbone = Attentive(config) if config.backbone == "transformer" else Recurrent(config)
        self.dynamic = DynamicMemory(config) if config.dynamic else None
        # The paper's convolutional adapter: with a kernel of 1, it is a linear map of each token.
        self.adapter = nn.Linear(DYNAMIC_WIDTH, WIDTH) if config.dynamic else nn.Identity()
        has_memory = config.dynamic or config.memory != "none"
        self.fusion = (FUSIONS[config.fusion] if has_memory else Concatenation)(config)
        self.head = nn.Linear(self.fusion.width, 1)
        self.register_buffer("label_centre", torch.tensor(12.0))  # both set from the training labels
        self.register_buffer("label_scale", torch.tensor(4.0))

    @classmethod
    def untrained(cls, config: ModelConfig, gate_memory: int = 1) -> "Network":
        network = cls(config)
        if isinstance(network.backbone, Recurrent):
            network.backbone.initialise(gate_memory)
        return network

    def forward(self, mel: Tensor, ends: Sequence[int] | None = None) -> Tensor:
        """The whole-recording pass: the score after each of `ends` segments (default: the last).

        [B, T, frames, 80] -> [B, len(ends)], not yet clamped to 0 to 24.
        """
        return self.scores(self.branches(self.encoder(mel), ends or [mel.shape[1]]))

    def branches(self, x: Tensor, ends: Sequence[int]) -> list[Branches]:
        """Run the backbone and both memories over the embeddings `x` [B, T, 256]."""
        if len(ends) > 1 and not self.config.causal:
            return [self.branches(x, [end])[0] for end in ends]
        x = x[:, : max(ends)]
        queries = self.backbone(x)
        dynamics = None if self.dynamic is None else self.dynamic(x)
        return [
            Branches(
                queries[:, end - 1],
                recall(self.config, x[:, :end], queries[:, end - 1]),
                None if dynamics is None else dynamics[:, end - 1],
            )
            for end in ends
        ]

    def scores(self, points: Sequence[Branches]) -> Tensor:
        """[B, len(points)]. Points that recall equally many rows share one batch."""
        columns = []
        for _, alike in groupby(points, lambda point: point.recalled is None or point.recalled.shape):
            stacked = [None if part[0] is None else torch.cat(part) for part in zip(*alike, strict=True)]
            columns.append(self.score(*stacked).view(-1, len(points[0].query)))  # type: ignore[arg-type]
        return torch.cat(columns).T

    def fuse(self, query: Tensor, recalled: Tensor | None, dynamics: Tensor | None) -> Tensor:
        return self.fusion(query, recalled, self.adapter(dynamics))

    def score(self, query: Tensor, recalled: Tensor | None, dynamics: Tensor | None) -> Tensor:
        """[B]"""
        return self.head(self.fuse(query, recalled, dynamics))[:, 0].float() * self.label_scale + self.label_centre
