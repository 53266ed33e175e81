"""Score a recording with the whole-recording pass."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from madle.audio.container import load_file, read_file
from madle.audio.grid import BLOCK, BLOCK_SECONDS, Floats
from madle.audio.pcm import Channel
from madle.checkpoint import Checkpoint
from madle.corpora.records import Source
from madle.corpora.turns import participant_spans
from madle.errors import MadleError
from madle.listening.listener import Listener, Update
from madle.listening.pipeline import listen
from madle.model.memory import retrieve
from madle.model.network import Network
from madle.results import messages
from madle.results.messages import Message, Reading
from madle.speakers.marks import Mark, Marks, as_lead, marks_from_spans

CHUNK = 64  # segments encoded, or scores fused, at once


def score_file(
    path: str | Path,
    model: Checkpoint,
    *,
    channel: Channel = "mix",
    solo: bool = False,
    interviewer: str | Path | None = None,
    turns: str | Path | None = None,
    participant: str | None = None,
    history: bool = False,
) -> list[Message]:
    """The messages for a file: just `final`, or with `history` also all that a stream would get before it.

    Give at most one of `solo`, `interviewer` (a file with that voice alone) and `turns` (a transcript or
    RTTM file, in which `participant` is the name to keep).
    """
    if solo + bool(interviewer) + bool(turns) > 1:
        raise MadleError("give only one of --solo, --interviewer and --turns")
    marks: list[Mark] = [(0.0, "participant")] if solo else []
    lead = as_lead(load_file(interviewer)) if interviewer else np.zeros(0, np.float32)
    if interviewer:
        marks = [(0.0, "interviewer"), (len(lead) // BLOCK * BLOCK_SECONDS, "auto")]
    if turns:
        marks = marks_from_spans(participant_spans(Source(Path(turns)), Path(path).name, participant)[0])
    listener = Listener(model.front_end, Marks(marks), len(lead) // BLOCK)
    return score_audio(chain([lead], read_file(path, channel)), model, listener, history)


@torch.no_grad()
def score_audio(
    chunks: Iterable[Floats], model: Checkpoint, listener: Listener, history: bool = False
) -> list[Message]:
    """`chunks` are at 16 kHz. Only the embeddings are kept, 1 KB for each segment."""
    updates: list[tuple[Update, int]] = []
    waiting: list[Floats] = []
    embeddings: list[Tensor] = []

    def encode() -> None:
        embeddings.append(model.network.encoder(torch.from_numpy(np.stack(waiting))))
        waiting.clear()

    count = 0
    for update in listen(chunks, listener):
        if update.segment is not None:
            count += 1
            waiting.append(update.segment)
        if history:
            updates.append((update._replace(segment=None), 0 if update.segment is None else count))
        if len(waiting) == CHUNK:
            encode()
    if waiting:
        encode()

    readings = {}
    if count:
        ends = range(1, count + 1) if history and model.network.config.causal else [count]
        readings = {reading.segments: reading for reading in read(model.network, torch.cat(embeddings)[None], ends)}
    earlier = [messages.progress(model, listener, update, readings.get(end)) for update, end in updates]
    return [*earlier, messages.final(model, listener, readings.get(count))]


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
