"""Standard output that may vanish in the middle of an interview: a closed terminal, or a pipe's reader."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any


class Output:
    """Stands in for `sys.stdout`. A failed write calls `on_lost` in place of raising, and later ones go nowhere."""

    def __init__(self, on_lost: Callable[[], None]) -> None:
        self._file, self._on_lost = sys.stdout, on_lost
        self.lost = False

    def write(self, text: str) -> None:
        try:
            self._file.write(text)
            self._file.flush()
        except OSError:
            self.lost = True
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._file.fileno())
            self._on_lost()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


def tell(text: str) -> None:
    """A line on standard error, if that is still there."""
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)
