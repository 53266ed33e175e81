"""What a worker process does for the cache. It imports the slow modules only then."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from madle.audio.grid import SAMPLE_RATE, Floats, FrontEndConfig
from madle.corpora.example import Example, Facts, write_features
from madle.corpora.records import Recording

if TYPE_CHECKING:
    from madle.model.encoders.base import Extractor

CHANNELS = ("telephone", "microphone", "room")
COPY_SECONDS = 300  # a copy holds so much of the participant's first turns, which bounds a long corpus's cost
TURN_MARGIN = 0.2  # seconds


def channel_of(copy: int) -> str:
    return CHANNELS[copy % len(CHANNELS)]


@dataclass(frozen=True)
class Extraction:
    front_end: FrontEndConfig
    extractor_file: Path | None

    def as_recorded(self, recording: Recording, file: Path) -> None:
        from madle.corpora.hearing import hear_corpus_recording

        extractor, fingerprint = _extractor(self.extractor_file), hashlib.sha256()
        corrections: list[str] = []
        updates = hear_corpus_recording(
            recording, self.front_end, corrections, lambda chunk: fingerprint.update(chunk.tobytes())
        )
        facts = write_features(updates, extractor, self.front_end.segment_seconds, file)
        replace(facts, fingerprint=fingerprint.hexdigest()[:16], corrections=corrections).save(file)

    def altered(self, example: Example, file: Path, copies: int) -> None:
        """Who speaks when is taken from the recording itself. Speech is detected anew in each copy."""
        from madle.corpora import imitation
        from madle.listening.listener import Listener
        from madle.listening.pipeline import listen
        from madle.speakers.marks import Marks, marks_from_spans

        extractor = _extractor(self.extractor_file)
        samples, turns = _first_turns(example)
        for number in range(copies):
            if Facts.load(file := example.copy_file(number)) is None:
                random = np.random.default_rng([int(example.facts.fingerprint, 16), number])
                heard = imitation.altered(samples, channel_of(number), random)
                updates = listen([heard], Listener(self.front_end, Marks(marks_from_spans(turns))))
                write_features(updates, extractor, self.front_end.segment_seconds, file).save(file)


def _first_turns(example: Example) -> tuple[Floats, list[tuple[float, float]]]:
    """The audio up to the end of COPY_SECONDS of the participant's turns, and those turns."""
    from madle.corpora.hearing import recording_chunks

    turns, left = [], float(COPY_SECONDS)
    for start, end in example.facts.turns:
        if left > 0:
            turns.append((start, min(end, start + left)))
            left -= end - start
    chunks, wanted = [], round((turns[-1][1] + TURN_MARGIN) * SAMPLE_RATE)
    for chunk in recording_chunks(example.recording, notes=[]):
        chunks.append(chunk[:wanted])
        wanted -= len(chunks[-1])
        if not wanted:
            break
    return np.concatenate(chunks), turns


@cache
def _extractor(file: Path | None) -> "Extractor":
    import torch

    from madle.model.encoders.netvlad import LogMel

    torch.set_num_threads(1)
    extractor: Extractor = torch.load(file, weights_only=False) if file else LogMel()  # our parent has just written it
    return extractor
