"""The spans in which the participant alone speaks, from a transcript or an RTTM file."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from madle.corpora.records import Source
from madle.corpora.tables import parse_number, read_table, read_text
from madle.errors import MadleError
from madle.speakers.marks import Span

COLUMNS = {
    "start": ["starttime", "start"],
    "end": ["stoptime", "endtime", "stop", "end"],
    "speaker": ["speaker"],
    "text": ["value", "text"],
}
INTERVIEWERS = {"ellie", "interviewer"}
NOT_SPEECH = re.compile(r"scrubbed_entry|[<\[]sync(h|ing|hing)?[>\]]", re.IGNORECASE)

# Known faults of DAIC-WOZ, by interview. E-DAIC has the same audio, with transcripts of its own.
DAIC_NAME = re.compile(r"(\d+)_transcript\.csv", re.IGNORECASE)
LATE_BY = {"318": 34.319917, "321": 3.8379167, "341": 6.1892, "362": 16.8582}
INTERRUPTIONS = {"373": (395.0, 428.0), "444": (286.0, 387.0)}


class Turn(NamedTuple):
    start: float
    end: float
    speaker: str | None
    text: str = ""


def participant_spans(source: Source, audio_name: str, participant: str | None) -> tuple[list[Span], list[str]]:
    """Sorted, disjoint spans, and what had to be corrected. Overlaps with other speakers are cut out."""
    turns = (
        _read_rttm(source, Path(audio_name).stem) if source.name.lower().endswith(".rttm") else _read_transcript(source)
    )
    name = _participant_among({turn.speaker for turn in turns}, participant, source)
    corrections = []
    interview = match[1] if (match := DAIC_NAME.fullmatch(source.name)) else ""
    shift = LATE_BY.get(interview, 0.0) if name == "participant" else 0.0
    if shift:
        corrections.append(f"added {shift:.2f} s to the transcript's times")

    own, others = [], []
    skipped: Counter[str] = Counter()
    for turn in turns:
        span = (max(0.0, turn.start + shift), turn.end + shift)
        if span[1] <= span[0]:
            skipped["rows that run backwards"] += 1
        elif NOT_SPEECH.search(turn.text):
            skipped["scrubbed rows and sync marks"] += 1
        elif turn.speaker == name:
            own.append(span)
        else:
            others.append(span)
    corrections += [f"skipped {what} ({count})" for what, count in skipped.items()]
    if interruption := INTERRUPTIONS.get(interview):
        others.append(interruption)
        corrections.append("cut the interruption from {:.0f} to {:.0f} s".format(*interruption))
    return _without(own, others), corrections


def _read_transcript(source: Source) -> list[Turn]:
    return [
        Turn(row.number("start"), row.number("end"), row["speaker"].casefold() or None, row["text"])
        for row in read_table(source, COLUMNS, ("start", "end"), prose=True)
    ]


def _read_rttm(source: Source, recording: str) -> list[Turn]:
    """One RTTM file may describe many recordings."""
    turns: dict[str, list[Turn]] = {}
    for number, line in enumerate(read_text(source).splitlines(), 1):
        fields, where = line.split(), f"{source.name} line {number}"
        if fields and fields[0].upper() == "SPEAKER":
            if len(fields) < 8:
                raise MadleError(f"{where} has {len(fields)} fields, and RTTM needs 8 or more")
            start, length = (parse_number(field, "time", where) for field in fields[3:5])
            turns.setdefault(fields[1], []).append(Turn(start, start + length, fields[7].casefold()))
    if len(turns) > 1 and recording not in turns:
        raise MadleError(f"{source.name} describes {', '.join(turns)}, but not {recording}")
    return turns.get(recording) or next(iter(turns.values()), [])


def _participant_among(speakers: set[str | None], named: str | None, source: Source) -> str | None:
    for name in (named and named.casefold(), "participant"):
        if name and name in speakers:
            return name
    candidates = speakers - INTERVIEWERS
    if len(candidates) == 1:
        return candidates.pop()
    listed = ", ".join(sorted(name or "(blank)" for name in speakers)) or "nobody"
    raise MadleError(f"{source.name} has turns of {listed}; call the participant's turns Participant")


def _without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    """The union of `spans`, less `holes`."""
    edges = [(time, step, 0) for span in spans for time, step in zip(span, (1, -1), strict=True)]
    edges += [(time, 0, step) for hole in holes for time, step in zip(hole, (1, -1), strict=True)]
    result: list[Span] = []
    inside = covered = 0
    since = 0.0
    for time, span_step, hole_step in sorted(edges):
        if inside and not covered and time > since:
            result.append((result.pop()[0] if result and result[-1][1] == since else since, time))
        inside, covered, since = inside + span_step, covered + hole_step, time
    return result
