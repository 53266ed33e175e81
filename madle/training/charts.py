"""The pictures of an evaluation's report."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from madle.results.types import Target

BINS = 5
BLUE, ORANGE = "#17629c", "#b45f06"


class Point(NamedTuple):
    """One visit in a person's chart. All are percentages, from the left and from the top."""

    x: float
    label: float | None
    estimate: float
    low: float
    high: float


def performance_picture(measures: dict[str, Any], predictions: Sequence[dict[str, Any]]) -> str:
    """An SVG file in base64: the calibration plot, then error and coverage by seconds of speech."""
    figure = Figure((9, 3.2), layout="constrained")
    calibration, errors, coverage = figure.subplots(1, 3)
    _calibration_plot(calibration, measures, predictions)
    groups = measures["by_speech_seconds"]
    for axes, name, reference, meaning in (
        (errors, "mae", measures["constant"]["mae"]["value"], "training median"),
        (coverage, "coverage", 0.9, "promised"),
    ):
        left_out = 1 if name == "coverage" else 0  # unfamiliar recordings have no interval
        counts = [group["recordings"] - left_out * group["unfamiliar"] for group in groups.values()]
        ticks = [f"{seconds}\nn={count}" for seconds, count in zip(groups, counts, strict=True)]
        axes.plot(ticks, [group[name] for group in groups.values()], "o-", color=BLUE)
        axes.axhline(reference, linestyle=":", color="grey", label=meaning)
        axes.set(xlabel="Seconds of speech", ylabel="MAE" if name == "mae" else "Coverage", ylim=(0, None))
        axes.legend(loc="lower right", fontsize="small")
    errors.set_ylim(0, 1.1 * errors.get_ylim()[1])
    coverage.set_ylim(0, 1.05)
    figure.savefig(picture := io.BytesIO(), format="svg")
    return base64.b64encode(picture.getvalue()).decode()


def _calibration_plot(axes: Axes, measures: dict[str, Any], predictions: Sequence[dict[str, Any]]) -> None:
    name, ends = measures["target"]["name"], np.array(measures["target"]["range"])
    pairs = [(own["scores"][name]["value"], own["labels"][name]) for own in predictions]
    points = np.array(sorted(pair for pair in pairs if pair[1] is not None))
    axes.plot(ends, ends, ":", color="grey", label="ideal")
    axes.plot(*points.T, ".", color=BLUE, alpha=0.35, clip_on=False)
    if slope := measures["model"]["calibration_slope"]:
        seen = points[[0, -1], 0]
        fitted = measures["model"]["calibration_intercept"]["value"] + slope["value"] * seen
        axes.plot(seen, fitted, color=ORANGE, label=f"slope {slope['value']:.2f}")
    if len(points) >= 3 * BINS:
        means = np.array([part.mean(0) for part in np.array_split(points, BINS)])
        axes.plot(*means.T, "s", color=ORANGE, label="means of fifths")
    axes.set(
        xlabel="Estimate", ylabel="Label", xlim=ends, ylim=(min(ends[0], *points[:, 1]), max(ends[1], *points[:, 1]))
    )
    axes.legend(loc="upper left", fontsize="x-small")


def visit_charts(target: Target, predictions: Sequence[dict[str, Any]]) -> dict[str, list[Point]]:
    """For each person with several visits. Each spans the whole scale, so that noise does not look like change."""
    visits = defaultdict(list)
    for prediction in predictions:
        if prediction["visit"] is not None:
            visits[prediction["speaker"]].append(prediction)
    return {person: _points(target, own) for person, own in visits.items() if len({v["visit"] for v in own}) > 1}


def _points(target: Target, predictions: Sequence[dict[str, Any]]) -> list[Point]:
    def height(score: float) -> float:
        return round(float(np.interp(score, target["range"], [100, 0])), 1)

    orders, points = sorted({own["visit_order"] for own in predictions}), []
    for own in sorted(predictions, key=lambda own: own["visit_order"]):
        label, score = own["labels"][target["name"]], own["scores"][target["name"]]
        x = round(100 * (orders.index(own["visit_order"]) + 0.5) / len(orders), 1)
        low, high = map(height, score["interval"])
        points.append(Point(x, None if label is None else height(label), height(score["value"]), low, high))
    return points
