"""A whole recording's updates to its messages, with one pass of the model."""

from collections.abc import Iterable

import torch
from torch import Tensor

from madle.checkpoint import Checkpoint
from madle.listening.listener import Update
from madle.model.extracting import Extract, with_features
from madle.model.reading import read
from madle.results.narrator import Narrator
from madle.results.types import Result


@torch.inference_mode()
def score_updates(
    updates: Iterable[Update], model: Checkpoint, history: bool = False, extract: Extract | None = None
) -> list[Result]:
    """Just `final`, or with `history` all that a stream would get. No audio is kept.

    `extract` may give the encoder's features from a GPU. The rest of the pass is cheap on the CPU.
    """
    kept: list[Update] = []
    embeddings: list[Tensor] = []
    summaries: list[Tensor] = []
    for update, features in with_features(updates, extract or model.extractor.features):
        if update.segment:
            kept.append(update._replace(segment=update.segment.without_audio()))
        elif history or update.ending:
            kept.append(update)
        if features is not None:
            embeddings.append(model.network.encoder(features))
            summaries.append(model.network.encoder.summary(features))

    count = sum(map(len, embeddings))
    wanted = range(1, count + 1) if history and model.network.config.causal else [count]
    readings = iter(read(model.network, torch.cat(embeddings), torch.cat(summaries).numpy(), wanted) if count else ())
    narrator = Narrator(model)
    if not history:
        for update in kept[:-1]:
            narrator.note(update, next(readings))
        kept = kept[-1:]
    return [narrator.tell(update, next(readings) if update.segment else None) for update in kept]
