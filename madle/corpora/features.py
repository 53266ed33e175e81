"""The Mel segments of a corpus: computed in parallel, and cached on disk by content and settings."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from madle.audio.grid import MEL_BANDS, MIN_SPEECH_SECONDS, Floats, FrontEndConfig
from madle.corpora.records import Corpus, Note, Recording
from madle.errors import MadleError
from madle.support.cache import code_digest, key_of
from madle.support.files import cache_folder, replacing, write_text
from madle.support.parallel import cores, progress_bar, workers

# What decides a recording's features, besides the recording and the settings.
CODE = ("audio", "listening", "speakers", "corpora", "model/encoders", "assets/voices.safetensors")
LIBRARIES = ("av", "soxr")


@dataclass(frozen=True)
class Example:
    """A recording with its features, which stay on disk so that memory does not grow with the corpus."""

    recording: Recording
    file: Path
    front_end: FrontEndConfig
    segments: int
    speech_seconds: float
    fingerprint: str  # of the decoded audio
    statistics: list[float]  # each band's mean, then each band's standard deviation
    quality: list[str]
    corrections: list[str]

    @property
    def seconds(self) -> int:
        """Of speech in whole segments, which is what the model hears."""
        return self.segments * self.front_end.segment_seconds

    @property
    def scorable(self) -> bool:
        return self.seconds >= MIN_SPEECH_SECONDS

    def frames(self, start: int, count: int) -> Floats:
        """[count, 80], wrapping round at the end."""
        total = self.segments * self.front_end.segment_frames
        parts = []
        while count:
            start %= total
            taken = min(count, total - start)
            parts.append(np.fromfile(self.file, np.float32, taken * MEL_BANDS, offset=4 * start * MEL_BANDS))
            start, count = start + taken, count - taken
        return np.concatenate(parts).reshape(-1, MEL_BANDS)

    def whole(self) -> Floats:
        """[segments, frames, 80]"""
        return np.fromfile(self.file, np.float32).reshape(self.segments, -1, MEL_BANDS)


def load_examples(corpus: Corpus, front_end: FrontEndConfig, splits: Sequence[str]) -> list[Example]:
    """The features of these splits. What is corrected or left out is added to `corpus.notes`."""
    recordings = [recording for recording in corpus.recordings if recording.split in splits]
    with ThreadPoolExecutor(cores()) as threads:
        files = dict(zip(recordings, threads.map(lambda item: _file_for(item, front_end), recordings), strict=True))
    missing = {
        file: recording
        for recording, file in files.items()
        if isinstance(file, Path) and not (file.exists() and file.with_suffix(".json").exists())
    }
    failures = _extract_all(missing, front_end) if missing else {}

    examples = []
    for recording, file in files.items():
        if isinstance(file, str) or file in failures:
            reason = file if isinstance(file, str) else failures[file]
            corpus.notes.append(Note("left out", recording.speaker, reason))
            continue
        example = Example(recording, file, front_end, **json.loads(file.with_suffix(".json").read_text()))
        if example.segments:
            corpus.claim(f"the same audio ({example.fingerprint[:8]})", recording.split, f"speaker {recording.speaker}")
        corpus.notes += [Note("corrected", recording.speaker, text) for text in example.corrections]
        if example.quality:
            corpus.notes.append(Note("noticed", recording.speaker, f"flagged {', '.join(example.quality)}"))
        if not example.scorable:
            text = f"{example.speech_seconds:.1f} s of speech is too little for an estimate"
            corpus.notes.append(Note("noticed" if example.segments else "left out", recording.speaker, text))
        examples.append(example)
    return examples


def _file_for(recording: Recording, front_end: FrontEndConfig) -> Path | str:
    """Where the features belong, or why the recording cannot be read."""
    try:
        key: list[object] = [code_digest(*CODE), _library_versions(), vars(front_end)]
        key += [source.digest() for source in recording.audio]
        if turns := recording.turns:  # corrections go by the file's name, and the participant by theirs
            key += [turns.digest(), turns.name, recording.speaker, recording.audio[0].name]
    except MadleError as error:
        return str(error)
    return cache_folder("features") / f"{key_of(*key)}.mel"


@cache
def _library_versions() -> list[str]:
    return [version(name) for name in LIBRARIES]


def _extract_all(missing: dict[Path, Recording], front_end: FrontEndConfig) -> dict[Path, str]:
    failures = {}
    with progress_bar() as bar, workers(len(missing)) as pool:
        bar.console.print(f"Caching features in {cache_folder('features')}", markup=False, soft_wrap=True)
        futures = {pool.submit(extract, recording, front_end, file): file for file, recording in missing.items()}
        for future in bar.track(as_completed(futures), len(futures), description="Features"):
            try:
                future.result()
            except MadleError as error:
                failures[futures[future]] = str(error)
    return failures


def extract(recording: Recording, front_end: FrontEndConfig, file: Path) -> None:
    """Write the segments to `file`, and the other fields of an `Example` beside it."""
    import torch

    from madle.audio.container import decode, resampled
    from madle.listening.recording import Speakers, hear_recording

    torch.set_num_threads(1)
    speakers = Speakers(turns=recording.turns, participant=recording.speaker)
    corrections: list[str] = []
    fingerprint = hashlib.sha256()

    def chunks() -> Iterator[Floats]:
        for source in recording.audio:
            with source.open() as audio:
                try:
                    for chunk in resampled(decode(audio)):
                        fingerprint.update(chunk.tobytes())
                        yield chunk
                except MadleError as error:
                    raise MadleError(f"{source.name}: {error}") from None

    moments, segments = np.zeros((2, MEL_BANDS)), 0
    with replacing(file) as temporary, temporary.open("wb") as output:
        for last in hear_recording(chunks(), recording.audio[0].name, speakers, front_end, corrections):
            if last.segment:
                mel = last.segment.log_mel()
                output.write(mel.data)
                moments += mel.mean(0), np.square(mel).mean(0)
                segments += 1
    mean, square = moments / max(1, segments)
    fields = {
        "segments": segments,
        "speech_seconds": last.speech_seconds,
        "fingerprint": fingerprint.hexdigest()[:16],
        "statistics": [*mean, *np.sqrt(np.maximum(square - mean**2, 0))],
        "quality": last.quality,
        "corrections": corrections,
    }
    write_text(file.with_suffix(".json"), json.dumps(fields))
