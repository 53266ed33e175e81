"""WAV files whose header is not the whole truth.

FFmpeg stops at the length that the header states. But a recorder that crashes leaves a length that is too short, and
files are joined end to end, as are the pieces of some streams. So we find the samples, and FFmpeg only decodes them.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from madle.audio.lookahead import OPENING_BYTES, Lookahead
from madle.errors import MadleError

OPENING = re.compile(rb"R(?:IFF|F64)....WAVE", re.DOTALL)
LONGEST_HEADER = 16 * 2**20  # tags may hold a picture
UNKNOWN_SIZES = (0, 0xFFFFFFFF)
TAG = re.compile(rb"\0?(LIST|list|id3 |ID3|TAG|APET|JUNK|junk|cue |bext|iXML|axml|smpl|_PMX)")
OTHER_FILE = re.compile(rb"\0?(OggS\0|fLaC|\x1a\x45\xdf\xa3|FLV\x01|#!AMR|FORM|\0\0\0.ftyp)", re.DOTALL)
ANY_CHUNK = re.compile(rb"\0?[\w ]{4}")
LONGEST_TAG = 2**16
LEAST_EXTRA = 4096  # fewer bytes after the stated end are padding


class Header(NamedTuple):
    raw: bytes  # all that comes before the samples
    format: bytes  # the "fmt " chunk
    data_bytes: int | None
    trailer_bytes: int  # what the header counts after the samples

    @property
    def frame_bytes(self) -> int:
        return max(1, _number(self.format[12:14]))


def peek_header(stream: Lookahead) -> Header | None:
    """The header that the stream starts with, if there is a whole one with the format before the samples."""
    if not OPENING.match(opening := stream.peek(OPENING_BYTES)):
        return None
    chunks: dict[bytes, bytes] = {}
    start = OPENING_BYTES
    while start < LONGEST_HEADER and len(raw := stream.peek(start + 8)) == start + 8:
        name, size = raw[-8:-4], _number(raw[-4:])
        start += 8
        if name == b"data":
            total = _number(opening[4:8])
            if b"ds64" in chunks:  # RF64 keeps both sizes here, in 64 bits
                total, size = _number(chunks[b"ds64"][:8]), _number(chunks[b"ds64"][8:16])
            if b"fmt " not in chunks:
                return None
            return Header(raw, chunks[b"fmt "], None if size in UNKNOWN_SIZES else size, total + 8 - start - size)
        chunks[name] = stream.peek(start + min(size, 256))[start:]
        start += size + size % 2
    return None


def wav_parts(stream: Lookahead, notes: list[str]) -> Iterator[Lookahead]:
    """One WAV file for each run of joined files that share a format. The lengths in their headers mean nothing."""
    for _, headers in groupby(_headers(stream), lambda header: header.format):
        yield Lookahead.over(_joined(stream, headers, notes))


def _headers(stream: Lookahead) -> Iterator[Header]:
    """The caller reads each header's samples before it asks for the next."""
    while header := peek_header(stream):
        stream.read(len(header.raw))
        yield header
    if len(stream.peek(LEAST_EXTRA)) == LEAST_EXTRA:
        raise MadleError("this is several WAV files joined, and one has a damaged header; give them apart", "bad_audio")


def _joined(stream: Lookahead, headers: Iterator[Header], notes: list[str]) -> Iterator[bytes]:
    for number, header in enumerate(headers):
        if number == 0:
            yield header.raw
        count = 0
        for piece in _samples(stream, header, notes):
            count += len(piece)
            yield piece
        # A file that was cut inside a sample would turn all that follows into noise.
        if (missing := -count % header.frame_bytes) and stream.peek(1):
            yield bytes(missing)


def _samples(stream: Lookahead, header: Header, notes: list[str]) -> Iterator[bytes]:
    yield from stream.read_until(OPENING, b"R", header.data_bytes)
    after = stream.peek(LEAST_EXTRA)
    is_trailer = TAG.match(after) or (header.trailer_bytes >= 8 and ANY_CHUNK.match(after))
    is_other_file = OTHER_FILE.match(after)
    if is_trailer or is_other_file or len(after) < LEAST_EXTRA or OPENING.search(after):
        skipped = sum(map(len, stream.read_until(OPENING, b"R")))
        if is_other_file or skipped > max(0, header.trailer_bytes) + LONGEST_TAG:
            notes.append(f"left unread {skipped // 1024} KB after the WAV file's end, which may be another recording")
    else:
        notes.append("read on past the length that the WAV header states")
        yield from stream.read_until(OPENING, b"R")


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")
