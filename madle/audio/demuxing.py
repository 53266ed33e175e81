"""Opening a recording with FFmpeg: which formats may be opened, which must be whole, and where joined files part."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import av

from madle.audio.lookahead import OPENING_BYTES, PIECE, Lookahead
from madle.audio.wav import peek_header, wav_parts
from madle.errors import MadleError

# Other demuxers (playlists, for one) can open further files and addresses.
FORMATS = (
    "wav,w64,aiff,caf,au,nistsphere,sox,voc,flac,wv,ape,tta,ogg,mp3,aac,loas,ac3,eac3,amr,gsm,dss,"
    "matroska,webm,mov,mp4,m4a,3gp,avi,asf,flv,live_flv,mpeg,mpegts,mxf"
)

MP4 = rb"\0\0\0.ftyp"
# How the formats begin whose readers need to seek, and which end where their header says.
INDEXED = (
    MP4,
    rb"FORM....AIF[FC]",
    rb"RIFF....AVI ",
    rb"caff\0\x01\0\0",
    rb"riff\x2e\x91\xcf\x11",  # Wave64
    rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",  # ASF
    rb"MAC .\x0f",  # Monkey's Audio
    rb"TTA1\x01\0",
)
# How those begin that are read front to back. Their readers would stop at a second header, or mistake what follows it.
HEADED = (
    rb"OggS\0\x02",
    rb"\x1a\x45\xdf\xa3(?:[\x80-\xff]\x42[\x82\x86\xf7]|\x01\0{6})",  # Matroska and WebM
    rb"fLaC[\0\x80]\0\0\x22",
    rb"FLV\x01.\0\0\0\x09",
    rb"#!AMR(?:\n|-WB)",
    rb"NIST_1A\n",
    rb"\.snd\0\0\0",
)
SHORTEST_FILE = 512  # bytes, within which Ogg opens each of its tracks in the same way
FRAGMENTED_WITHIN = 4096
LONGEST_PADDING = 2**16
LONGEST_TRAILER, INDEX_SHARE = 2**14, 0.05  # what tags and an index may add after the last packet
MOST_HELD = 2 * 2**30  # of a piped file that cannot be read as it arrives
OTHER_FORMAT = re.compile(b"|".join([rb"RIFF....WAVE", *HEADED]), re.DOTALL)
AAC_FRAME = re.compile(rb"\xff[\xf0\xf1\xf8\xf9]")


@dataclass
class Part:
    """One of the files that a recording is joined from. Most recordings have one."""

    container: Any
    reopen: Callable[[], Any] | None = None  # gives a container of its own, unless the bytes can be read only once
    # Whoever reads the part keeps these up to date.
    read_to: int = 0  # the end of the last packet
    gave_up: bool = False  # much of its end could not be read


def open_parts(source: Any, notes: list[str]) -> Iterator[Part]:
    """Each part must be read to its end before the next is asked for."""
    stream = Lookahead(source.read)
    opening = stream.peek(OPENING_BYTES)
    options = _options_for(opening)
    indexed, headed = _matching(INDEXED, opening), _matching(HEADED, opening)
    if _matching([MP4], opening) and b"mvex" in stream.peek(FRAGMENTED_WITHIN):  # as browsers record it, with no index
        indexed, headed = None, indexed
    seekable = hasattr(source, "seekable") and source.seekable()
    if peek_header(stream):
        large_packets = {"max_size": str(PIECE)} if seekable else {}  # they are faster, but a pipe would wait for them
        yield from _streamed_parts(wav_parts(stream, notes), {"ignore_length": "1"} | large_packets, notes)
    elif indexed:
        yield from _indexed_parts(source if seekable else _held(stream), indexed, notes)
    elif seekable:
        yield from _file_parts(source, headed, options, notes)
    else:
        yield from _streamed_parts(_split(stream, headed) if headed else [stream], options, notes)


def _matching(openings: Iterable[bytes], start: bytes) -> re.Pattern[bytes] | None:
    patterns = (re.compile(opening, re.DOTALL) for opening in openings)
    return next((pattern for pattern in patterns if pattern.match(start)), None)


def _options_for(opening: bytes) -> dict[str, str]:
    if AAC_FRAME.match(opening):
        # Without its parser, FFmpeg tells where each frame really lay, and so how much a damaged stretch lost.
        return {"fflags": "noparse"}
    if opening.startswith((b"FLV", b"\0\0\1\xba")):
        # FLV and MPEG-PS list no tracks, so sound that starts after the picture must be looked for.
        return {"probesize": str(16 * 2**20), "analyzeduration": str(30 * av.time_base)}
    return {}


def _streamed_parts(files: Iterable[Lookahead], options: dict[str, str], notes: list[str]) -> Iterator[Part]:
    for file in files:
        with _open(file, **{"probesize": "32"} | options) as container:  # which reads as little ahead as it can
            part = Part(container)
            yield part
            while file.read(PIECE):
                pass
            _note_unread(part, file.bytes_read, notes)


def _split(stream: Lookahead, opening: re.Pattern[bytes]) -> Iterator[Lookahead]:
    while start := stream.peek(SHORTEST_FILE):
        pieces = chain([stream.read(len(start))], stream.read_until(opening, start[:1]))
        yield Lookahead.over(pieces)
        for _ in pieces:  # whatever FFmpeg left unread
            pass


def _open(source: Any, **options: str) -> Any:
    allowed = {"format_whitelist": FORMATS, "protocol_whitelist": "none"}
    return av.open(source, "r", container_options=allowed | options)


def _held(stream: Lookahead) -> io.BytesIO:
    held = io.BytesIO()
    while piece := stream.read(PIECE):
        held.write(piece)
        if held.tell() > MOST_HELD:
            cause = f"this format must be read whole, and a pipe may bring {MOST_HELD // 2**30} GiB of it at most"
            raise MadleError(f"{cause}; name the file instead", "too_long")
    return held


def _file_parts(
    file: Any, opening: re.Pattern[bytes] | None, options: dict[str, str], notes: list[str]
) -> Iterator[Part]:
    start: int | None = 0
    while start is not None:
        end = _find(file, opening, start + SHORTEST_FILE) if opening else None
        reopen = partial(_open_span, file, start, end, options)
        with reopen() as container:
            part = Part(container, reopen)
            yield part
            _note_unread(part, (end or file.seek(0, io.SEEK_END)) - start, notes)
        start = end


def _indexed_parts(file: Any, opening: re.Pattern[bytes], notes: list[str]) -> Iterator[Part]:
    """Such a file may hold others, as pictures, so the next is looked for only after its last packet."""
    start: int | None = 0
    while start is not None:
        reopen = partial(_open_span, file, start, None, {})
        with reopen() as container:
            part = Part(container, reopen)
            yield part
            samples_only = container.format.name in ("aiff", "caf", "w64")
            if _find(file, opening, start + max(SHORTEST_FILE, part.read_to)) is None:
                _note_unread(part, file.seek(0, io.SEEK_END) - start, notes)
        if not part.read_to:
            return
        end = start + part.read_to
        start = _find(file, opening, end)
        if start is None and _find(file, OTHER_FORMAT, end) is not None:
            raise MadleError("files of different formats are joined here; give them apart", "bad_audio")
        if start is None and samples_only:
            _check_no_samples_follow(file, end)


def _note_unread(part: Part, size: int, notes: list[str]) -> None:
    """FFmpeg passes over a file of another format in silence. After a video's last sound, pictures may follow."""
    unread = size - part.read_to
    if len(part.container.streams) == 1 and unread > LONGEST_TRAILER + INDEX_SHARE * size:
        notes.append(f"left unread {unread // 1024} KB after the audio's end, which may be another recording")


