"""The measures of `metrics.measure` as tables, for the terminal and the report."""

from collections.abc import Sequence
from typing import Any

Table = list[list[str]]

MEASURES = {
    "mae": "MAE",
    "rmse": "RMSE",
    "concordance": "Concordance",
    "sensitivity": "Sensitivity at 10",
    "specificity": "Specificity at 10",
}
PREDICTORS = {
    "model": "This model",
    "constant": "Training median",
    "ridge": "Ridge on Mel statistics",
    "probe": "Linear probe on its features",
}


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Columns are padded, so it reads well in a terminal too."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "".join(f"| {' | '.join(map(str.ljust, cells, widths))} |\n" for cells in lines)


def with_range(measure: dict[str, Any] | None) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(measure["value"], *measure["interval"]) if measure else "undefined"


def measures_tables(result: dict[str, Any]) -> tuple[Table, Table]:
    predictors = [name for name in PREDICTORS if name in result]
    accuracy = [["With 95% intervals", *(PREDICTORS[name] for name in predictors)]]
    accuracy += [[title, *(with_range(result[who][name]) for who in predictors)] for name, title in MEASURES.items()]
    if quoted := result.get("quoted_from_paper"):
        column = ["The paper (quoted)", *(str(quoted.get(name, "")) for name in MEASURES)]
        accuracy = [[*row, cell] for row, cell in zip(accuracy, column, strict=True)]
    groups = {
        "At the end": result["at_end"],
        **{f"After {seconds} s of speech": group for seconds, group in result["by_speech_seconds"].items()},
        **{f"Gender {gender}": group for gender, group in result["by_gender"].items()},
        **{f"Imitated {channel}": group for channel, group in result["by_channel"].items()},
        "Training median": result["constant_interval"],
    }
    header = ["", "Recordings", "MAE", "Bias", "Unfamiliar", "Coverage of 90% interval", "Width"]
    intervals = [header, *([title, *_cells(group)] for title, group in groups.items())]
    if "predictions" not in result:  # a calibration's own recordings define what is familiar
        intervals = [row[: header.index("Unfamiliar")] + row[header.index("Unfamiliar") + 1 :] for row in intervals]
    return accuracy, intervals


def _cells(group: dict[str, Any]) -> list[str]:
    errors = [str(group["recordings"]), f"{group['mae']:.2f}", f"{group['bias']:+.2f}", str(group["unfamiliar"])]
    if group["coverage"] is None:
        return [*errors, "no interval", ""]
    return [*errors, f"{group['coverage']:.0%}", f"{group['width']:.1f}"]


def counts_text(result: dict[str, Any]) -> str:
    spearman = "undefined" if result["spearman"] is None else f"{result['spearman']:.2f}"
    return (
        f"{result['recordings']} recordings of {result['speakers']} speakers were scored, and "
        f"{result['no_estimate']} got no estimate. Spearman correlation {spearman}."
    )


def measures_text(result: dict[str, Any]) -> str:
    return "\n".join([*map(markdown, measures_tables(result)), counts_text(result)])
