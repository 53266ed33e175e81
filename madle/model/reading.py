"""What the model says of a stream after a segment, and the whole pass that says it of a recording."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from madle.audio.grid import Floats
from madle.model.network import Network

CHUNK = 64  # scores fused at once


class Reading(NamedTuple):
    """A segment's summary, and the network's output after it, with the segments that it retrieved."""

    summary: Floats
    scores: Sequence[float] = ()  # one a target; the whole pass skips those that nothing needs
    retrieved: Sequence[int] = ()
    similarity: Sequence[float] = ()


def read(network: Network, x: Tensor, summaries: Floats, wanted: Iterable[int]) -> list[Reading]:
    """Each segment's reading from its embedding, `x` [T, 256]. They suffice for a score after `wanted` segments."""
    ends = sorted({*wanted, *network.config.averaged(len(x))})
    points = network.branches(x[None], ends)
    scores = torch.cat([network.scores(points[first : first + CHUNK])[0] for first in range(0, len(points), CHUNK)])
    readings = [Reading(summary) for summary in summaries]
    for end, point, own in zip(ends, points, scores.tolist(), strict=True):
        found = [part[0].tolist() for part in point.retrieval or ()]
        readings[end - 1] = Reading(summaries[end - 1], own, *found)
    return readings
