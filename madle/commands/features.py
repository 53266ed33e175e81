"""`madle features`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from madle.commands.cohort import check_choices, cohort_options, hearings_of, read_inputs, write_all
from madle.errors import MadleError
from madle.measures.names import DECIMALS
from madle.results.wording import HINTS

COLUMNS = ("path", "audio_seconds", *DECIMALS, "quality", "reason", "error", "notes")


@click.command()
@cohort_options
@click.option("--embeddings", is_flag=True, help="Add the model's encoder features, pooled over each recording.")
def features(
    model: Path | None,
    voice_model: str | None,
    as_json: bool,
    as_csv: bool,
    jobs: int | None,
    scheduler: str | None,
    embeddings: bool,
    **options: Any,
) -> None:
    """Measure the participant's timing and voice, with no model.

    INPUT is a recording, a folder or a manifest. - is standard input.
    """
    check_choices(as_json, as_csv, jobs, scheduler)
    if model and not embeddings:
        raise MadleError("the measures need no model; add --embeddings, or leave out --model")
    if embeddings and not (as_json or as_csv):
        raise MadleError("an embedding is hundreds of numbers; add --csv or --json")
    entries = read_inputs(model, **options)

    from madle.cohort import output
    from madle.cohort.tasks import Measuring
    from madle.cohort.workers import choose_workers

    hearings = hearings_of(entries)
    with choose_workers(Measuring(model, voice_model, embeddings=embeddings), hearings, jobs, scheduler) as workers:
        embedding = [f"embedding_{place}" for place in range(workers.start())]
        if as_csv:
            write = output.csv_writer([*COLUMNS, *embedding], _cells, entries)
        else:
            write = output.write_json if as_json else output.text_writer(_words)
        failures = write_all(entries, workers.outcomes(hearings), write)
    sys.exit(1 if failures else 0)


def _cells(line: Mapping[str, Any]) -> dict[str, Any]:
    embedding = {f"embedding_{place}": value for place, value in enumerate(line.get("embedding") or ())}
    return {**line.get("measures", {}), **embedding}


def _words(line: Mapping[str, Any]) -> str:
    if "error" in line:
        return "error, not measured"
    if line["reason"]:
        return f"no measures. {line['reason']}"
    heading = " ".join([f"{line['audio_seconds']:.0f} s of audio.", *(HINTS[flag] for flag in line["quality"])])
    rows = [f"  {name:28} {'unknown' if value is None else value}" for name, value in line["measures"].items()]
    return "\n".join([heading, *rows])
