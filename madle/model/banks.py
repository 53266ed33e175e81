"""The similarity memory of live streams: each one's last embeddings in a ring, searched where they lie."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from madle.audio.grid import Floats
from madle.kernels import Backend, cosine_topk
from madle.kernels.reference import top_k
from madle.model.config import WIDTH, ModelConfig
from madle.model.memory import fill_places
from madle.model.state import with_slots

GROWTH = 256  # rows


class Recall(NamedTuple):
    rows: Tensor  # [B, K, 256]
    similarity: Tensor  # [B, K]
    segments: Tensor  # [B, K], each row's number in its stream


class Banks(ABC):
    def __init__(self, config: ModelConfig) -> None:
        self.size, self.top_k = config.bank_size, config.top_k

    def recall(self, slots: Tensor, seen: Tensor, embedding: Tensor, query: Tensor) -> Recall:
        """Store each stream's embedding as its segment number `seen`, and apply equations 5 and 6."""
        newest, lengths = seen % self.size, (seen + 1).clamp(max=self.size)
        rows, similarity, places = self._store_and_search(slots, newest, lengths, embedding, query)
        age = (newest[:, None] - places) % self.size
        return Recall(rows, similarity, seen[:, None] - age)

    def reserve(self, slots: int) -> None:  # noqa: B027
        """Make room for so many slots, if that is not done stream by stream."""

    @abstractmethod
    def wipe(self, slot: int) -> None: ...

    @abstractmethod
    def _store_and_search(
        self, slots: Tensor, newest: Tensor, lengths: Tensor, embedding: Tensor, query: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The best rows, their similarities and their places in the ring."""


class PooledBanks(Banks):
    """One tensor for all slots, as the Triton kernel and CUDA graphs need."""

    def __init__(self, config: ModelConfig, device: torch.device, backend: Backend) -> None:
        super().__init__(config)
        self.rows = torch.zeros(0, self.size, WIDTH, device=device)
        self._backend: Backend = backend

    def reserve(self, slots: int) -> None:
        self.rows = with_slots(self.rows, slots)

    def wipe(self, slot: int) -> None:
        self.rows[slot] = 0

    def _store_and_search(
        self, slots: Tensor, newest: Tensor, lengths: Tensor, embedding: Tensor, query: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        self.rows[slots, newest] = embedding
        similarity, places = cosine_topk(query, self.rows, lengths, self.top_k, self._backend, slots=slots)
        places = fill_places(places)
        return self.rows[slots[:, None], places], similarity, places


class Ring(NamedTuple):
    rows: Floats
    norms: Floats


class GrowingBanks(Banks):
    """For a CPU: a stream's own arrays, which grow as it speaks. NumPy's calls cost less than torch's."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.rings: dict[int, Ring] = {}

    def wipe(self, slot: int) -> None:
        self.rings.pop(slot, None)

    def _store_and_search(
        self, slots: Tensor, newest: Tensor, lengths: Tensor, embedding: Tensor, query: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        counts, places = lengths.tolist(), newest.tolist()
        rings = [self._ring(slot, count) for slot, count in zip(slots.tolist(), counts, strict=True)]
        embeddings, norms = embedding.numpy(), _norms(embedding.numpy())
        directions = query.numpy() / _norms(query.numpy())[:, None]

        cosines = np.full((len(rings), max(self.top_k + 1, *counts)), -np.inf, np.float32)
        for stream, (ring, count, place) in enumerate(zip(rings, counts, places, strict=True)):
            ring.rows[place], ring.norms[place] = embeddings[stream], norms[stream]
            np.divide(ring.rows[:count] @ directions[stream], ring.norms[:count], out=cosines[stream, :count])
        similarity, best = top_k(torch.from_numpy(cosines), self.top_k)
        best = fill_places(best)
        rows = np.array([ring.rows[own] for ring, own in zip(rings, best.numpy(), strict=True)])
        return torch.from_numpy(rows), similarity, best

    def _ring(self, slot: int, count: int) -> Ring:
        """The slot's ring, with room for `count` rows."""
        ring = self.rings.get(slot) or Ring(np.zeros((0, WIDTH), np.float32), np.zeros(0, np.float32))
        if len(ring.rows) < count:
            more = min(count + GROWTH, self.size) - len(ring.rows)
            ring = self.rings[slot] = Ring(np.pad(ring.rows, ((0, more), (0, 0))), np.pad(ring.norms, (0, more)))
        return ring


def _norms(vectors: Floats) -> Floats:
    norms: Floats = np.sqrt(np.vecdot(vectors, vectors)) + np.float32(1e-30)
    return norms
