"""A recording with what is known of its speakers, as updates. `madle score` and corpora both open theirs here."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import torch

from madle.audio.blocks import NOTHING
from madle.audio.channels import Channels
from madle.audio.grid import BLOCK, BLOCK_SECONDS, SAMPLE_RATE, Floats, FrontEndConfig
from madle.corpora.records import Source
from madle.corpora.turns import DAIC_NAME, Transcript, read_transcript
from madle.errors import MadleError
from madle.listening.listener import Listener, Update
from madle.listening.pipeline import listen, shared_analyser
from madle.speakers.marks import Marks, Person, marks_from_spans
from madle.speakers.sample import load_sample
from madle.support.device import CPU

MOST_ASKING = 0.75  # an interviewer's share of the speech


@dataclass(frozen=True)
class Speakers:
    """How to tell whose speech counts. With nothing given, all of it does until a second voice is found."""

    solo: bool = False
    interviewer: Path | None = None  # a file with that voice alone
    turns: Source | None = None  # a transcript or RTTM file
    participant: str | None = None  # the name to keep in `turns`
    insist: bool = False  # on that name; a manifest's id for the participant need not be in `turns`
    first: Person | None = None  # who speaks first
    voice_model: str | Path | None = None  # in the bundled speaker encoder's place

    def __post_init__(self) -> None:
        if self.solo + bool(self.interviewer) + bool(self.first) > 1 or (self.solo and self.turns):
            raise MadleError("give only one of --solo, --first, --interviewer and --turns")
        if self.insist and not self.turns:
            raise MadleError("--participant names a speaker in a transcript; give that with --turns")

    @property
    def by_voice(self) -> bool:
        return bool(self.interviewer or self.first)

    def transcript(self, audio_name: str) -> Transcript | None:
        return read_transcript(self.turns, audio_name, self.participant, self.insist) if self.turns else None


def hear_recording(
    chunks: Iterable[Floats],
    name: str,
    speakers: Speakers,
    front_end: FrontEndConfig,
    notes: list[str],
    channels: Channels | None = None,
    device: torch.device = CPU,
) -> Iterator[Update]:
    """`chunks` are the audio at 16 kHz of the file called `name`, and their decoder fills `channels`.

    What had to be corrected is added to `notes`.
    """
    lead = load_sample(speakers.interviewer) if speakers.interviewer else NOTHING
    transcript = speakers.transcript(name)
    if transcript:
        notes += transcript.corrections
    marks = _marks(speakers, transcript, len(lead) // BLOCK * BLOCK_SECONDS)
    if channels:
        channels.add(lead[:, None], SAMPLE_RATE)
    listener = Listener(front_end, marks, len(lead) // BLOCK, channels)
    for update in listen(chain([lead], chunks), listener, shared_analyser(speakers.voice_model, device)):
        if update.ending and transcript:
            notes += transcript.fit(update.audio_seconds)
        yield update


def last_update(
    chunks: Iterable[Floats], name: str, speakers: Speakers, notes: list[str], channels: Channels | None = None
) -> Update:
    """For what needs no model: who spoke when, and the flags."""
    return deque(hear_recording(chunks, name, speakers, FrontEndConfig(), notes, channels), maxlen=1)[0]


def _marks(speakers: Speakers, transcript: Transcript | None, lead_seconds: float) -> Marks:
    if transcript and transcript.names_speakers and speakers.by_voice:
        raise MadleError(f"{transcript.name} names its speakers; give only one of --turns, --first and --interviewer")
    if transcript and not speakers.by_voice:
        return Marks(marks_from_spans(transcript.spans))
    if speakers.interviewer:
        marks = Marks([(0.0, "interviewer"), (lead_seconds, "auto")])
    else:
        marks = Marks([(0.0, "participant")] if speakers.solo else [], speakers.first)
    if transcript:
        marks.only_within(transcript.spans, "auto", lead_seconds)
    return marks


def with_first_found(speakers: Speakers, read: Callable[[], Iterable[Floats]], name: str, notes: list[str]) -> Speakers:
    """E-DAIC's transcripts name nobody, and some hold the interviewer's turns too. Listen, to say who is first.

    That is the interviewer, unless the first voice has most of the speech. Other recordings are not read.
    """
    transcript = None if speakers.by_voice else speakers.transcript(name)
    if not (transcript and not transcript.names_speakers and DAIC_NAME.fullmatch(transcript.name)):
        return speakers

    together = last_update(read(), name, speakers, [])
    if "multiple_voices" not in together.quality:
        return speakers
    answers = last_update(read(), name, replace(speakers, first="interviewer"), []).speech_seconds
    first: Person = "participant" if answers < (1 - MOST_ASKING) * together.speech_seconds else "interviewer"
    notes.append(f"told two voices apart within the transcript, and took the first for the {first}")
    return replace(speakers, first=first)
