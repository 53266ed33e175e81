"""NetVLAD: one embedding for each segment of Mel frames."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from madle.audio.grid import MEL_BANDS
from madle.model.config import WIDTH

CLUSTERS = 16


class NetVlad(nn.Module):
    band_mean: Tensor
    band_scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("band_mean", torch.zeros(MEL_BANDS))  # both set from the training speech
        self.register_buffer("band_scale", torch.ones(MEL_BANDS))
        self.assign = nn.Linear(MEL_BANDS, CLUSTERS)
        self.centres = nn.Parameter(torch.zeros(CLUSTERS, MEL_BANDS))
        self.project = nn.Linear(CLUSTERS * MEL_BANDS, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, mel: Tensor) -> Tensor:
        """[..., frames, 80] -> [..., 256]"""
        frames = (mel - self.band_mean) * self.band_scale
        shares = self.assign(frames).softmax(-1).transpose(-1, -2)
        residuals = shares @ frames - shares.sum(-1, keepdim=True) * self.centres
        return self.norm(self.project(F.normalize(residuals, dim=-1).flatten(-2)))
