"""A model's encoder features, pooled over a recording. They are what its probe reads."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from madle.checkpoint import Checkpoint
from madle.listening.listener import Update
from madle.listening.segments import Segment

BATCH_SEGMENTS = 32


class Pooling:
    def __init__(self, model: Checkpoint) -> None:
        self._model = model
        self._sum = torch.zeros(embedding_size(model), dtype=torch.float64)
        self._count = 0

    def passing(self, updates: Iterable[Update]) -> Iterator[Update]:
        waiting: list[Segment] = []
        for update in updates:
            if update.segment:
                waiting.append(update.segment)
            if len(waiting) == BATCH_SEGMENTS or (update.ending and waiting):
                self._sum += self._summaries(waiting).sum(0)
                self._count += len(waiting)
                waiting = []
            yield update

    def mean(self) -> list[float] | None:
        return [float(f"{value:.6g}") for value in (self._sum / self._count).tolist()] if self._count else None

    @torch.inference_mode()
    def _summaries(self, segments: list[Segment]) -> Tensor:
        return self._model.network.encoder.summary(self._model.extractor.features(segments))


def embedding_size(model: Checkpoint) -> int:
    return len(model.network.encoder.summary(torch.zeros(model.feature_shape)))
