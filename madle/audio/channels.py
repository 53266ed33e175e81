"""What the channels of a call say about who speaks, when each person has their own.

Only one channel or the mix is scored. Of the rest, just the level in each cell is kept.
"""

from collections import deque
from typing import Literal, NamedTuple

import numpy as np

from madle.audio.grid import BLOCK_CELLS, CELL, SAMPLE_RATE, Floats

APART = 10.0  # a channel with so many times every other's power has the sound to itself
OVER_BACKGROUND = 16.0  # the power of speech, over the quietest of late
BACKGROUND_RISE = 1.03  # in a cell, which is 3 dB a second
QUIETEST_SPEECH = 1e-6  # 60 dB under full scale
SHORTEST_SPEECH, HANGOVER = 3, 5  # cells: less is a click, and speech goes on through so much quiet


class Cell(NamedTuple):
    alone_on: int | None = None  # in a mix, the channel that has the sound to itself
    other_speaks: bool = False  # on a channel besides the one named


class Channels:
    """The decoder adds frames, and the listener takes cells, perhaps on another thread.

    Sound is always added here before it reaches the listener, so results do not depend on timing.
    """

    def __init__(self, channel: int | Literal["mix"]) -> None:
        self._channel = channel
        self._cells: deque[tuple[int, Cell]] = deque()  # with their numbers, and only those that say something
        self._held: list[Floats] = []
        self._rate = self._width = self._held_frames = self._count = 0
        self._origin = 0.0  # in cells, where this format began
        self._position = 0  # in frames since then, of the first held one
        self._background = 1.0
        self._loud_cells = self._hangover = 0

    def add(self, frames: Floats, sample_rate: int) -> None:
        """[samples, channels]. The rate and the number of channels may change."""
        if (sample_rate, frames.shape[1]) != (self._rate, self._width):
            self._origin += (self._position + self._held_frames) * SAMPLE_RATE / CELL / (self._rate or 1)
            self._rate, self._width = sample_rate, frames.shape[1]
            self._count, self._position, self._held, self._held_frames = int(self._origin), 0, [], 0
        if self._width == 1:
            self._position += len(frames)
            return
        self._held.append(frames)
        self._held_frames += len(frames)
        if self._held_frames >= self._end_of_cell():
            rest = np.concatenate(self._held)
            while len(rest) >= (size := self._end_of_cell()):
                self._add_cell(np.ascontiguousarray(rest[:size].T))
                rest, self._position, self._count = rest[size:], self._position + size, self._count + 1
            self._held, self._held_frames = [rest], len(rest)

    def block(self, number: int) -> list[Cell] | None:
        """A block's cells, or None if they say nothing. Ask for blocks in order."""
        first = number * BLOCK_CELLS
        if not self._cells or self._cells[0][0] >= first + BLOCK_CELLS:
            return None
        cells = [Cell()] * BLOCK_CELLS
        while self._cells and self._cells[0][0] < first + BLOCK_CELLS:
            place, cell = self._cells.popleft()
            if place >= first:
                cells[place - first] = cell
        return cells

    def _end_of_cell(self) -> int:
        """Among the held frames. It comes a little early, since a resampler may round its output up."""
        return max(1, int((self._count + 1 - self._origin) * CELL * self._rate / SAMPLE_RATE) - 2 - self._position)

    def _add_cell(self, channels: Floats) -> None:
        powers: list[float] = (np.vecdot(channels, channels) / channels.shape[1]).tolist()
        if self._channel == "mix":
            *_, second, loudest = sorted(powers)
            if loudest > APART * second:
                self._cells.append((self._count, Cell(alone_on=powers.index(loudest))))
            return
        own = powers.pop(self._channel)
        if self._other_speaks(own, max(powers)):
            self._cells.append((self._count, Cell(other_speaks=True)))

    def _other_speaks(self, own: float, other: float) -> bool:
        """An echo of the named channel is not louder than it, and does not count."""
        self._background = min(self._background * BACKGROUND_RISE, max(other, QUIETEST_SPEECH / OVER_BACKGROUND))
        is_loud = other > max(OVER_BACKGROUND * self._background, APART / 2 * own)
        self._loud_cells = self._loud_cells + 1 if is_loud else 0
        if self._loud_cells >= SHORTEST_SPEECH or (is_loud and self._hangover):
            self._hangover = HANGOVER + 1
        self._hangover = max(0, self._hangover - 1)
        return self._hangover > 0
