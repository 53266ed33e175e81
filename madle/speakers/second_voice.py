"""Whether speech that should be one person's holds a second voice.

Any speech can be split in two, and one person's voice also moves with mood and with the microphone. What marks
a conversation is that nearby stretches differ, again and again.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from madle.audio.channels import Cell
from madle.audio.grid import BLOCK_CELLS, Floats
from madle.speakers.split import Print, Talk

# Lengths are in blocks' worth of speech, of 0.32 s.
LEAST_SIDE, LEAST_TURN = 11, 3
LEAST_SHARE = 0.08  # a smaller second voice hardly moves the estimate
WINDOW = 256  # prints in a look. Turns are counted for so many blocks, so that length alone adds none.
FIRST_LOOKS, LOOK_EVERY = (30, 60, 100, 160, WINDOW), WINDOW // 2
LEAST_PRINTS = 4  # of the smaller side
RUN = 2  # neighbouring prints are taken and dropped together

# A logistic regression on the logarithms of three measures, fitted to speakers whom the benchmark does not use.
BIAS, FOR_CONTRAST, FOR_DISTANCE, FOR_TURNS = 7.1, 3.2, 1.8, 1.1
FEWEST_TURNS, MOST_TURNS = 3, 20
# The share of looks that must show a conversation. In a fifth of them, the other person has about `LEAST_SHARE`.
TO_BEGIN, TO_GO_ON = 0.5, 0.2

CHANGED = 1.1  # the unlikeness at which a voice has changed, even if only once
SMALL_SIDE = 8
ANOTHER_PERSON = 0.6  # the distance that a moved microphone does not explain


class Look(NamedTuple):
    """What the best split of some speech shows."""

    in_turns: bool = False
    has_changed: bool = False
    is_another: bool = False


def look_at(blocks: Sequence[Print], cells: Sequence[int] | None = None) -> Look:
    """`cells` is the speech that each block stands for, if they are only a selection."""
    if len(blocks) < 2 * LEAST_SIDE:
        return Look()
    talk = Talk(blocks)
    split = talk.split(leader=talk.weights * (np.arange(len(blocks)) < LEAST_SIDE))
    smaller, larger = sorted(talk.sides(split), key=np.sum)
    spoken = talk.weights if cells is None else np.array(cells) / BLOCK_CELLS
    speech, minor = float(spoken.sum()), float(spoken @ (smaller > 0))
    if smaller.sum() < LEAST_PRINTS or minor < max(LEAST_SIDE, LEAST_SHARE * speech):
        return Look()

    distance = 1 - talk.likeness(smaller, larger)
    # A small side is easily picked from one person's speech, so it must differ more.
    has_changed = distance * split.separation * minor / (minor + SMALL_SIDE) >= CHANGED
    turns = _turns(smaller, larger) / max(1, speech / WINDOW)
    in_turns = _is_conversation(talk.contrast(smaller, larger), distance, turns)
    return Look(in_turns, has_changed, is_another=has_changed and distance >= ANOTHER_PERSON)


def holds_two(blocks: Sequence[Print]) -> bool:
    look = look_at(blocks)
    return look.in_turns or look.has_changed


def _is_conversation(contrast: float, distance: float, turns: float) -> bool:
    if turns < FEWEST_TURNS or min(contrast, distance) <= 0:
        return False
    voices = FOR_CONTRAST * math.log(contrast) + FOR_DISTANCE * math.log(min(distance, 1))
    return BIAS + voices + FOR_TURNS * math.log(min(turns, MOST_TURNS)) > 0


def _turns(first: Floats, second: Floats) -> int:
    """How often the side changes, leaving out brief stretches."""
    on_first = first > 0
    starts = np.flatnonzero(np.diff(on_first, prepend=~on_first[0]))
    lasting = starts[np.add.reduceat(first + second, starts) >= LEAST_TURN]
    return int(np.count_nonzero(np.diff(on_first[lasting])))


class SecondVoice:
    """Looks at the first prints a few times as they come, and from then on in two ways.

    The latest prints show a conversation. Those looks vote, so that a long stream's false alarms do not add up.
    An even selection of all the prints shows a voice that came only once. A voice that is `suspected` but not `found`
    may be the same person's, at a microphone that has moved.
    """

    def __init__(self) -> None:
        self.in_conversation = self.suspected = self.found = False
        self._latest: deque[Print] = deque(maxlen=WINDOW)
        self._latest_cells: deque[int] = deque(maxlen=WINDOW)  # of the speech that each print stands for
        self._selected: list[Print] = []
        self._selected_cells: list[int] = []
        self._count = self._looked_at = self._votes = self._votes_for = 0
        self._stride = 1

    def add(self, block: Print | None, cells: int) -> None:
        """Take a block's speech, which need not have a print."""
        if block is not None:
            self._latest.append(block)
            self._latest_cells.append(0)
            if self._count // RUN % self._stride == 0:
                self._select(block)
            self._count += 1
        if self._count:
            self._latest_cells[-1] += cells
            self._selected_cells[-1] += cells
        if self._count in FIRST_LOOKS or (self._count > WINDOW and self._count % LOOK_EVERY == 0):
            self.look()

    def look(self) -> None:
        if self._looked_at == self._count:
            return
        self._looked_at = self._count
        latest = overall = look_at(self._latest, self._latest_cells)
        if self._count <= WINDOW:  # this look has all the prints, so it takes the place of those before
            self._votes = self._votes_for = 0
        else:
            overall = look_at(self._selected, self._selected_cells)
        self._votes += 1
        self._votes_for += latest.in_turns
        self.in_conversation = self._votes_for >= self._votes * (TO_GO_ON if self.in_conversation else TO_BEGIN)
        self.found = self.in_conversation or overall.is_another
        self.suspected = self.found or overall.has_changed

    def _select(self, block: Print) -> None:
        """When the selection is full, drop every other run, and from then on take half as many."""
        if len(self._selected) == WINDOW:
            self._selected = [own for place, own in enumerate(self._selected) if place // RUN % 2 == 0]
            self._selected_cells = np.reshape(self._selected_cells, (-1, 2, RUN)).sum(1).ravel().tolist()
            self._stride *= 2
        self._selected.append(block)
        self._selected_cells.append(0)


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
