"""A model's encoder features, pooled over a recording. They are what its probe reads."""

from collections.abc import Iterable

import torch

from madle.checkpoint import Checkpoint
from madle.listening.listener import Update
from madle.model.extracting import with_features


@torch.inference_mode()
def pooled(updates: Iterable[Update], model: Checkpoint) -> tuple[Update, list[float] | None]:
    """The last update, and the mean of the segments' summaries, if there are any."""
    total, count = torch.zeros(embedding_size(model), dtype=torch.float64), 0
    for update, features in with_features(updates, model.extractor.features):
        last = update
        if features is not None:
            total += model.network.encoder.summary(features).sum(0)
            count += len(features)
    return last, [float(f"{value:.6g}") for value in (total / count).tolist()] if count else None


def embedding_size(model: Checkpoint) -> int:
    return len(model.network.encoder.summary(torch.zeros(model.feature_shape)))
