"""A recording's segments through the frozen half of an encoder, in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from madle.listening.listener import Update
    from madle.listening.segments import Segment

Extract = Callable[[Sequence["Segment"]], "Tensor"]

BATCH_SEGMENTS = 32


def with_features(updates: Iterable["Update"], extract: Extract) -> Iterator[tuple["Update", "Tensor | None"]]:
    """Every update. One that completes a batch, or the recording, has the features of the segments since the last."""
    waiting: list[Segment] = []
    for update in updates:
        if update.segment:
            waiting.append(update.segment)
        if len(waiting) == BATCH_SEGMENTS or (update.ending and waiting):
            yield update, extract(waiting).cpu()
            waiting = []
        else:
            yield update, None
