"""Results in words, for terminals and the report."""

from collections.abc import Mapping, Sequence
from typing import Any

from madle.results.types import Target


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02d}"


def describe_score(message: Mapping[str, Any], target: Target) -> str:
    """A band is named alone only if both ends of the interval lie in it."""
    score = message["scores"][target["name"]]
    value = f"{target['title']} {score['value']:.{target['decimals']}f}"
    if "unfamiliar" in message.get("quality", ()):
        return f"{value} (no interval: unfamiliar audio)"
    low, high = score["interval"]
    bands = " to ".join(dict.fromkeys(score["severity"] or ())).replace("_", " ")
    return f"{value} (90% interval {low:g} to {high:g}{', ' + bands if bands else ''})"


def describe_scores(message: Mapping[str, Any], targets: Sequence[Target]) -> str:
    return "; ".join(describe_score(message, target) for target in targets)


def describe_cut(final: Mapping[str, Any]) -> str:
    covered = clock(final["audio_seconds"])
    return f"The interview was cut short ({final['cut_short']}). This result covers its first {covered}."


def describe_voice(voice: Mapping[str, Any]) -> str:
    phrases = {
        "median_pitch_hz": "pitch {:.0f} Hz",
        "pitch_variability_semitones": "spread {:.1f} semitones",
        "pause_share": "pauses {:.0%}",
        "mean_pause_seconds": "mean pause {:.1f} s",
    }
    return ", ".join(phrase.format(voice[name]) for name, phrase in phrases.items() if voice[name] is not None)


def as_cell(value: Any) -> Any:
    """For CSV: text that a spreadsheet would run as a formula is marked as text."""
    if isinstance(value, bool):
        return str(value).lower()
    is_formula = isinstance(value, str) and value != "-" and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
