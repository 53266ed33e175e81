"""The paper's encoder: log Mel frames, and NetVLAD to make one embedding of a segment's frames."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from madle.audio.grid import MEL_BANDS
from madle.listening.segments import Segment
from madle.model.config import WIDTH
from madle.model.encoders.base import Encoder, Extractor

CLUSTERS = 16
SHARPNESS = 0.1  # of the first assignments to clusters


class LogMel(Extractor):
    name, width, rows_a_second = "netvlad", MEL_BANDS, 100

    def inputs(self, segments: Sequence[Segment]) -> list[Tensor]:
        return [torch.from_numpy(np.array([segment.log_mel() for segment in segments]))]

    def forward(self, *inputs: Tensor) -> Tensor:
        """The front end has made the spectra already."""
        return inputs[0]


class NetVlad(Encoder):
    band_mean: Tensor
    band_scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("band_mean", torch.zeros(MEL_BANDS))
        self.register_buffer("band_scale", torch.ones(MEL_BANDS))
        self.assign = nn.Linear(MEL_BANDS, CLUSTERS)
        self.centres = nn.Parameter(torch.zeros(CLUSTERS, MEL_BANDS))
        self.project = nn.Linear(CLUSTERS * MEL_BANDS, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)

    @torch.no_grad()
    def initialise(self, frames: Tensor) -> None:
        """Scale the bands to these training frames [N, 80], and start the clusters from their k-means."""
        from sklearn.cluster import KMeans

        self.band_mean.copy_(frames.mean(0))
        self.band_scale.copy_(1 / frames.std(0).clamp(min=1))
        means = KMeans(CLUSTERS, random_state=0).fit((frames - self.band_mean) * self.band_scale).cluster_centers_
        self.centres.copy_(torch.from_numpy(means))
        # The softmax of this linear map equals that of -SHARPNESS * |frame - centre|^2.
        self.assign.weight.copy_(2 * SHARPNESS * self.centres)
        self.assign.bias.copy_(-SHARPNESS * self.centres.square().sum(1))

    def forward(self, mel: Tensor) -> Tensor:
        """[..., frames, 80] -> [..., 256]"""
        frames = (mel - self.band_mean) * self.band_scale
        shares = self.assign(frames).softmax(-1).transpose(-1, -2)
        residuals = shares @ frames - shares.sum(-1, keepdim=True) * self.centres
        return self.norm(self.project(F.normalize(residuals, dim=-1).flatten(-2)))

    @staticmethod
    def summary(features: Tensor) -> Tensor:
        """Each band's mean and deviation."""
        mean = features.mean(-2)
        return torch.cat([mean, (features.square().mean(-2) - mean.square()).abs().sqrt()], -1)
