"""The cache's keys and entries. Nothing in it outlives a change to the code that made it, or damage to itself."""

import hashlib
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import madle.kernels
from madle.support.files import cache_folder, replacing

PACKAGE = Path(madle.__file__).parent
CHECKSUM_BYTES = 4


@cache
def code_digest(*parts: str) -> str:
    """Of the source and the weights in these folders or files of the package. By default, of all that makes a score."""
    roots = [PACKAGE / part for part in parts] or [PACKAGE, Path(madle.kernels.__file__).parent]
    digest = hashlib.sha256()
    for root in roots:
        for file in [root] if root.is_file() else sorted(root.rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def key_of(*facts: object) -> str:
    """A name for whatever these facts decide."""
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def write_entry(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(_checksum(content) + content)


def read_entry(path: Path) -> bytes | None:
    """None if the entry is missing or damaged."""
    try:
        stored = path.read_bytes()
    except FileNotFoundError:
        return None
    content = stored[CHECKSUM_BYTES:]
    return content if stored[:CHECKSUM_BYTES] == _checksum(content) else None


def remembered(folder: str, key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, from the cache if it is there. A server may have no disk that it can write to."""
    with suppress(OSError):
        if content := read_entry(cache_folder(folder) / key):
            return content
    content = make()
    with suppress(OSError):
        write_entry(cache_folder(folder) / key, content)
    return content


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content, 1).to_bytes(CHECKSUM_BYTES)  # from 1, or zeros alone would pass
