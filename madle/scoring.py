"""Score a recording with the whole-recording pass, or find who spoke when in it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import torch

from madle.audio.channels import Channels
from madle.audio.container import read_file
from madle.audio.grid import Floats, FrontEndConfig
from madle.audio.pcm import Channel
from madle.checkpoint import Checkpoint
from madle.corpora.records import Source
from madle.listening.listener import Update
from madle.listening.recording import Speakers, hear_recording, last_update, with_first_found
from madle.results.recording import score_updates
from madle.results.types import Result
from madle.speakers.marks import Person
from madle.speakers.rttm import joined_turns
from madle.support.device import CPU


def score_file(
    path: str | Path,
    model: Checkpoint,
    *,
    channel: Channel = "mix",
    track: int | None = None,
    solo: bool = False,
    first: Person | None = None,
    interviewer: str | Path | None = None,
    turns: str | Path | None = None,
    participant: str | None = None,
    voice_model: str | Path | None = None,
    history: bool = False,
    notes: list[str] | None = None,
) -> list[Result]:
    """The messages for a file: just `final`, or with `history` also all that a stream would get before it.

    Give at most one of `solo`, `first` (who speaks first), `interviewer` (a file with that voice alone) and
    `turns` (a transcript or RTTM file, in which `participant` is the name to keep). A transcript that names
    nobody may have `first` or `interviewer` beside it. What had to be corrected is added to `notes`.
    """
    speakers = speakers_from(solo, first, interviewer, turns, participant, voice_model)
    updates = hear_file(path, channel, track, speakers, model.front_end, [] if notes is None else notes)
    return score_updates(updates, model, history)


def speakers_from(
    solo: bool = False,
    first: Person | None = None,
    interviewer: str | Path | None = None,
    turns: str | Path | None = None,
    participant: str | None = None,
    voice_model: str | Path | None = None,
) -> Speakers:
    sample, transcript = Path(interviewer) if interviewer else None, Source(Path(turns)) if turns else None
    return Speakers(solo, sample, transcript, participant, bool(participant), first, voice_model)


def hear_file(
    path: str | Path,
    channel: Channel,
    track: int | None,
    speakers: Speakers,
    front_end: FrontEndConfig,
    notes: list[str],
    tap: Callable[[Iterator[Floats]], Iterator[Floats]] = iter,
    device: torch.device = CPU,
) -> Iterator[Update]:
    """The audio goes through `tap` on its way to the front end."""
    name, channels = Path(path).name, Channels(channel)
    if path != "-":  # which can be read only once
        speakers = with_first_found(speakers, lambda: read_file(path, channel, track), name, notes)
    chunks = tap(read_file(path, channel, track, notes, channels.add))
    return hear_recording(chunks, name, speakers, front_end, notes, channels, device)


def find_turns(
    path: str | Path,
    *,
    channel: Channel = "mix",
    track: int | None = None,
    first: Person | None = None,
    interviewer: str | Path | None = None,
    voice_model: str | Path | None = None,
    notes: list[str] | None = None,
) -> tuple[list[tuple[float, float, str]], str | None]:
    """Turns as (start, end, who), and the quality flag, if any, that puts them in doubt.

    `who` is `interviewer` or `participant` if the arguments say which is which, and the answer is not in
    doubt. Otherwise it is `speaker1` or `speaker2`.
    """

    def heard_as(speakers: Speakers, notes: list[str]) -> Update:
        channels = Channels(channel)
        return last_update(
            read_file(path, channel, track, notes, channels.add), Path(path).name, speakers, notes, channels
        )

    notes = [] if notes is None else notes
    knows_roles = bool(first or interviewer or channel != "mix")
    anyone_first = Speakers(first="interviewer", voice_model=voice_model)
    given = replace(anyone_first, first=first, interviewer=Path(interviewer) if interviewer else None)
    last = heard_as(given if knows_roles else anyone_first, notes)
    if last.withheld and not given.by_voice and knows_roles and path != "-":  # both people are on that channel
        last, knows_roles = heard_as(anyone_first, []), False
    assert last.ending
    names = ("interviewer", "participant") if knows_roles and not last.withheld else ("speaker1", "speaker2")
    spans = dict(zip(names, (last.ending.interviewer_speech, last.ending.speech), strict=True))
    return joined_turns(spans), last.withheld
