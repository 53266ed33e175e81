"""The whole-recording pass over cached features."""

from typing import NamedTuple

import torch

from madle.audio.grid import Floats
from madle.checkpoint import Checkpoint
from madle.corpora.example import Example
from madle.evidence.outcome import DURATIONS
from madle.model.network import Network
from madle.model.reading import read
from madle.model.tally import Probe, Tally
from madle.results.judge import Judge


class Prediction(NamedTuple):
    """Each list of scores has one for each target, not yet clamped to its scale."""

    scores: list[list[float]]  # after each of DURATIONS that the recording reaches, then at its end
    probe_scores: list[float] | None  # of the probe alone, at the end


@torch.no_grad()
def predict(network: Network, probe: Probe | None, example: Example) -> Prediction:
    ends, features = _ends(example), torch.from_numpy(example.whole())
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # rounding could flip a top-K choice
        embeddings = network.encoder(features.to(network.label_centre.device))
        readings = read(network, embeddings, network.encoder.summary(features).numpy(), ends)
    tally, scores = Tally(network.config, probe), []
    for end in ends:
        for reading in readings[tally.segments : end]:
            tally.add(reading)
        scores.append(tally.scores)
    return Prediction(scores, probe(tally.profile).tolist() if probe else None)


def summaries_of(network: Network, example: Example) -> Floats:
    """Each segment's. They depend on no trained weight."""
    return network.encoder.summary(torch.from_numpy(example.whole())).numpy()


def flags_of(model: Checkpoint, example: Example) -> list[list[str]]:
    """At the points of a prediction, with the front end's flags as they stood at the end."""
    judge, flags, heard = Judge(model), [], 0
    summaries = summaries_of(model.network, example)
    for end in _ends(example):
        for summary in summaries[heard:end]:
            judge.add(summary)
        flags.append(judge.flags(example.facts.quality))
        heard = end
    return flags


def _ends(example: Example) -> list[int]:
    segment_seconds = example.seconds // example.segments
    return [*(seconds // segment_seconds for seconds in DURATIONS if seconds <= example.seconds), example.segments]
