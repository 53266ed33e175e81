"""Work that many streams share, without sharing their faults."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_batches(
    work: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item], size: int
) -> Iterator[tuple[Item, Result | Exception]]:
    """Each item with its result. The items of a batch that fails are tried alone, so failing must change nothing."""
    for first in range(0, len(items), size):
        batch = items[first : first + size]
        try:
            results = work(batch)
        except Exception as cause:
            yield from in_batches(work, batch, 1) if len(batch) > 1 else [(batch[0], cause)]
        else:
            yield from zip(batch, results, strict=True)
