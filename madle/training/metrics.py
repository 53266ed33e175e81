"""Statistics of scores against labels, with 95% intervals that treat each speaker as one draw."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from madle.evidence.verdict import RESAMPLES

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
LEAST_RESAMPLED = 5  # speakers. Resamples of fewer give an interval that is far too narrow.


class Case(NamedTuple):
    speaker: str
    score: float
    label: float
    interval: list[float] | None  # None for unfamiliar audio


def speaker_weights(speakers: Sequence[str]) -> Array:
    """How often each recording is drawn: once in row 0, and with its speaker in each resample after."""
    names, which = np.unique(speakers, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    return np.vstack([np.ones(len(speakers)), draws[:, which]])


def means(values: NDArray[Any], weights: Array) -> Array:
    """One for each row of weights."""
    result: Array = weights @ values / weights.sum(1)
    return result


def tidy(value: float) -> float:
    """Three decimals, or three digits of a smaller number."""
    return round(float(value), 3) if abs(value) >= 0.1 else float(f"{value:.3g}")


def with_interval(values: Array) -> dict[str, Any] | None:
    """Row 0 as the value, and the rest as its 95% interval. None where it is undefined."""
    resampled = values[1:][np.isfinite(values[1:])]
    if not np.isfinite(values[0]) or not len(resampled):
        return None
    return {"value": tidy(values[0]), "interval": [tidy(end) for end in np.quantile(resampled, [0.025, 0.975])]}


def accuracy(scores: Array, labels: Array, speakers: Sequence[str], cut_off: float | None) -> dict[str, Any]:
    """The slope and intercept are those of the labels' regression on the scores: ideally 1 and 0."""
    weights = speaker_weights(speakers)

    def mean(values: NDArray[Any]) -> Array:
        return means(values, weights)

    errors = scores - labels
    covariance = mean(scores * labels) - mean(scores) * mean(labels)
    variance = mean(scores**2) - mean(scores) ** 2
    with np.errstate(invalid="ignore", divide="ignore"):
        slope = np.where(variance > 1e-12 * mean(scores**2), covariance / variance, np.nan)
        measures = {
            "mae": mean(abs(errors)),
            "rmse": np.sqrt(mean(errors**2)),
            "concordance": (2 * covariance / (2 * covariance + mean(errors**2))).round(9) + 0.0,  # Lin's
            "calibration_slope": slope,
            "calibration_intercept": mean(labels) - slope * mean(scores),
        }
    found = {name: with_interval(values) for name, values in measures.items()}
    if cut_off is not None:
        found["sensitivity"] = _share(scores >= cut_off, labels >= cut_off, speakers, weights)
        found["specificity"] = _share(scores < cut_off, labels < cut_off, speakers, weights)
    return found


def _share(hits: Mask, among: Mask, speakers: Sequence[str], weights: Array) -> dict[str, Any] | None:
    """If all hit, or none, every resample agrees, and would claim a certainty that was not measured."""
    with np.errstate(invalid="ignore"):
        share = with_interval(means(hits & among, weights) / means(among, weights))
    if share and share["value"] in (0, 1):
        share["interval"] = wilson_interval(share["value"], len(set(np.array(speakers)[among])))
    return share


def spearman(scores: Array, labels: Array) -> float | None:
    from scipy.stats import spearmanr

    return tidy(spearmanr(scores, labels).statistic) if np.ptp(labels) and np.ptp(scores) else None


def wilson_interval(share: float, draws: int) -> list[float]:
    """Unlike resampling, it stays wide when a small group happens to have no miss."""
    z_squared = 1.959964**2
    centre = share + z_squared / (2 * draws)
    half = (z_squared * (share * (1 - share) + z_squared / (4 * draws)) / draws) ** 0.5
    return [round(end / (1 + z_squared / draws), 3) + 0.0 for end in (centre - half, centre + half)]


def group(cases: Sequence[Case]) -> dict[str, Any]:
    """Coverage and width are of the cases that have an interval."""
    errors = np.array([case.score - case.label for case in cases])
    speakers = [case.speaker for case in cases]
    mae = with_interval(means(abs(errors), speaker_weights(speakers)))
    assert mae is not None
    bounded = [(case.speaker, case.label, case.interval[0], case.interval[1]) for case in cases if case.interval]
    coverage = float(np.mean([low <= label <= high for _, label, low, high in bounded])) if bounded else None
    return {
        "recordings": len(cases),
        "speakers": len(set(speakers)),
        "unfamiliar": len(cases) - len(bounded),
        "mae": mae["value"],
        "mae_interval": mae["interval"] if len(set(speakers)) >= LEAST_RESAMPLED else None,
        "bias": tidy(errors.mean()),
        "coverage": None if coverage is None else round(coverage, 3),
        "coverage_interval": None if coverage is None else wilson_interval(coverage, len({own[0] for own in bounded})),
        "width": tidy(float(np.mean([high - low for *_, low, high in bounded]))) if bounded else None,
    }
