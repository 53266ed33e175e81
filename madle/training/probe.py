"""Ridge regression on each recording's profile. It is steadier than the network, and a baseline for it."""

from collections.abc import Sequence

import numpy as np

from madle.audio.grid import Floats
from madle.corpora.example import Example, labelled
from madle.evidence.familiarity import deviations
from madle.model.network import Network
from madle.model.tally import Probe
from madle.training.predict import summaries_of

PENALTIES = np.logspace(-2, 2, 9)  # for each feature
FOLDS = 5
CHANNEL_WEIGHT = 2.0  # what a channel does to a profile is exaggerated so much, which teaches the probe to ignore it


def fit_probe(network: Network, train: Sequence[Example], with_copies: bool, starts: Sequence[Probe | None]) -> Probe:
    """A target with a start corrects that probe, and by no more than the new recordings bear out."""
    profiles = {}
    for example in train:
        versions = [example, *(example.copies if with_copies else ())]
        profiles[example.file] = np.array([summaries_of(network, version).mean(0) for version in versions])
    rows = []
    for target, start in enumerate(starts):
        examples, labels = labelled(train, target)
        speakers = [example.recording.speaker for example in examples]
        rows.append(ridge([profiles[example.file] for example in examples], np.array(labels), speakers, start))
    return Probe(np.stack([row.weights for row in rows]), np.stack([row.intercept for row in rows]))


def ridge(versions: Sequence[Floats], labels: Floats, speakers: Sequence[str], start: Probe | None) -> Probe:
    """One target's row. `versions` holds each recording's profile in each channel. Held-out people set the penalty."""
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GroupKFold

    counts = [len(own) for own in versions]
    scale = deviations(np.concatenate(versions))
    stretched = np.concatenate([own.mean(0) + CHANNEL_WEIGHT * (own - own.mean(0)) for own in versions])
    start = start or Probe(np.zeros_like(scale), np.zeros((), np.float32))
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
    weights, intercept = start.weights + fitted.coef_ / scale, start.intercept + fitted.intercept_
    return Probe(np.asarray(weights, np.float32), np.asarray(intercept, np.float32))
