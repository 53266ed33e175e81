"""What a model must beat: the training median, and ridge regression on Mel statistics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from madle.corpora.example import Example, labelled
from madle.evidence.calibration import conformal_half_width
from madle.evidence.scale import Scale


def fit_baselines(train: Sequence[Example], scales: Sequence[Scale]) -> dict[str, Any]:
    """By target. As JSON, for the model's card, so that `eval` needs no training data."""
    return {scale.name: _fit(*labelled(train, target), scale) for target, scale in enumerate(scales)}


def _fit(train: Sequence[Example], labels: Sequence[float], scale: Scale) -> dict[str, Any]:
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import GroupKFold

    x, speakers = np.array([own.facts.statistics for own in train]), [own.recording.speaker for own in train]
    median, deviations = float(np.median(labels)), x.std(0) + 1e-6
    weights, intercept = np.zeros(x.shape[1]), median
    if (people := len(set(speakers))) > 2:
        # The penalty is chosen by leaving out a recording, or whole speakers if they have several.
        folds = list(GroupKFold(min(5, people)).split(x, labels, speakers)) if people < len(train) else None
        ridge = RidgeCV(np.logspace(-1, 4, 11), scoring="neg_mean_squared_error" if folds else None, cv=folds)
        ridge.fit(x / deviations, labels)
        weights, intercept = ridge.coef_ / deviations, float(ridge.intercept_)
    return {
        "median": median,
        "median_half_width": min(scale.span, conformal_half_width([abs(own - median) for own in labels], speakers)),
        "ridge_weights": weights.tolist(),
        "ridge_intercept": intercept,
    }


def ridge_score(baselines: dict[str, Any], example: Example) -> float:
    return float(np.dot(baselines["ridge_weights"], example.facts.statistics) + baselines["ridge_intercept"])
