"""What takes NetVLAD's place after a pretrained extractor: a linear map of the standardised features."""

import torch
from torch import Tensor, nn

from madle.model.config import WIDTH
from madle.model.encoders.base import Encoder
from madle.model.encoders.timing import TIMING_WIDTH

TIMING_GAIN = 2.0  # or a few values of timing would be lost among thousands
LEAST_DEVIATION = 0.02  # a kind of pause that training hardly met must not become huge


class Projection(Encoder):
    mean: Tensor
    scale: Tensor

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.dropout = nn.Dropout(dropout)
        self.project = nn.Linear(width, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)

    def initialise(self, rows: Tensor) -> None:
        self.mean.copy_(rows.mean(0))
        self.scale.copy_(1 / rows.std(0).clamp(min=LEAST_DEVIATION))
        self.scale[-TIMING_WIDTH:] = TIMING_GAIN / rows[:, -TIMING_WIDTH:].std(0).clamp(min=0.2)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(self.project(self.dropout((features.mean(-2) - self.mean) * self.scale)))
