"""A study's table as Markdown, CSV and a plot."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from madle.studies.tables import TABLES
from madle.support.files import replacing, write_text
from madle.training.tables import markdown

Record = dict[str, Any]


def write_table(name: str, records: Sequence[Record], caption: str, stem: Path) -> str:
    """Writes `stem` with .md, .csv and .png, and returns the Markdown."""
    table = TABLES[name]
    splits = {record["split"]: [own for own in records if own["split"] == record["split"]] for record in records}
    text = f"## Table {name}: {table.title}\n\n{caption} Quoted figures are the paper's.\n"
    for rows in splits.values():
        header = [
            "Row",
            "MAE",
            "RMSE",
            "MAE minus the full model's (95%)",
            f"Quoted MAE / RMSE, {table.quoted_on} test",
        ]
        text += "\nOn {speakers} {split} speakers; mean ± standard deviation over {seeds} seed(s).\n\n".format(
            **rows[0]
        )
        text += markdown([header, *map(_cells, rows)])
    write_text(stem.with_suffix(".md"), text)

    with replacing(stem.with_suffix(".csv")) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)

    figure = Figure((3 + 4.5 * len(splits), 1.4 + 0.32 * len(records) / len(splits)), layout="constrained")
    for axes, (split, rows) in zip(
        figure.subplots(1, len(splits), sharey=True, squeeze=False)[0], splits.items(), strict=True
    ):
        names, lows, highs, values = (
            [row[key] for row in rows] for key in ("row", "difference_low", "difference_high", "mae_difference")
        )
        axes.axvline(0, color="grey", linestyle=":")
        axes.hlines(names, lows, highs)
        axes.plot(values, names, "o")
        axes.set(xlabel="MAE minus the full model's, with its 95% interval", title=f"Table {name}, {split} speakers")
        axes.yaxis.set_inverted(True)
    with replacing(stem.with_suffix(".png")) as temporary:
        figure.savefig(temporary, dpi=120)
    return text


def _cells(record: Record) -> list[str]:
    spread = [
        f"{record[name]:.2f}" + (f" ± {sd:.2f}" if (sd := record[f"{name}_sd"]) else "") for name in ("mae", "rmse")
    ]
    differs = record["difference_low"] or record["difference_high"]
    difference = (
        "{mae_difference:+.2f} ({difference_low:+.2f} to {difference_high:+.2f})".format(**record) if differs else ""
    )
    quoted = "{quoted_mae:.2f} / {quoted_rmse:.2f}".format(**record) if record["quoted_mae"] else ""
    return [record["row"], *spread, difference, quoted]
