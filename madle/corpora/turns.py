"""The spans in which the participant alone speaks, from a transcript with its faults mended."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from madle.audio.grid import MAX_SECONDS
from madle.corpora.names import folded, person_key
from madle.corpora.records import Source
from madle.corpora.tables import read_text
from madle.corpora.transcripts import read_turns
from madle.corpora.transcripts.turn import INTERVIEWERS, Turn
from madle.errors import MadleError
from madle.speakers.marks import Span

NOT_SPEECH = re.compile(r"scrubbed_entry|[<\[]sync(h|ing|hing)?[>\]]", re.IGNORECASE)
MOST_ENCLOSED = 1  # other rows of its own speaker that a row may span
OTHER_UNIT = 20  # a transcript so many times longer or shorter than its recording is not in seconds

# Known faults of DAIC-WOZ, by interview. E-DAIC has the same audio, with transcripts of its own.
DAIC_NAME = re.compile(r"(\d+)_transcript\.csv", re.IGNORECASE)
E_DAIC_HEADER = "Start_Time,End_Time,Text,Confidence"
LATE_BY = {"318": 34.319917, "321": 3.8379167, "341": 6.1892, "362": 16.8582}
INTERRUPTIONS = {"373": (395.0, 428.0), "444": (286.0, 387.0)}


@dataclass(frozen=True)
class Transcript:
    name: str
    spans: list[Span]  # the participant's alone: sorted and disjoint
    ends: list[float]  # of everyone's turns
    names_speakers: bool
    corrections: list[str]

    def fit(self, audio_seconds: float) -> list[str]:
        """Refuse times that cannot be this recording's, and note those that fit it badly."""
        if audio_seconds:
            _check_unit(self.name, self.ends, OTHER_UNIT * audio_seconds)
        if late := sum(end > audio_seconds + 0.01 for _, end in self.spans):
            return [f"cut turns that run past the end of the audio ({late})"]
        if max(self.ends) * OTHER_UNIT < audio_seconds:
            return [f"the transcript covers only {max(self.ends):.0f} of {audio_seconds:.0f} s; are its times seconds?"]
        return []


def participant_spans(source: Source, audio_name: str, participant: str | None) -> tuple[list[Span], list[str]]:
    """Sorted, disjoint spans, and what had to be corrected."""
    transcript = read_transcript(source, audio_name, participant)
    return transcript.spans, transcript.corrections


def read_transcript(source: Source, audio_name: str, participant: str | None, insist: bool = False) -> Transcript:
    """`participant` is the name to keep if it is there, as a manifest's id may be. With `insist`, it must be."""
    notes: list[str] = []
    turns = read_turns(source, audio_name, notes)
    if not turns:
        raise MadleError(f"{source.name} holds no turns; give a transcript of this recording")
    _check_unit(source.name, [turn.end for turn in turns], MAX_SECONDS)
    speakers = {turn.speaker for turn in turns if turn.speaker}
    name = _participant_among(speakers, participant, insist, source.name, notes)

    interview = _daic_interview(source, audio_name, speakers)
    if "ellie" in speakers and (shift := LATE_BY.get(interview)):
        turns = [turn._replace(start=turn.start + shift, end=turn.end + shift) for turn in turns]
        notes.append(f"added {shift:.2f} s to the transcript's times, a known fault of DAIC-WOZ")
    turns = _usable(turns, notes)
    own = [(max(0.0, turn.start), turn.end) for turn in turns if turn.speaker == name]
    others = [(turn.start, turn.end) for turn in turns if turn.speaker != name]
    if name and (unnamed := sum(not turn.speaker for turn in turns)):
        notes.append(f"skipped turns that name no one speaker ({unnamed})")
    if interruption := INTERRUPTIONS.get(interview):
        others.append(interruption)
        notes.append("cut the interruption from {:.0f} to {:.0f} s, a known fault of DAIC-WOZ".format(*interruption))

    spans = _without(own, others)
    if 2 * _length(spans) < _length(_without(own, [])):
        notes.append("other speakers' turns overlap most of the participant's, and overlaps do not count")
    return Transcript(source.name, spans, [turn.end for turn in turns], bool(speakers), notes)


def _check_unit(name: str, ends: Sequence[float], most: float) -> None:
    if median(ends) > most:
        cure = "if they are milliseconds, divide them by 1000, or call a table's columns start_ms and end_ms"
        raise MadleError(f"{name}: its times run to {max(ends):.0f}, far too late for this recording's seconds; {cure}")


def _daic_interview(source: Source, audio_name: str, speakers: set[str]) -> str:
    """The interview's number, if both files have that corpus's names and the transcript has its content."""
    named = DAIC_NAME.fullmatch(source.name)
    if not named or (audio_name and not audio_name.lower().startswith(f"{named[1]}_audio.")):
        return ""
    return named[1] if "ellie" in speakers or read_text(source).startswith(E_DAIC_HEADER) else ""


def _participant_among(speakers: set[str], named: str | None, insist: bool, file: str, notes: list[str]) -> str | None:
    listed = ", ".join(sorted(speakers)[:10]) or "nobody by name"
    if named:
        if folded(named) in speakers:
            return folded(named)
        if len(alike := [name for name in speakers if person_key(name) == person_key(named)]) == 1:
            return alike[0]
        if insist:
            raise MadleError(f"{file} has turns of {listed}, but none of {named}")
    if not speakers:
        notes.append("the transcript names no speakers, so all its turns count as the participant's")
        return None
    if "participant" in speakers:
        return "participant"
    if len(candidates := speakers - INTERVIEWERS) == 1:
        if len(speakers) == 1:
            notes.append(f"took {listed}, the transcript's only speaker, for the participant")
        return candidates.pop()
    cure = "say who the participant is with --participant, or with a manifest's turns_speaker column"
    raise MadleError(f"{file} has turns of {listed}; {cure}")


def _usable(turns: Sequence[Turn], notes: list[str]) -> list[Turn]:
    by_speaker: defaultdict[str | None, list[Span]] = defaultdict(list)
    for speaker, span in sorted({(turn.speaker or "", (turn.start, turn.end)) for turn in turns}):
        if span[0] < span[1]:
            by_speaker[speaker or None].append(span)
    usable = []
    skipped: Counter[str] = Counter()
    for turn in turns:
        if turn.end <= max(0.0, turn.start):
            skipped["rows that run backwards"] += 1
        elif NOT_SPEECH.search(turn.text):
            skipped["scrubbed rows and sync marks"] += 1
        elif _encloses_others(turn, by_speaker[turn.speaker]):
            skipped["rows that enclose several others"] += 1
        else:
            usable.append(turn)
    notes += [f"skipped {what} ({count})" for what, count in skipped.items()]
    return usable


def _encloses_others(turn: Turn, spans: list[Span]) -> bool:
    """`spans` are its own speaker's, sorted. One wrong time makes such a row, and it spans the other voice too."""
    starting_inside = spans[bisect_left(spans, (turn.start,)) : bisect_left(spans, (turn.end,))]
    return sum(end <= turn.end for _, end in starting_inside) - 1 > MOST_ENCLOSED


def _length(spans: Iterable[Span]) -> float:
    return sum(end - start for start, end in spans)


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
