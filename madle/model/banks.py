"""The similarity memory of live streams: each one's last embeddings in a ring, searched where they lie."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from madle.audio.grid import Floats
from madle.kernels import Backend, cosine_topk
from madle.model.config import WIDTH, ModelConfig
from madle.model.memory import fill_places
from madle.model.state import with_slots

GROWTH = 256  # rows


class Recall(NamedTuple):
    """For each of T segments of B streams."""

    rows: Tensor  # [B * T, K, 256]
    similarity: Tensor  # [B * T, K]
    segments: Tensor  # [B * T, K], each row's number in its stream


class Banks(ABC):
    def __init__(self, config: ModelConfig) -> None:
        self.size, self.top_k = config.bank_size, config.top_k

    def recall(self, slots: Tensor, numbers: Tensor, embeddings: Tensor, queries: Tensor) -> Recall:
        """For the segments with these `numbers` [B, T], in order: store the embedding, and apply equations 5 and 6."""
        rows, similarity, places = self._store_and_search(slots, numbers, embeddings, queries)
        seen = numbers.flatten()
        age = (seen[:, None] - places) % self.size
        return Recall(rows, similarity, seen[:, None] - age)

    def reserve(self, slots: int) -> None:  # noqa: B027
        """Make room for so many slots, if that is not done stream by stream."""

    @abstractmethod
    def wipe(self, slot: int) -> None: ...

    @abstractmethod
    def _store_and_search(
        self, slots: Tensor, numbers: Tensor, embeddings: Tensor, queries: Tensor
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
        self, slots: Tensor, numbers: Tensor, embeddings: Tensor, queries: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        found = []
        for number, embedding, query in zip(numbers.unbind(1), embeddings.unbind(1), queries.unbind(1), strict=True):
            self.rows[slots, number % self.size] = embedding
            lengths = (number + 1).clamp(max=self.size)
            similarity, places = cosine_topk(query, self.rows, lengths, self.top_k, self._backend, slots=slots)
            places = fill_places(places)
            found.append((self.rows[slots[:, None], places], similarity, places))
        rows, similarity, places = (torch.stack(part, 1).flatten(0, 1) for part in zip(*found, strict=True))
        return rows, similarity, places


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
        self, slots: Tensor, numbers: Tensor, embeddings: Tensor, queries: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        new_rows, directions = embeddings.numpy(), queries.numpy() / _norms(queries.numpy())[..., None]
        new_norms = _norms(new_rows)
        rows = np.empty((*numbers.shape, self.top_k, WIDTH), np.float32)
        similarity = np.full(rows.shape[:-1], -np.inf, np.float32)
        places = np.empty(rows.shape[:-1], np.int64)
        for stream, (slot, own_numbers) in enumerate(zip(slots.tolist(), numbers.tolist(), strict=True)):
            ring = self._ring(slot, min(own_numbers[-1] + 1, self.size))
            for step, number in enumerate(own_numbers):
                own, newest = (stream, step), number % self.size
                ring.rows[newest], ring.norms[newest] = new_rows[own], new_norms[own]
                cosines = ring.rows[: number + 1] @ directions[own] / ring.norms[: number + 1]
                best = _largest(cosines, self.top_k)
                similarity[own][: len(best)] = cosines[best]
                places[own] = best[0]  # see `fill_places`
                places[own][: len(best)] = best
                rows[own] = ring.rows[places[own]]
        return _by_segment(rows), _by_segment(similarity), _by_segment(places)

    def _ring(self, slot: int, count: int) -> Ring:
        """The slot's ring, with room for `count` rows."""
        ring = self.rings.get(slot) or Ring(np.zeros((0, WIDTH), np.float32), np.zeros(0, np.float32))
        if len(ring.rows) < count:
            more = min(count + GROWTH, self.size) - len(ring.rows)
            ring = self.rings[slot] = Ring(np.pad(ring.rows, ((0, more), (0, 0))), np.pad(ring.norms, (0, more)))
        return ring


def _by_segment(array: NDArray[Any]) -> Tensor:
    return torch.from_numpy(array.reshape(-1, *array.shape[2:]))


def _norms(vectors: Floats) -> Floats:
    norms: Floats = np.sqrt(np.vecdot(vectors, vectors)) + np.float32(1e-30)
    return norms


def _largest(values: Floats, count: int) -> NDArray[np.intp]:
    """The places of up to so many, in falling order. Ties go to the lower place, as in the kernels."""
    least = np.partition(values, -count)[-count] if count < len(values) else -np.inf
    candidates = (~(values < least)).nonzero()[0]  # NaN stays in, to be noticed in the score
    return candidates[(-values[candidates]).argsort(kind="stable")[:count]]
