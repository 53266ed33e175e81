"""Who spoke when, as RTTM."""

from collections.abc import Mapping, Sequence

LONGEST_GAP = 0.5  # seconds of silence within one turn


def joined_turns(spans: Mapping[str, Sequence[Sequence[float]]]) -> list[tuple[float, float, str]]:
    """Each speaker's [start, end] of speech -> everyone's turns in time order."""
    turns: list[tuple[float, float, str]] = []
    for start, end, who in sorted((start, end, who) for who, own in spans.items() for start, end in own):
        if turns and turns[-1][2] == who and start - turns[-1][1] <= LONGEST_GAP:
            start = turns.pop()[0]
        turns.append((start, end, who))
    return turns


def as_rttm(recording: str, turns: Sequence[tuple[float, float, str]]) -> str:
    """The format has no quoting, so spaces in the recording's name become underscores."""
    name = "_".join(recording.split())
    return "".join(
        f"SPEAKER {name} 1 {start:.3f} {end - start:.3f} <NA> <NA> {who} <NA> <NA>\n" for start, end, who in turns
    )
