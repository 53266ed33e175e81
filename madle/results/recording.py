"""A whole recording's updates to its messages, with one pass of the model."""

from collections.abc import Iterable

import torch
from torch import Tensor

from madle.checkpoint import Checkpoint
from madle.listening.listener import Update
from madle.listening.segments import Segment
from madle.model.reading import read
from madle.results.narrator import Narrator
from madle.results.types import Result

BATCH_SEGMENTS = 32


@torch.inference_mode()
def score_updates(updates: Iterable[Update], model: Checkpoint, history: bool = False) -> list[Result]:
    """Just `final`, or with `history` all that a stream would get. No audio is kept, only 2 KB for each segment."""
    kept: list[Update] = []
    waiting: list[Segment] = []
    embeddings: list[Tensor] = []
    for update in updates:
        if update.segment:
            waiting.append(update.segment)
            kept.append(update._replace(segment=update.segment.without_audio()))
        elif history or update.ending:
            kept.append(update)
        if len(waiting) == BATCH_SEGMENTS or (update.ending and waiting):
            embeddings.append(model.network.encoder(model.extractor.features(waiting)))
            waiting.clear()

    count = sum(map(len, embeddings))
    ends = range(1, count + 1) if history and model.network.config.causal else [count]
    found = read(model.network, torch.cat(embeddings)[None], ends) if count else ()
    readings = {reading.segments: reading for reading in found}

    narrator, messages = Narrator(model), []
    for update in kept:
        messages.append(narrator.tell(update, readings.get(narrator.segments + 1)))
    return messages if history else messages[-1:]
