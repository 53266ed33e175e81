"""Recordings, folders and manifests, as one list of what is to be heard."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from madle.corpora.columns import Layout
from madle.corpora.manifest import Manifest, manifest_in, open_manifest
from madle.corpora.records import First, Note, Recording
from madle.corpora.tables import Row
from madle.errors import MadleError

MANIFESTS = (".csv", ".tsv", ".xlsx")
SOUND = "wav wave bwf rf64 w64 aif aiff aifc caf au snd sph sox voc flac wv ape tta ogg oga opus spx mp2 mp3 aac"
MORE_SOUND = "m4a m4b mka weba wma ac3 eac3 amr awb gsm 3ga dss"
VIDEO = "mp4 m4v mov qt 3gp 3g2 mkv webm ogv avi wmv asf flv ts mts m2ts mpg mpeg vob mxf"
RECORDINGS = {f".{suffix}" for suffix in f"{SOUND} {MORE_SOUND} {VIDEO}".split()}


@dataclass(frozen=True)
class Hearing:
    """A file and whose speech in it counts. This is all that a worker is told of it."""

    path: str = ""
    channel: int | None = None
    track: int | None = None
    solo: bool = False
    first: First | None = None
    interviewer: Path | None = None
    turns: Path | None = None
    participant: str | None = None
    row: Recording | None = None  # a manifest's; if there is one, it says who speaks

    @classmethod
    def of(cls, row: Recording) -> "Hearing":
        """A manifest's row, without its labels and cells."""
        path, turns = str(row.audio[0].path), row.turns.path if row.turns else None
        bare = replace(row, scores=(), gender=None, visit=None, cells={})
        return cls(path, row.channel, row.track, row.solo, row.first, row.interviewer, turns, row.participant, bare)

    @property
    def files(self) -> list[Path]:
        return [Path(path) for path in (self.path, self.interviewer, self.turns) if path]

    @property
    def is_piped(self) -> bool:
        """Whether only this process can read it."""
        is_device = any(path.as_posix().startswith(("/dev/fd/", "/dev/stdin", "/proc/")) for path in self.files)
        return self.path == "-" or is_device

    def absolute(self) -> "Hearing":
        """For a worker that runs in another folder."""
        interviewer, turns = (path and path.absolute() for path in (self.interviewer, self.turns))
        return replace(self, path=os.path.abspath(self.path), interviewer=interviewer, turns=turns)


@dataclass(frozen=True)
class Entry:
    """What gets a row of the output."""

    path: str  # as the user or the manifest wrote it
    hearing: Hearing | MadleError
    columns: Mapping[str, str] = field(default_factory=dict)  # its manifest's other cells


def find_entries(inputs: Iterable[str], given: Hearing, layout: Layout, notes: list[Note]) -> Iterator[Entry]:
    """`given` holds the command's options, which serve wherever a manifest's row does not say."""
    for name in inputs:
        try:
            if name != "-" and os.path.isdir(name):
                yield from _folder_entries(Path(name), given, layout, notes)
            elif Path(name).suffix.lower() in MANIFESTS:
                yield from _manifest_entries(Path(name), given, layout, notes)
            else:
                yield Entry(name, replace(given, path=name))
        except MadleError as error:
            yield Entry(name, error)


def remembered_headings(model: Path | None) -> dict[str, str]:
    """The headings of the manifest that a model was trained on. Loading all of it would wait for PyTorch."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(model or "", "numpy") as file:
            return dict(json.loads(file.metadata()["madle"])["card"]["headings"])
    except (SafetensorError, OSError, KeyError, TypeError, ValueError):  # a worker will say if the model is bad
        return {}


def _folder_entries(folder: Path, given: Hearing, layout: Layout, notes: list[Note]) -> Iterator[Entry]:
    if manifest := manifest_in(folder):
        notes.append(Note("noticed", str(folder), f"took the recordings that its {manifest.name} lists"))
        yield from _manifest_entries(manifest, given, layout, notes)
        return

    unreadable: list[OSError] = []
    files = sorted(_files_under(folder, unreadable))
    sample = given.interviewer and os.path.realpath(given.interviewer)
    recordings = [path for path in files if path.suffix.lower() in RECORDINGS and os.path.realpath(path) != sample]
    if others := {path.suffix.lower() or path.name for path in files if path.suffix.lower() not in RECORDINGS}:
        notes.append(Note("left out", str(folder), f"files not named as recordings ({', '.join(sorted(others)[:10])})"))
    for path in recordings:
        yield Entry(str(path), replace(given, path=str(path)))
    for error in unreadable:
        yield Entry(error.filename, MadleError(f"cannot be read ({error.strerror})"))
    if not (recordings or unreadable):
        raise MadleError("this folder holds no recordings; name the files, or a manifest")


def _files_under(folder: Path, unreadable: list[OSError]) -> Iterator[Path]:
    """Hidden files aside. Links to folders are followed, each folder once."""
    seen = set()
    for parent, folders, files in os.walk(folder, onerror=unreadable.append, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def _manifest_entries(path: Path, given: Hearing, layout: Layout, notes: list[Note]) -> Iterator[Entry]:
    manifest = open_manifest(path, layout)
    notes += manifest.notes
    for row in manifest.rows:
        columns = {heading: cell for heading, cell in row.written.items() if heading != "path" or cell != row["path"]}
        try:
            yield Entry(row["path"], _row_hearing(manifest, row, given), columns)
        except MadleError as error:
            yield Entry(row["path"], error, columns)


def _row_hearing(manifest: Manifest, row: Row, given: Hearing) -> Hearing:
    own = manifest.recording(row)
    channel = own.channel if row.given("channel") else given.channel
    track = own.track if row.given("track") else given.track
    participant = own.participant or given.participant
    if own.solo or own.first or own.interviewer or own.turns:
        return Hearing.of(replace(own, channel=channel, track=track, participant=participant))
    solo = given.solo and not row.given("solo")  # the row says no
    path, participant = str(own.audio[0].path), participant if given.turns else None
    return replace(given, path=path, channel=channel, track=track, solo=solo, participant=participant)
