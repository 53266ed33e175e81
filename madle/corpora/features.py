"""The features of a corpus: computed in parallel, and cached by the recordings, the settings and the code."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

from madle.audio.grid import FrontEndConfig
from madle.corpora.example import Example, Facts
from madle.corpora.extraction import Extraction, channel_of
from madle.corpora.records import Corpus, Note, Recording
from madle.corpora.roster import enrol, id_digests
from madle.errors import MadleError
from madle.results.wording import CORPUS_HINTS
from madle.support.cache import code_digest, key_of
from madle.support.files import cache_folder
from madle.support.parallel import cores, progress_bar, workers

if TYPE_CHECKING:
    from madle.model.encoders.base import Extractor

# What decides a recording's features, besides the recording and the settings.
CODE = (
    *("audio", "listening", "speakers", "corpora", "assets/voices.safetensors"),
    *("model/encoders", "model/extracting.py", "support/eight_bit.py"),
)
LIBRARIES = ("av", "soxr")
UNREADABLE = "its audio or transcript cannot be read"


def load_examples(
    corpus: Corpus,
    front_end: FrontEndConfig,
    splits: Sequence[str],
    extractor: "Extractor | None" = None,
    copies: int = 0,
) -> list[Example]:
    """These splits' features (by default log Mel values), each with so many altered copies.

    What is corrected or left out is added to `corpus.notes`.
    """
    recordings = [recording for recording in corpus.recordings if recording.split in splits]
    settings = [_code_key(), vars(front_end), extractor.digest if extractor and extractor.name != "netvlad" else None]
    files: dict[Recording, Path] = {}
    with ThreadPoolExecutor(cores()) as threads:
        for recording, reading in [(own, threads.submit(own.facts)) for own in recordings]:
            try:
                files[recording] = cache_folder("features") / key_of(settings, reading.result())
            except MadleError as error:
                corpus.leave_out(recording.speaker, UNREADABLE, str(error))

    facts = {file: Facts.load(file) for file in files.values()}
    missing = {file: recording for recording, file in files.items() if facts[file] is None}
    failures = _run("Features", missing, Extraction.as_recorded, front_end, extractor)
    examples = []
    for recording, file in files.items():
        if found := facts[file] or Facts.load(file):
            examples += _checked(Example(recording, file, found), corpus)
        else:
            corpus.leave_out(recording.speaker, UNREADABLE, failures[file])
    return with_copies(examples, front_end, extractor, copies)


def with_copies(
    examples: Sequence[Example], front_end: FrontEndConfig, extractor: "Extractor | None", copies: int
) -> list[Example]:
    def copies_of(example: Example) -> tuple[Example, ...] | None:
        found = []
        for number in range(copies if example.segments else 0):
            if (facts := Facts.load(file := example.copy_file(number))) is None:
                return None
            found.append(Example(example.recording, file, facts, channel_of(number)))
        return tuple(copy for copy in found if copy.segments)

    cached = [copies_of(example) for example in examples]
    missing = {example.file: example for example, own in zip(examples, cached, strict=True) if own is None}
    failures = _run("Altered copies", missing, partial(Extraction.altered, copies=copies), front_end, extractor)
    if failures:  # the recording was read a moment ago
        raise MadleError(next(iter(failures.values())))
    return [replace(item, copies=own or copies_of(item) or ()) for item, own in zip(examples, cached, strict=True)]


@cache
def _code_key() -> str:
    return key_of(code_digest(*CODE), [version(name) for name in LIBRARIES])


def _checked(example: Example, corpus: Corpus) -> list[Example]:
    """The example, unless `madle score` would refuse its recording."""
    recording, facts = example.recording, example.facts

    def note(kind: Literal["corrected", "left out", "noticed"], text: str) -> None:
        corpus.notes.append(Note(kind, recording.speaker, text))

    if example.segments:
        corpus.claim(f"the same audio ({facts.fingerprint[:8]})", recording.split, f"speaker {recording.speaker}")
        enrol(facts.fingerprint, id_digests(recording.speaker))
    for text in facts.corrections:
        note("corrected", text)
    if facts.withheld:
        corpus.leave_out(
            recording.speaker, CORPUS_HINTS[facts.withheld].partition(";")[0], CORPUS_HINTS[facts.withheld]
        )
        return []
    if facts.quality:
        note("noticed", f"flagged {', '.join(facts.quality)}")
    if not example.scorable:
        text = f"{facts.speech_seconds:.1f} s of speech is too little for an estimate"
        note("noticed" if example.segments else "left out", text)
    return [example]


def _run(
    title: str,
    subjects: Mapping[Path, Recording | Example],
    work: Callable[..., None],
    front_end: FrontEndConfig,
    extractor: "Extractor | None",
) -> dict[Path, str]:
    """Call a method of `Extraction` on each subject in worker processes. Gives the causes of failures."""
    if not subjects:
        return {}
    failures = {}
    with _extraction(front_end, extractor) as extraction, progress_bar() as bar, workers(len(subjects)) as pool:
        bar.console.print(f"Caching {title.lower()} in {cache_folder('features')}", markup=False, soft_wrap=True)
        futures = {pool.submit(work, extraction, subject, file): file for file, subject in subjects.items()}
        for future in bar.track(as_completed(futures), len(futures), description=title):
            try:
                future.result()
            except MadleError as error:
                failures[futures[future]] = str(error)
    return failures


@contextmanager
def _extraction(front_end: FrontEndConfig, extractor: "Extractor | None") -> Iterator[Extraction]:
    """Workers read the extractor from a file, once each."""
    if extractor is None:
        yield Extraction(front_end, None)
        return
    import torch

    with TemporaryDirectory(dir=cache_folder("features")) as folder:
        torch.save(extractor, file := Path(folder) / "extractor")
        yield Extraction(front_end, file)
