"""Pauses, turns and the wait before an answer, from who spoke when."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from statistics import fmean, median, stdev
from typing import NamedTuple

from madle.listening.measures import LONGEST_PAUSE, SHORTEST_PAUSE, seconds
from madle.results.types import Spans

LONG_PAUSE = 1.0
SPILL = 0.32  # a change of speaker may be placed so many seconds early or late
SHORTEST_QUESTION = 0.8  # seconds of the interviewer's speech; less is a "mm-hm", which ends no turn


class Speech(NamedTuple):
    start: float
    end: float
    is_participant: bool

    @property
    def seconds(self) -> float:
        return round(self.end - self.start, 2)


def in_order(speech: Spans, interviewer_speech: Spans) -> list[Speech]:
    own = [Speech(start, end, True) for start, end in speech]
    return sorted(own + [Speech(start, end, False) for start, end in interviewer_speech])


def find_pauses(talk: Sequence[Speech]) -> list[float]:
    """Their lengths. These are the pauses that the live path counts."""
    gaps = (round(b.start - a.end, 2) for a, b in pairwise(talk) if a.is_participant and b.is_participant)
    return [gap for gap in gaps if seconds(SHORTEST_PAUSE) <= gap <= seconds(LONGEST_PAUSE)]


def pause_measures(pauses: Sequence[float], speaking_seconds: float) -> dict[str, float]:
    if not speaking_seconds:
        return {}
    minutes = (speaking_seconds + sum(pauses)) / 60
    measures = {
        "pauses_per_minute": len(pauses) / minutes,
        "long_pauses_per_minute": sum(pause >= LONG_PAUSE for pause in pauses) / minutes,
    }
    if len(pauses) > 1:
        measures["pause_variability_seconds"] = stdev(pauses)
    return measures


def turn_measures(talk: Sequence[Speech]) -> dict[str, float]:
    """Gives nothing unless the participant answers an interviewer."""
    turns = find_turns(talk)
    waits = [answer.start - question.end for question, answer in pairwise(turns) if answer.is_participant]
    if not waits:
        return {}
    spoken = sum(speech.seconds for speech in talk if speech.is_participant)
    return {
        "responses": len(waits),
        "response_latency_seconds": median(waits),
        "mean_turn_seconds": fmean(turn.seconds for turn in turns if turn.is_participant),
        "talk_share": spoken / sum(speech.seconds for speech in talk),
    }


def find_turns(talk: Sequence[Speech]) -> list[Speech]:
    """Turns, which alternate between the two people and include their pauses."""
    kept: list[Speech] = []
    for is_participant, group in groupby(_without_spills(talk), lambda speech: speech.is_participant):
        own = list(group)
        if is_participant or sum(speech.seconds for speech in own) >= SHORTEST_QUESTION:
            kept += own

    turns: list[Speech] = []
    for speech in kept:
        if turns and turns[-1].is_participant == speech.is_participant:
            turns[-1] = turns[-1]._replace(end=speech.end)
        else:
            turns.append(speech)
    return turns


def _without_spills(talk: Sequence[Speech]) -> list[Speech]:
    """Give a scrap of speech to the longer speech that it touches.

    A transcript that starts an answer a moment late would otherwise make its first sound the interviewer's, and
    the wait before it zero.
    """
    mended = []
    for place, speech in enumerate(talk):
        around = talk[max(0, place - 1) : place + 2]
        touching = [other for other in around if other.end == speech.start or other.start == speech.end]
        is_spill = speech.seconds <= SPILL and any(other.seconds > speech.seconds for other in touching)
        mended.append(speech._replace(is_participant=not speech.is_participant) if is_spill else speech)
    return mended
