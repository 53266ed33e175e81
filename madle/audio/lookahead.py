"""Bytes that can be looked at before they are read, whether they come from a file, a pipe or a socket."""

import re
from collections.abc import Callable, Iterator

PIECE = 2**16
OPENING_BYTES = 12  # enough to know a format by


class Lookahead:
    """`fetch` gives some bytes, about as many as asked for, and none only at the end."""

    def __init__(self, fetch: Callable[[int], bytes]) -> None:
        self._fetch = fetch
        self._held = b""
        self.bytes_read = 0

    def peek(self, size: int) -> bytes:
        """Waits for `size` bytes, and gives fewer only at the end."""
        pieces, count = [self._held], len(self._held)
        while count < size and (piece := self._fetch(PIECE)):
            pieces.append(piece)
            count += len(piece)
        self._held = b"".join(pieces)
        return self._held[:size]

    def read(self, size: int) -> bytes:
        """Up to `size` bytes, without waiting for more than one."""
        held = self._held or self._fetch(size)
        self._held = held[size:]
        self.bytes_read += min(size, len(held))
        return held[:size]

    @classmethod
    def over(cls, pieces: Iterator[bytes]) -> "Lookahead":
        """None of the pieces may be empty."""
        return cls(lambda _: next(pieces, b""))

    def read_until(self, opening: re.Pattern[bytes], first_byte: bytes, most: int | None = None) -> Iterator[bytes]:
        """The bytes up to the next file's `opening`, or to the end, but no more than `most`."""
        while most != 0 and (ahead := self.peek(1)):
            if ahead == first_byte and opening.match(self.peek(OPENING_BYTES)):
                return
            # Stop before an opening, or before what may be the start of one that has not all arrived.
            if found := opening.search(self._held):
                size = found.start()
            else:
                size = self._held.find(first_byte, max(1, len(self._held) - OPENING_BYTES))
            size = len(self._held) if size < 0 else size
            if most is not None:
                size = min(size, most)
                most -= size
            yield self.read(size)