def _open_span(file: Any, start: int, end: int | None, options: dict[str, str]) -> Any:
    return _open(_Span(file, start, file.seek(0, io.SEEK_END) if end is None else end), **options)


def _find(file: Any, opening: re.Pattern[bytes], start: int) -> int | None:
    while True:
        file.seek(start)
        piece = file.read(PIECE + OPENING_BYTES)
        if found := opening.search(piece):
            return start + found.start()
        if len(piece) <= PIECE:
            return None
        start += PIECE


def _check_no_samples_follow(file: Any, end: int) -> None:
    file.seek(end)
    after = file.read(LONGEST_PADDING)
    if len(after) == LONGEST_PADDING and not re.match(rb"\0{0,7}[ -~]{4}", after):  # the name of a chunk of tags
        raise MadleError("the header states less audio than the file holds; export it again", "bad_audio")


class _Span:
    """Some bytes of a file, as if they were all of it. It keeps its own place, so that several can share the file."""

    def __init__(self, file: Any, start: int, end: int) -> None:
        self._file, self._start, self._size = file, start, end - start
        self._place = 0
        self.name = str(getattr(file, "name", ""))  # formats with no header are known by their suffix

    def read(self, size: int) -> bytes:
        if self._place >= self._size:
            return b""
        self._file.seek(self._start + self._place)
        data: bytes = self._file.read(min(size, self._size - self._place))
        self._place += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            offset += self._size
        elif whence == io.SEEK_CUR:
            offset += self._place
        if offset < 0:
            return -1
        self._place = offset
        return offset

    def tell(self) -> int:
        return self._place
