"""The one-page report of `madle eval`."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from madle.checkpoint import Checkpoint
from madle.evidence.scale import PHQ8
from madle.results.report import write_page
from madle.training.tables import accuracy_table, counts_text, groups_table


def write_evaluation(path: Path, title: str, model: Checkpoint, result: dict[str, Any]) -> None:
    figure = Figure((9, 3), layout="constrained")
    scatter, errors, coverage = figure.subplots(1, 3)
    labels, scores = np.array([(item["score"], item["phq8"]) for item in result["predictions"]]).T
    scatter.vlines(labels, *np.array([item["interval"] for item in result["predictions"]]).T, alpha=0.12)
    scatter.plot(labels, scores, ".")
    ends = (PHQ8.lowest, PHQ8.highest)
    scatter.plot(ends, ends, ":", color="grey")
    scatter.set(xlabel="Label", ylabel="Estimate and interval", xlim=ends, ylim=ends)

    groups = result["by_speech_seconds"]
    for axes, name, reference, meaning in (
        (errors, "mae", result["constant"]["mae"]["value"], "training median"),
        (coverage, "coverage", 0.9, "promised"),
    ):
        left_out = 1 if name == "coverage" else 0  # unfamiliar recordings have no interval
        counts = [group["recordings"] - left_out * group["unfamiliar"] for group in groups.values()]
        ticks = [f"{seconds}\nn={count}" for seconds, count in zip(groups, counts, strict=True)]
        axes.plot(ticks, [group[name] for group in groups.values()], "o-")
        axes.axhline(reference, linestyle=":", color="grey", label=meaning)
        axes.set(xlabel="Seconds of speech", ylabel="MAE" if name == "mae" else "Coverage", ylim=(0, None))
        axes.legend(loc="lower right")
    coverage.set_ylim(0, 1.05)

    figure.savefig(picture := io.BytesIO(), format="svg")
    write_page(
        path,
        "evaluation.html",
        title=title,
        result=result,
        tables=[accuracy_table(result), groups_table(result)],
        counts=counts_text(result),
        plots=base64.b64encode(picture.getvalue()).decode(),
    )
