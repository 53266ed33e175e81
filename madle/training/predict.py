"""The whole-recording pass over cached features."""

from collections.abc import Sequence

import torch

from madle.corpora.features import Example
from madle.evidence.scale import PHQ8
from madle.model.network import Network


@torch.no_grad()
def predict(network: Network, example: Example, durations: Sequence[int] = ()) -> list[float]:
    """The score after each of `durations` seconds of speech that the recording reaches, then at its end."""
    ends = [seconds // example.front_end.segment_seconds for seconds in durations if seconds <= example.seconds]
    mel = torch.from_numpy(example.whole()).to(network.label_centre.device)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # rounding could flip a top-K choice
        scores: torch.Tensor = network(mel[None], [*ends, example.segments])
    return [PHQ8.clamp(score) for score in scores[0].tolist()]
