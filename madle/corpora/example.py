"""A recording's features on disk. They stay there, so that memory does not grow with the corpus."""

import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from madle.audio.grid import MEL_BANDS, MIN_SPEECH_SECONDS, Floats
from madle.corpora.records import Recording
from madle.evidence.outcome import AS_RECORDED
from madle.model.extracting import with_features
from madle.support.cache import read_entry, write_entry
from madle.support.files import replacing

if TYPE_CHECKING:
    from madle.listening.listener import Update
    from madle.model.encoders.base import Extractor


@dataclass(frozen=True)
class Facts:
    """What is stored beside the features."""

    shape: list[int]  # segments, a segment's rows, a row's width
    dtype: str
    checksum: int
    seconds: int  # of speech in whole segments, which is what the model hears
    speech_seconds: float
    quality: list[str]
    statistics: list[float]  # each Mel band's mean, then each band's standard deviation
    turns: list[list[float]]  # [start, end] of the participant's, between the interviewer's
    withheld: str | None  # the flag under which `madle score` would give no number
    fingerprint: str = ""  # of the decoded audio
    corrections: Sequence[str] = ()

    def save(self, file: Path) -> None:
        write_entry(file.with_suffix(".facts"), json.dumps(asdict(self)).encode())

    @classmethod
    def load(cls, file: Path) -> Self | None:
        """None unless both they and the features in `file` are whole."""
        stored = read_entry(file.with_suffix(".facts"))
        if stored is None or not file.exists():
            return None
        facts, checksum = cls(**json.loads(stored)), 0
        with file.open("rb") as features:
            while part := features.read(2**20):
                checksum = zlib.crc32(part, checksum)
        return facts if checksum == facts.checksum else None


@dataclass(frozen=True)
class Example:
    recording: Recording
    file: Path
    facts: Facts
    channel: str = AS_RECORDED
    copies: tuple["Example", ...] = ()  # of the recording's start, through other channels

    @property
    def segments(self) -> int:
        return self.facts.shape[0]

    @property
    def seconds(self) -> int:
        return self.facts.seconds

    @property
    def scorable(self) -> bool:
        return self.seconds >= MIN_SPEECH_SECONDS

    def copy_file(self, number: int) -> Path:
        return self.file.with_name(f"{self.file.name}-{number}")

    def rows(self, start: int, count: int) -> Floats:
        """[count, width] of all the segments' rows in a ring."""
        segments, rows, width = self.facts.shape
        row_bytes = width * np.dtype(self.facts.dtype).itemsize
        parts = []
        while count:
            start %= segments * rows
            taken = min(count, segments * rows - start)
            parts.append(np.fromfile(self.file, self.facts.dtype, taken * width, offset=start * row_bytes))
            start, count = start + taken, count - taken
        return np.concatenate(parts, dtype=np.float32).reshape(-1, width)

    def whole(self) -> Floats:
        """[segments, rows, width]"""
        return np.fromfile(self.file, self.facts.dtype).astype(np.float32, copy=False).reshape(self.facts.shape)


def labelled(examples: Iterable[Example], target: int) -> tuple[list[Example], list[float]]:
    """Those that have a score for the target at this place, and their scores."""
    pairs = [(example, score) for example in examples if (score := example.recording.scores[target]) is not None]
    return [example for example, _ in pairs], [score for _, score in pairs]


def write_features(updates: Iterable["Update"], extractor: "Extractor", segment_seconds: int, file: Path) -> Facts:
    """The facts are not yet saved."""
    segments = checksum = 0
    moments = np.zeros((2, MEL_BANDS))
    with replacing(file) as temporary, temporary.open("wb") as output:
        for update, features in with_features(updates, extractor.features):
            if update.segment:
                mel = update.segment.log_mel()
                moments += mel.mean(0), np.square(mel).mean(0)
                segments += 1
            if features is not None:
                stored = features.numpy().astype(extractor.stored_as).tobytes()
                output.write(stored)
                checksum = zlib.crc32(stored, checksum)
    assert update.ending is not None
    mean, square = moments / max(1, segments)
    return Facts(
        shape=[segments, extractor.rows_a_second * segment_seconds, extractor.width],
        dtype=np.dtype(extractor.stored_as).name,
        checksum=checksum,
        seconds=segments * segment_seconds,
        speech_seconds=update.speech_seconds,
        quality=update.quality,
        statistics=[*mean, *np.sqrt(np.maximum(square - mean**2, 0))],
        withheld=update.withheld,
        turns=_turns(update.ending.speech, update.ending.interviewer_speech),
    )


def _turns(speech: list[list[float]], interviewer_speech: list[list[float]]) -> list[list[float]]:
    """Join the participant's spans that no speech of the interviewer separates."""
    earlier_questions = np.searchsorted([start for start, _ in interviewer_speech], [start for start, _ in speech])
    turns: dict[int, list[float]] = {}
    for questions, (start, end) in zip(earlier_questions.tolist(), speech, strict=True):
        turns.setdefault(questions, [start, end])[1] = end
    return list(turns.values())
