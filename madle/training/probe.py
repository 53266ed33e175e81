"""Ridge regression on each recording's profile. It is steadier than the network, and a baseline for it."""

from collections.abc import Sequence

import numpy as np

from madle.audio.grid import Floats
from madle.corpora.example import Example
from madle.evidence.familiarity import deviations
from madle.model.network import Network
from madle.model.tally import Probe
from madle.training.predict import summaries_of

PENALTIES = np.logspace(-2, 2, 9)  # for each feature
FOLDS = 5
CHANNEL_WEIGHT = 2.0  # what a channel does to a profile is exaggerated so much, which teaches the probe to ignore it


def fit_probe(network: Network, train: Sequence[Example], with_copies: bool, start: Probe | None = None) -> Probe:
    """With `start`, it corrects that probe, and by no more than the new recordings bear out."""
    versions = [[example, *(example.copies if with_copies else ())] for example in train]
    found = [np.array([summaries_of(network, version).mean(0) for version in own]) for own in versions]
    speakers = [example.recording.speaker for example in train]
    return ridge(found, np.array([example.recording.score for example in train]), speakers, start)


def ridge(versions: Sequence[Floats], labels: Floats, speakers: Sequence[str], start: Probe | None) -> Probe:
    """`versions` holds each recording's profile in each channel. The penalty is chosen on held-out speakers."""
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GroupKFold

    counts = [len(own) for own in versions]
    scale = deviations(np.concatenate(versions))
    stretched = np.concatenate([own.mean(0) + CHANNEL_WEIGHT * (own - own.mean(0)) for own in versions])
    start = start or Probe(np.zeros_like(scale), 0.0)
    x, y = stretched / scale, np.repeat(labels, counts) - (stretched @ start.weights + start.intercept)
    weights, groups = np.repeat(np.reciprocal(counts, dtype=float), counts), np.repeat(speakers, counts)
    penalties = PENALTIES * x.shape[1]

    errors = np.zeros(len(penalties))
    if len(set(speakers)) > 1:
        each_penalty = np.tile(y[:, None], len(penalties))
        for kept, held in GroupKFold(min(FOLDS, len(set(speakers)))).split(x, y, groups):
            fitted = Ridge(penalties).fit(x[kept], each_penalty[kept], weights[kept])
            errors += weights[held] @ abs(fitted.predict(x[held]) - each_penalty[held])
    fitted = Ridge(penalties[errors.argmin()]).fit(x, y, weights)
    return Probe((start.weights + fitted.coef_ / scale).astype(np.float32), start.intercept + float(fitted.intercept_))
