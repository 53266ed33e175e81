"""An encoder has two halves. The extractor is frozen, so training caches its features. The rest is trained."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from madle.listening.segments import Segment


class Extractor(nn.Module, ABC):
    """A segment's features are rows of `width` values, evenly spaced over its speech."""

    width: int
    rows_a_second: int

    @abstractmethod
    def features(self, segments: Sequence[Segment]) -> Tensor:
        """[len(segments), rows, width]. No segment's features depend on another's."""


class Encoder(nn.Module, ABC):
    @abstractmethod
    def initialise(self, rows: Tensor) -> None:
        """Prepare for training on features like these, [N, width]."""

    @abstractmethod
    def forward(self, features: Tensor) -> Tensor:
        """[..., rows, width] -> [..., 256]"""
