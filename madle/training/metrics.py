"""Measures of accuracy, with intervals from resampling speakers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from madle.corpora.features import Example
from madle.evidence.calibration import DURATIONS, RESAMPLES, Calibration, Outcome
from madle.evidence.scale import PHQ8
from madle.training.baselines import ridge_score

Array = NDArray[np.float64]


class Scored(NamedTuple):
    """A held-out recording with its scores (from `predict`), and the baselines of the same training set."""

    example: Example
    scores: list[float]
    baselines: dict[str, Any]

    @property
    def outcome(self) -> Outcome:
        recording = self.example.recording
        return Outcome(recording.speaker, recording.gender, recording.score, self.scores)


def speaker_weights(speakers: Sequence[str]) -> Array:
    """How often each recording is drawn: once in row 0, and with its speaker in each resample after."""
    names, which = np.unique(speakers, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    return np.vstack([np.ones(len(speakers)), draws[:, which]])


def with_interval(values: Array) -> dict[str, Any] | None:
    """Row 0 as the value, and the rest as its 95% interval. None where it is undefined."""
    resampled = values[1:][np.isfinite(values[1:])]
    if not np.isfinite(values[0]) or not len(resampled):
        return None
    return {"value": round(float(values[0]), 3), "interval": np.quantile(resampled, [0.025, 0.975]).round(3).tolist()}


def accuracy(scores: Array, labels: Array, weights: Array) -> dict[str, Any]:
    def mean(values: NDArray[Any]) -> Array:
        result: Array = weights @ values / weights.sum(1)
        return result

    errors, ill, flagged = scores - labels, labels >= PHQ8.cut_off, scores >= PHQ8.cut_off
    covariance = mean(scores * labels) - mean(scores) * mean(labels)
    with np.errstate(invalid="ignore", divide="ignore"):
        measures = {
            "mae": mean(abs(errors)),
            "rmse": np.sqrt(mean(errors**2)),
            "concordance": 2 * covariance / (2 * covariance + mean(errors**2)),  # Lin's
            "sensitivity": mean(ill & flagged) / mean(ill),
            "specificity": mean(~ill & ~flagged) / mean(~ill),
        }
    return {name: with_interval(values) for name, values in measures.items()}


def _group(calibration: Calibration, cases: Sequence[tuple[float, float, float]]) -> dict[str, Any]:
    """Error and interval for cases of (score, label, seconds of speech)."""
    scores, labels, _ = np.array(cases).T
    low, high = np.array([calibration.interval(score, seconds) for score, _, seconds in cases]).T
    measures = {
        "mae": abs(scores - labels),
        "bias": scores - labels,
        "coverage": (low <= labels) & (labels <= high),
        "width": high - low,
    }
    return {"recordings": len(cases), **{name: round(float(values.mean()), 3) for name, values in measures.items()}}


def measure(scored: Sequence[Scored], calibration: Calibration, unscored: int) -> dict[str, Any]:
    """Everything that `madle eval` prints, and that a card holds from cross-validation."""
    from scipy.stats import rankdata

    recordings = [item.example.recording for item in scored]
    labels = np.array([recording.score for recording in recordings])
    weights = speaker_weights([recording.speaker for recording in recordings])
    scores = {
        "model": np.array([item.scores[-1] for item in scored]),
        "constant": np.array([item.baselines["median"] for item in scored]),
        "ridge": np.array([ridge_score(item.baselines, item.example) for item in scored]),
    }
    ends = [(item.scores[-1], item.example.recording.score, item.example.seconds) for item in scored]
    constant = Calibration(half_widths=[float(np.mean([item.baselines["median_half_width"] for item in scored]))])
    varies = np.ptp(labels) > 0 and np.ptp(scores["model"]) > 0
    return {
        "recordings": len(scored),
        "speakers": len({recording.speaker for recording in recordings}),
        "no_estimate": unscored,
        **{name: accuracy(values, labels, weights) for name, values in scores.items()},
        "spearman": round(float(np.corrcoef(rankdata([scores["model"], labels], axis=1))[0, 1]), 3) if varies else None,
        "at_end": _group(calibration, ends),
        "constant_interval": _group(
            constant, [(c, y, DURATIONS[0]) for c, y in zip(scores["constant"], labels, strict=True)]
        ),
        "by_gender": {
            gender: _group(
                calibration, [end for end, own in zip(ends, recordings, strict=True) if own.gender == gender]
            )
            for gender in sorted({recording.gender for recording in recordings if recording.gender})
        },
        "by_speech_seconds": {
            str(seconds): _group(calibration, cases)
            for row, seconds in enumerate(DURATIONS)
            if (
                cases := [
                    (s.scores[row], s.example.recording.score, seconds) for s in scored if row < len(s.scores) - 1
                ]
            )
        },
    }
