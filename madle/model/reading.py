"""What the model says of a stream after a segment, and the whole pass that says it of a recording."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from madle.model.memory import retrieve
from madle.model.network import Network

CHUNK = 64  # scores fused at once


class Reading(NamedTuple):
    """The model's output after `segments` segments, with the segments that it retrieved."""

    segments: int
    score: float
    retrieved: Sequence[int]
    similarity: Sequence[float]


def read(network: Network, x: Tensor, ends: Sequence[int]) -> Iterator[Reading]:
    """A reading after each of `ends` embeddings of one recording, `x` [1, T, 256]."""
    points = network.branches(x, ends)
    scores = torch.cat([network.scores(points[first : first + CHUNK])[0] for first in range(0, len(points), CHUNK)])
    for end, point, score in zip(ends, points, scores.tolist(), strict=True):
        if network.config.memory == "similarity":
            similarity, index = retrieve(network.config, x[:, :end], point.query)
            yield Reading(end, score, index[0].tolist(), similarity[0].tolist())
        else:
            yield Reading(end, score, [], [])
