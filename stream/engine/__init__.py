"""Many streams through one pipeline: batches, slots and CUDA graphs."""

from madle.stream.engine.engine import Engine

__all__ = ["Engine"]
