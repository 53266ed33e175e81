"""A recording with what is known of its speakers, as updates. `madle score` and corpora both open theirs here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from madle.audio.blocks import NOTHING
from madle.audio.grid import BLOCK, BLOCK_SECONDS, Floats, FrontEndConfig
from madle.corpora.records import Source
from madle.corpora.turns import read_transcript
from madle.errors import MadleError
from madle.listening.listener import Listener, Update
from madle.listening.pipeline import listen
from madle.speakers.marks import Mark, Marks, marks_from_spans
from madle.speakers.sample import load_sample


@dataclass(frozen=True)
class Speakers:
    """How to tell whose speech counts. With nothing given, all of it does until a second voice is found."""

    solo: bool = False
    interviewer: Path | None = None  # a file with that voice alone
    turns: Source | None = None  # a transcript or RTTM file
    participant: str | None = None  # the name to keep in `turns`
    insist: bool = False  # on that name; a manifest's id for the participant need not be in `turns`

    def __post_init__(self) -> None:
        if self.solo + bool(self.interviewer) + bool(self.turns) > 1:
            raise MadleError("give only one of --solo, --interviewer and --turns")
        if self.insist and not self.turns:
            raise MadleError("--participant names a speaker in a transcript; give that with --turns")


def hear_recording(
    chunks: Iterable[Floats], name: str, speakers: Speakers, front_end: FrontEndConfig, notes: list[str]
) -> Iterator[Update]:
    """`chunks` are the audio at 16 kHz of the file called `name`. What had to be corrected is added to `notes`."""
    lead = NOTHING
    marks: list[Mark] = []
    transcript = None
    if speakers.solo:
        marks = [(0.0, "participant")]
    elif speakers.interviewer:
        lead = load_sample(speakers.interviewer)
        marks = [(0.0, "interviewer"), (len(lead) // BLOCK * BLOCK_SECONDS, "auto")]
    elif speakers.turns:
        transcript = read_transcript(speakers.turns, name, speakers.participant, speakers.insist)
        marks = marks_from_spans(transcript.spans)
        notes += transcript.corrections

    for update in listen(chain([lead], chunks), Listener(front_end, Marks(marks), len(lead) // BLOCK)):
        if update.ending and transcript:
            notes += transcript.fit(update.audio_seconds)
        yield update
