"""One target's measures as tables and sentences, for the terminal and the report."""

from collections.abc import Sequence
from typing import Any

from madle.evidence.calibration import COVERAGE

Table = list[list[str]]

MEASURES = {
    "mae": "MAE",
    "rmse": "RMSE",
    "concordance": "Concordance",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "sensitivity": "Sensitivity at {cut_off:g}",
    "specificity": "Specificity at {cut_off:g}",
}
IN_POINTS = ("mae", "rmse", "calibration_intercept")  # of the scale; the others are ratios
PREDICTORS = {
    "model": "This model",
    "constant": "Training median",
    "ridge": "Ridge on Mel statistics",
    "probe": "Linear probe on its features",
}
OWN_COVERAGE = "These same errors set the intervals' width, so their overall coverage is not independent evidence."


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Columns are padded, so it reads well in a terminal too."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "".join(f"| {' | '.join(map(str.ljust, cells, widths))} |\n" for cells in lines)


def with_range(value: float, interval: Sequence[float] | None, form: str) -> str:
    return f"{value:{form}} ({interval[0]:{form}} to {interval[1]:{form}})" if interval else f"{value:{form}}"


def accuracy_table(measures: dict[str, Any], quoted: dict[str, float] | None = None) -> Table:
    predictors = [name for name in PREDICTORS if name in measures]
    rows = [
        ["With 95% intervals", *(PREDICTORS[name] for name in predictors), *(["The paper (quoted)"] if quoted else [])]
    ]
    for name, title in MEASURES.items():
        if name in measures["model"]:
            form = _points(measures) if name in IN_POINTS else ".2f"
            found = [measures[who][name] for who in predictors]
            cells = [with_range(own["value"], own["interval"], form) if own else "undefined" for own in found]
            if name.startswith("calibration"):  # a constant has no slope, though each fold has its own constant
                cells[predictors.index("constant")] = ""
            rows.append([title.format(**measures["target"]), *cells, *([str(quoted.get(name, ""))] if quoted else [])])
    return rows


def groups_table(measures: dict[str, Any]) -> Table:
    groups = [
        ("At the end", measures["at_end"]),
        *((f"After {seconds} s of speech", group) for seconds, group in measures["by_speech_seconds"].items()),
        *((f"Gender {gender}", group) for gender, group in measures["by_gender"].items()),
        *((f"{heading} {name}", group) for heading, own in measures["by"].items() for name, group in own.items()),
        *((f"Imitated {channel}", group) for channel, group in measures["by_channel"].items()),
        ("Training median", measures["constant_interval"]),
    ]
    header = ["", "Recordings", "People", "MAE", "Bias", "Unfamiliar", "Coverage of 90% interval", "Width"]
    rows = [header, *([title, *_cells(group, _points(measures))] for title, group in groups)]
    if measures["calibrates_itself"]:  # its recordings define what is familiar
        rows = [[cell for cell, title in zip(row, header, strict=True) if title != "Unfamiliar"] for row in rows]
    return rows


def counts_text(measures: dict[str, Any]) -> str:
    return (
        f"{measures['recordings']} recordings of {measures['speakers']} speakers were scored, and "
        f"{measures['no_estimate']} got no estimate. Spearman correlation {_correlation(measures)}."
        + (f" {OWN_COVERAGE}" if measures["calibrates_itself"] else "")
    )


def result_text(measures: dict[str, Any]) -> str:
    """These recordings' own result, which may differ from the evidence that the model came with."""
    form, model = _points(measures), measures["model"]["mae"]
    text = (
        f"Here, MAE {with_range(model['value'], model['interval'], form)} against "
        f"{measures['constant']['mae']['value']:{form}} for the training median."
    )
    return " ".join([text, *warnings_of(measures)])


def warnings_of(measures: dict[str, Any]) -> list[str]:
    ends, found = measures["at_end"], []
    if measures["model"]["mae"]["value"] >= measures["constant"]["mae"]["value"]:
        found.append("On these people, the model is no better than a constant.")
    if ends["coverage"] is not None and ends["coverage_interval"][1] < COVERAGE:
        found.append(f"Its 90% interval covered only {ends['coverage']:.0%} of them; run madle calibrate.")
    if 2 * ends["unfamiliar"] > ends["recordings"]:
        found.append("Most of this audio is unfamiliar to the model, so it got no interval.")
    return found


def change_text(measures: dict[str, Any]) -> str:
    if not (change := measures["change"]):
        return ""
    form = _points(measures)
    text = (
        f"Change between visits, in {change['recordings']} pairs of {change['speakers']} people: MAE "
        f"{with_range(change['mae'], change['mae_interval'], form)} against {change['no_change_mae']:{form}} for no "
        f"change, Spearman correlation {_correlation(change)}."
    )
    if change["coverage"] is not None:
        text += f" Its 90% interval covered {change['coverage']:.0%}, with a width of {change['width']:{form}}."
    return f"{text} The model's evidence on change: {change['evidence']}"


def measures_text(result: dict[str, Any]) -> str:
    """Of all the targets."""
    parts = []
    for name, measures in result["targets"].items():
        target = measures["target"]
        parts.append("{}, from {:g} to {:g}\n".format(target["title"], *target["range"]))
        parts += map(markdown, (accuracy_table(measures, quoted_for(result, name)), groups_table(measures)))
        parts += filter(None, (counts_text(measures), change_text(measures), result_text(measures)))
        parts.append(f"The model's evidence: {target['evidence']}\n")
    return "\n".join(parts)


def quoted_for(result: dict[str, Any], target: str) -> dict[str, float] | None:
    return result["quoted_from_paper"] if target == "phq8" else None


def _points(measures: dict[str, Any]) -> str:
    """The format of an error on this scale."""
    return f".{measures['target']['decimals'] + 1}f"


def _correlation(measures: dict[str, Any]) -> str:
    return "undefined" if measures["spearman"] is None else f"{measures['spearman']:.2f}"


def _cells(group: dict[str, Any], form: str) -> list[str]:
    counts = [str(group["recordings"]), str(group["speakers"])]
    errors = [
        with_range(group["mae"], group["mae_interval"], form),
        f"{group['bias']:+{form}}",
        str(group["unfamiliar"]),
    ]
    if group["coverage"] is None:
        return [*counts, *errors, "no interval", ""]
    return [
        *counts,
        *errors,
        with_range(group["coverage"], group["coverage_interval"], ".0%"),
        f"{group['width']:{form}}",
    ]
