"""`madle info`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from madle.commands import shell

if TYPE_CHECKING:
    from madle.checkpoint import Checkpoint
    from madle.evidence.calibration import Calibration


@click.command()
@shell.model_option
@click.option("--json", "as_json", is_flag=True)
@click.option("--seconds", type=click.IntRange(10, 14400), default=60, help="The speech to count FLOPs for.")
def info(model: Path | None, as_json: bool, seconds: int) -> None:
    """Show a model's evidence, card and size."""
    from madle.checkpoint import Checkpoint

    checkpoint = Checkpoint.load(model)
    facts = _facts(checkpoint, seconds)
    if as_json:
        return click.echo(json.dumps(facts))
    for name, text in _lines(facts, checkpoint.network.config.streaming_obstacles()):
        click.echo(f"{name:11s} {text or 'none'}")


def _facts(model: "Checkpoint", seconds: int) -> dict[str, Any]:
    from madle.results import messages
    from madle.studies.cost import count_cost

    targets = [
        {
            **messages.target(own),
            "intervals": _intervals(own),
            "change": {
                "validated": own.change.validated,
                "evidence": own.change.evidence,
                "intervals": _intervals(own.change),
            },
        }
        for own in model.calibrations
    ]
    return {
        **messages.summary(model),
        "targets": targets,
        "format": model.format,
        "encoder": model.extractor.name,
        "accepted_flags": model.calibration.accepted_flags,
        "flags_unfamiliar": model.familiarity is not None,
        **count_cost(model, seconds),
        "streams": not model.network.config.streaming_obstacles(),
        "model": vars(model.network.config),
        "front_end": vars(model.front_end),
        "intervals": _intervals(model.calibration),
        "card": model.card,
    }


def _intervals(calibration: "Calibration") -> list[dict[str, float]]:
    from madle.evidence.outcome import DURATIONS

    return [
        {"speech_seconds": duration, "speakers": count, "half_width": round(half, calibration.scale.decimals + 1)}
        for duration, count, half in zip(DURATIONS, calibration.speakers, calibration.half_widths, strict=False)
    ]


def _lines(facts: dict[str, Any], obstacles: list[str]) -> list[tuple[str, str]]:
    def widths(intervals: list[dict[str, float]]) -> str:
        return "; ".join("±{half_width} from {speech_seconds} s (n = {speakers})".format(**row) for row in intervals)

    card = facts["card"]
    lines = [("Model", f"{facts['id']} (format {facts['format']})"), ("Encoder", facts["encoder"])]
    for target in facts["targets"]:
        change = target["change"]
        lines.append(("Target", "{}, from {:g} to {:g}".format(target["title"], *target["range"])))
        lines.append(("Evidence", target["evidence"] if facts["targets"][1:] else facts["evidence"]))
        lines.append(("Intervals", widths(target["intervals"])))
        lines.append(("Change", f"{change['evidence']} {widths(change['intervals'])}".strip()))
    return [
        *lines,
        (
            "Trained on",
            "{corpus}: {speakers} speakers, {speech_hours} h of speech".format(**card) if card else "unknown",
        ),
        ("Terms", card.get("terms", "unknown")),
        ("Scale", card.get("scale", "unknown")),
        ("Accepts", ", ".join(facts["accepted_flags"]) or "no flagged audio"),
        (
            "Unfamiliar",
            "audio is flagged" if facts["flags_unfamiliar"] else "audio is not flagged; see madle calibrate",
        ),
        ("Parameters", f"{facts['parameters']:,}"),
        ("FLOPs", f"{facts['flops'] / 1e9:.2f} G for one pass over {facts['flops_speech_seconds']} s of speech"),
        ("Streams", f"no ({', '.join(obstacles)})" if obstacles else "yes"),
    ]
