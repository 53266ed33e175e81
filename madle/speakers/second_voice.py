"""Whether speech that should be one person's holds a second voice."""

from collections.abc import Sequence

import numpy as np

from madle.audio.channels import Cell
from madle.audio.grid import BLOCK_CELLS
from madle.speakers.split import Print, Talk

# How unlike two sides must be. One person's voice drifts, but seldom goes back and forth as in a conversation.
TWO_VOICES, LESS_FOR_EACH_TURN, TWO_VOICES_IN_TURNS = 1.35, 0.06, 0.55
LEAST_SIDE, SMALL_SIDE = 11, 8  # blocks' worth of speech: 3.5 s and 2.6 s
LEAST_SHARE = 0.08  # a smaller second voice hardly moves the estimate
LOOK_EVERY, MOST_PRINTS, RUN = 30, 256, 4


def holds_two(blocks: Sequence[Print], cells: Sequence[int] | None = None) -> bool:
    """`cells` is the speech that each block stands for, if they are only a selection."""
    if len(blocks) < 2 * LEAST_SIDE:
        return False
    talk = Talk(blocks)
    split = talk.split(leader=talk.weights * (np.arange(len(blocks)) < LEAST_SIDE))
    sides = talk.sides(split)
    share = float(np.average(sides[0] > 0, weights=cells))
    smaller = min(side.sum() for side in sides)
    if smaller < LEAST_SIDE or min(share, 1 - share) < LEAST_SHARE:
        return False
    # A small side is easily picked from one person's speech, so it must differ more.
    unlikeness = (1 - talk.likeness(*sides)) * split.separation * smaller / (smaller + SMALL_SIDE)
    turns = np.count_nonzero(np.diff(sides[0] > 0))
    return bool(unlikeness >= max(TWO_VOICES - LESS_FOR_EACH_TURN * turns, TWO_VOICES_IN_TURNS))


class SecondVoice:
    """Looks after every 30 prints, then whenever they grow by a third. It keeps a bounded, even selection of them."""

    def __init__(self) -> None:
        self.found = False
        self._prints: list[Print] = []
        self._cells: list[int] = []  # of the speech that each print stands for
        self._offered = self._unseen = 0
        self._stride = 1

    def add(self, block: Print | None, cells: int) -> None:
        """Take a block's speech, which need not have a print."""
        self._offered += block is not None
        if block is None or self._offered // RUN % self._stride:
            if self._cells:
                self._cells[-1] += cells
            return
        self._prints.append(block)
        self._cells.append(cells)
        self._unseen += 1
        if self._unseen >= max(LOOK_EVERY, len(self._prints) // 4):
            self.look()
        if len(self._prints) == MOST_PRINTS:
            self._thin()

    def look(self) -> None:
        if self._unseen:
            self.found, self._unseen = holds_two(self._prints, self._cells), 0

    def _thin(self) -> None:
        """Drop every other run of prints, and from now on take half as many."""
        self._prints = [block for place, block in enumerate(self._prints) if place // RUN % 2 == 0]
        self._cells = np.reshape(self._cells, (-1, 2, RUN)).sum(1).ravel().tolist()
        self._stride *= 2


class ChannelTally:
    """Whether the speech that counts comes from people on different channels."""

    def __init__(self) -> None:
        self._cells: dict[int, int] = {}

    def add(self, cells: list[Cell]) -> None:
        for cell in cells:
            if cell.alone_on is not None:
                self._cells[cell.alone_on] = self._cells.get(cell.alone_on, 0) + 1

    def several(self, counted_cells: int) -> bool:
        if len(self._cells) < 2:
            return False
        return sorted(self._cells.values())[-2] >= max(LEAST_SIDE * BLOCK_CELLS, LEAST_SHARE * counted_cells)
