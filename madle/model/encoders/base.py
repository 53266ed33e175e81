"""An encoder has two halves. The extractor is frozen, so training caches its features. The rest is trained."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from madle.audio.grid import Floats
from madle.listening.segments import Segment
from madle.support.device import CPU
from madle.support.graphs import replayed


class Extractor(nn.Module, ABC):
    """A segment's features are rows of `width` values, evenly spaced over its speech."""

    name: str
    width: int
    rows_a_second: int
    stored_as: type[np.floating] = np.float32  # in the cache

    def prepare(self) -> None:
        """Do now whatever would slow the first call."""

    @abstractmethod
    def inputs(self, segments: Sequence[Segment]) -> list[Tensor]:
        """What `forward` takes. The first axis of each is the segment."""

    @abstractmethod
    def forward(self, *inputs: Tensor) -> Tensor:
        """[segments, rows, width], in fixed shapes on any device. No segment's features depend on another's."""

    def features(self, segments: Sequence[Segment]) -> Tensor:
        """`forward` on the CPU, in the quickest way."""
        return self(*self.inputs(segments))

    def on(self, device: torch.device) -> Callable[[Sequence[Segment]], Tensor]:
        """`features`, ready to be computed on that device, and left there."""
        if device == CPU:
            self.prepare()
            return self.features
        replay = replayed(self, device)
        return lambda segments: replay(*self.inputs(segments))[0]

    def outline(self, summary: Floats) -> Floats:
        """The part of an encoder's summary [..., values] that best tells unfamiliar audio."""
        return summary

    @cached_property
    def digest(self) -> str:
        """Of the weights, for the cache's keys."""
        digest = hashlib.sha256(repr(self).encode())
        for weight in self.parameters():
            digest.update(weight.numpy().data)
        return digest.hexdigest()[:32]


class Encoder(nn.Module, ABC):
    @abstractmethod
    def initialise(self, rows: Tensor) -> None:
        """Prepare for training on features like these, [N, width]."""

    @abstractmethod
    def forward(self, features: Tensor) -> Tensor:
        """[..., rows, width] -> [..., 256]"""

    @staticmethod
    def summary(features: Tensor) -> Tensor:
        """[..., rows, width] -> [..., values]. The probe reads its mean over a recording: the profile."""
        return features.mean(-2)
