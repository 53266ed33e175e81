"""What a model must beat: the training median, and ridge regression on Mel statistics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from madle.corpora.example import Example
from madle.evidence.calibration import conformal_half_width
from madle.evidence.scale import PHQ8


def fit_baselines(train: Sequence[Example]) -> dict[str, Any]:
    """As JSON, for the model's card, so that `eval` needs no training data."""
    from sklearn.linear_model import RidgeCV

    x = np.array([example.facts.statistics for example in train])
    labels = np.array([example.recording.score for example in train])
    median, scale = float(np.median(labels)), x.std(0) + 1e-6
    weights, intercept = np.zeros(x.shape[1]), median
    if len(train) > 2:
        ridge = RidgeCV(np.logspace(-1, 4, 11)).fit(x / scale, labels)  # the penalty by leave-one-out
        weights, intercept = ridge.coef_ / scale, float(ridge.intercept_)
    residuals = {example.recording.speaker: abs(example.recording.score - median) for example in train}
    return {
        "median": median,
        "median_half_width": conformal_half_width(list(residuals.values())),
        "ridge_weights": weights.tolist(),
        "ridge_intercept": intercept,
    }


def ridge_score(baselines: dict[str, Any], example: Example) -> float:
    return PHQ8.clamp(
        float(np.dot(baselines["ridge_weights"], example.facts.statistics) + baselines["ridge_intercept"])
    )
