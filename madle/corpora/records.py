"""What every corpus reader gives: recordings, and notes on what was corrected or left out."""

import hashlib
import io
import os
import tarfile
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple

from madle.corpora.names import folded
from madle.errors import MadleError
from madle.evidence.scale import PHQ8

SPLITS = ("train", "dev", "test")
NO_SCORE = "the score is missing"

First = Literal["interviewer", "participant"]


@dataclass(frozen=True)
class Source:
    """A file, or the file named `member` in any folder of an archive."""

    path: Path
    member: str | None = None

    @property
    def name(self) -> str:
        return self.member or self.path.name

    def digest(self) -> str:
        """Changes when the content does. A zip's own checksum saves reading gigabytes of video features."""
        with self._errors():
            if self.member and self.path.suffix.lower() == ".zip":
                with zipfile.ZipFile(self.path) as archive:
                    entry = self._entry(archive)
                    return f"{entry.CRC}-{entry.file_size}"
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()

    def open(self) -> IO[bytes]:
        with self._errors():
            if self.member is None:
                return self.path.open("rb")
            if self.path.suffix.lower() == ".zip":
                with zipfile.ZipFile(self.path) as archive:
                    return io.BytesIO(archive.read(self._entry(archive)))
            with tarfile.open(self.path, "r|*") as tar:
                for entry in tar:
                    if self._is_member(entry.name) and (file := tar.extractfile(entry)):
                        return io.BytesIO(file.read())
            raise MadleError(f"{self.path.name} holds no {self.member}")

    def _is_member(self, name: str) -> bool:
        return PurePosixPath(name).name.lower() == self.name.lower()

    def _entry(self, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
        for entry in archive.infolist():
            if self._is_member(entry.filename):
                return entry
        raise MadleError(f"{self.path.name} holds no {self.member}")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
            raise MadleError(f"{self.path.name} is damaged ({error}); download it again") from None
        except OSError as error:
            raise MadleError(f"cannot read {self.path}: {error.strerror or error}") from None


class Visit(NamedTuple):
    order: float  # later visits have greater numbers
    name: float | str  # for a reader


@dataclass(frozen=True)
class Recording:
    speaker: str
    split: str
    scores: tuple[float | None, ...]  # one for each of its corpus's targets
    audio: tuple[Source, ...]  # heard one after another
    gender: str | None = None
    turns: Source | None = None
    participant: str | None = None  # the name to keep in `turns`
    channel: int | None = None  # the participant's; None mixes them all
    track: int | None = None
    interviewer: Path | None = None  # a sample of that voice
    first: First | None = None  # who speaks first
    solo: bool = False  # the participant is alone
    visit: Visit | None = None
    cells: Mapping[str, str] = field(default_factory=dict, compare=False)  # its row, by the table's headings

    @property
    def sources(self) -> list[Source]:
        sample = Source(self.interviewer) if self.interviewer else None
        return [source for source in (*self.audio, self.turns, sample) if source]

    def facts(self) -> list[object]:
        """All that decides what is heard of it, as plain values. This reads its files."""
        facts: list[object] = [source.digest() for source in self.sources]
        facts += [len(self.audio), bool(self.interviewer), self.channel, self.track, self.first, self.solo]
        if self.turns:  # its reader, its corrections and the participant all go by names
            facts += [self.turns.name, self.audio[0].name, self.speaker, self.participant]
        return facts


@dataclass(frozen=True)
class Note:
    kind: Literal["corrected", "left out", "noticed"]
    subject: str
    text: str


def note_lines(notes: Iterable[Note]) -> list[str]:
    """Notes that say the same share a line."""
    subjects: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for note in notes:
        subjects[note.kind, note.text][note.subject] += 1
    lines = []
    for (kind, text), counts in subjects.items():
        names = ", ".join(name if count == 1 else f"{name} ({count} times)" for name, count in counts.items())
        lines.append(f"{kind.capitalize()}: {names}: {text}")
    return lines


class Exclusion(NamedTuple):
    """A recording that was left out."""

    speaker: str
    reason: str  # the same words for all of its kind


@dataclass
class Corpus:
    name: str
    recordings: list[Recording] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    terms: str = ""
    scale: str = ""  # what its scores are, if not simply those of the targets
    targets: list[str] = field(default_factory=lambda: [PHQ8.name])
    headings: dict[str, str] = field(default_factory=dict)  # of our columns and the targets
    excluded: list[Exclusion] = field(default_factory=list)
    visit_problem: str = "it has no visit column; name one with --column visit=COLUMN"  # empty if there is none
    tables: list[Path] = field(default_factory=list)  # the manifest or the label files

    def __post_init__(self) -> None:
        self._first_seen: dict[str, tuple[str, str]] = {}

    def files(self) -> set[Path]:
        return {*self.tables, *(source.path for recording in self.recordings for source in recording.sources)}

    def leave_out(self, speaker: str, reason: str, text: str | None = None) -> None:
        """Count one recording as left out. `text` says more than the reason, if there is more to say."""
        self.excluded.append(Exclusion(speaker, reason))
        self.notes.append(Note("left out", speaker, text or reason))

    def add(self, recording: Recording) -> None:
        if recording.scores and all(score is None for score in recording.scores):
            self.leave_out(recording.speaker, NO_SCORE)
        else:
            self.recordings.append(recording)

    def lacking(self, target: int) -> int:
        """How many of the recordings, which all have some score, have none for the target at this place."""
        return sum(recording.scores[target] is None for recording in self.recordings)

    def split_to_report(self, wanted: str | None) -> str:
        return wanted or ("test" if any(recording.split == "test" for recording in self.recordings) else "all")

    def claim(self, subject: str, split: str, where: str) -> None:
        """Refuse a speaker or a file that is on both sides of a split. `where` names the row."""
        first_split, first_row = self._first_seen.setdefault(folded(subject), (split, where))
        if first_split != split:
            raise MadleError(f"{where}: {subject} is in {split}, but also in {first_split} ({first_row}); keep one")


class Folder:
    """The files in and near the top of a folder, by lower-case name. The shallowest of a name wins."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.paths: list[Path] = []
        for parent, folders, files in os.walk(root, followlinks=True):
            deeper = len(Path(parent).relative_to(root).parts) < 4
            folders[:] = sorted(name for name in folders if deeper and not name.startswith((".", "__MACOSX")))
            self.paths += [Path(parent, name) for name in sorted(files)]
        self.by_name = {path.name.lower(): path for path in sorted(self.paths, key=lambda path: -len(path.parts))}
