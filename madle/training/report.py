"""The report of `madle eval` and `madle train`, to attach to a paper."""

from collections import Counter
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from madle.checkpoint import Checkpoint
from madle.corpora.records import Note, note_lines
from madle.results.report import write_page
from madle.training.charts import performance_picture, visit_charts
from madle.training.methods import methods
from madle.training.tables import (
    Table,
    accuracy_table,
    change_text,
    counts_text,
    groups_table,
    quoted_for,
    result_text,
    warnings_of,
)


def write_evaluation(path: Path, title: str, model: Checkpoint, result: dict[str, Any]) -> None:
    targets = [
        {
            **measures["target"],
            "result": result_text(measures),
            "is_sound": measures["target"]["validated"] and not warnings_of(measures),
            "counts": counts_text(measures),
            "tables": [accuracy_table(measures, quoted_for(result, name)), groups_table(measures)],
            "picture": performance_picture(measures, result["predictions"]),
            "change": change_text(measures),
            "people": visit_charts(measures["target"], result["predictions"]),
        }
        for name, measures in result["targets"].items()
    ]
    write_page(
        path,
        "evaluation.html",
        title=title,
        today=date.today().isoformat(),
        methods=methods(model, result),
        flow=flow_table(result["flow"]),
        missing=missing_table(result["missing"]),
        characteristics=characteristics_table(result),
        targets=targets,
        warnings=note_lines(Note(**note) for note in result["notes"]),
    )


def flow_table(flow: dict[str, Any]) -> Table:
    steps = [
        ("Listed", flow["listed"]),
        *((f"Left out: {step['reason']}", step) for step in flow["left_out"]),
        ("Analysed", flow["analysed"]),
    ]
    return [["", "Recordings", "People"], *([name, str(own["recordings"]), str(own["people"])] for name, own in steps)]


def missing_table(missing: list[dict[str, Any]]) -> Table:
    rows = [
        [own["variable"], f"{own['missing']} ({own['missing'] / own['of']:.0%})", str(own["of"])] for own in missing
    ]
    return [["", "Missing", "Of recordings"], *rows]


def characteristics_table(result: dict[str, Any]) -> Table:
    predictions = result["predictions"]
    genders = Counter({own["speaker"]: own["gender"] or "not given" for own in predictions}.values())
    rows = [
        ["", "The analysed recordings"],
        ["People by gender", ", ".join(f"{gender}: {count}" for gender, count in sorted(genders.items()))],
        ["Recordings a person", _spread(list(Counter(own["speaker"] for own in predictions).values()))],
        ["Seconds of speech", _spread([own["speech_seconds"] for own in predictions])],
    ]
    for name, measures in result["targets"].items():
        target = measures["target"]
        labels = [own["labels"][name] for own in predictions if own["labels"][name] is not None]
        rows.append([target["title"], _spread(labels)])
        if target["cut_off"] is not None:
            high = sum(label >= target["cut_off"] for label in labels)
            rows.append([f"{target['title']} of {target['cut_off']:g} or more", f"{high} of {len(labels)}"])
    return rows


def _spread(values: list[float]) -> str:
    least, lower, median, upper, most = (f"{own:.4g}" for own in np.percentile(values, [0, 25, 50, 75, 100]))
    return f"median {median}, quartiles {lower} to {upper}, range {least} to {most}"
