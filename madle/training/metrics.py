"""Measures of accuracy, with intervals from resampling speakers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from madle.checkpoint import Checkpoint
from madle.corpora.example import Example
from madle.evidence.calibration import RESAMPLES
from madle.evidence.outcome import AS_RECORDED, DURATIONS, Outcome
from madle.evidence.scale import PHQ8
from madle.training.baselines import ridge_score
from madle.training.predict import flags_of

Array = NDArray[np.float64]


class Scored(NamedTuple):
    """A held-out recording or a copy of it, with the scores of the model and of its baselines."""

    example: Example
    outcome: Outcome
    baselines: dict[str, Any]
    probe_score: float | None


class Case(NamedTuple):
    score: float
    label: float
    interval: list[float] | None  # None for unfamiliar audio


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


def cases_of(model: Checkpoint, item: Scored) -> list[Case]:
    """What a user would have seen after each of DURATIONS that the recording reaches, then at its end."""
    outcome, cases = item.outcome, []
    durations = [*DURATIONS[: outcome.durations], item.example.seconds]
    for score, seconds, flags in zip(outcome.scores, durations, flags_of(model, item.example), strict=True):
        interval = None if "unfamiliar" in flags else model.calibration.interval(round(score, 2), seconds)
        cases.append(Case(score, outcome.label, interval))
    return cases


def _group(cases: Sequence[Case]) -> dict[str, Any]:
    """Coverage and width are of the cases that have an interval."""
    errors = np.array([case.score - case.label for case in cases])
    bounded = [(case.label, *case.interval) for case in cases if case.interval]
    measures: dict[str, Any] = {
        "mae": abs(errors),
        "bias": errors,
        "coverage": [low <= label <= high for label, low, high in bounded],
        "width": [high - low for _, low, high in bounded],
    }
    means = {name: round(float(np.mean(values)), 3) if len(values) else None for name, values in measures.items()}
    return {"recordings": len(cases), "unfamiliar": len(cases) - len(bounded), **means}


def _groups(named_cases: Iterable[tuple[str | None, Case]]) -> dict[str, Any]:
    by_name: defaultdict[str, list[Case]] = defaultdict(list)
    for name, case in named_cases:
        if name:
            by_name[name].append(case)
    return {name: _group(cases) for name, cases in by_name.items()}


def _constant_case(item: Scored) -> Case:
    median, half = item.baselines["median"], item.baselines["median_half_width"]
    return Case(median, item.outcome.label, [PHQ8.clamp(median - half), PHQ8.clamp(median + half)])


def _spearman(scores: Array, labels: Array) -> float | None:
    from scipy.stats import spearmanr

    return round(float(spearmanr(scores, labels).statistic), 3) if np.ptp(labels) and np.ptp(scores) else None


def measure(model: Checkpoint, everything: Sequence[Scored], unscored: int) -> dict[str, Any]:
    """Everything that `madle eval` prints, and that a card holds. Altered copies count only in `by_channel`."""
    scored = [item for item in everything if item.outcome.channel == AS_RECORDED]
    copies = [item for item in everything if item.outcome.channel != AS_RECORDED]
    labels = np.array([item.outcome.label for item in scored])
    speakers = [item.outcome.speaker for item in scored]
    scores = {
        "model": np.array([item.outcome.scores[-1] for item in scored]),
        "constant": np.array([item.baselines["median"] for item in scored]),
        "ridge": np.array([ridge_score(item.baselines, item.example) for item in scored]),
    }
    if model.probe:
        scores["probe"] = np.array([item.probe_score for item in scored])
    weights = speaker_weights(speakers)
    cases = [cases_of(model, item) for item in scored]
    by_gender = _groups((item.outcome.gender, own[-1]) for item, own in zip(scored, cases, strict=True))
    return {
        "recordings": len(scored),
        "speakers": len(set(speakers)),
        "no_estimate": unscored,
        **{name: accuracy(values, labels, weights) for name, values in scores.items()},
        "spearman": _spearman(scores["model"], labels),
        "at_end": _group([own[-1] for own in cases]),
        "constant_interval": _group([_constant_case(item) for item in scored]),
        "by_gender": dict(sorted(by_gender.items())),
        "by_speech_seconds": _groups((str(DURATIONS[row]), case) for own in cases for row, case in enumerate(own[:-1])),
        "by_channel": _groups((item.outcome.channel, cases_of(model, item)[-1]) for item in copies),
    }
