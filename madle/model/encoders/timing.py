"""The pauses that were cut out of a segment: as features, and put back as short silences."""

import numpy as np
from numpy.typing import NDArray

from madle.audio.grid import CELL, CELL_SECONDS, SAMPLE_RATE, Floats
from madle.listening.segments import Segment

Pauses = NDArray[np.int64]

SECOND_CELLS = SAMPLE_RATE // CELL
PAUSE_CELLS = 7  # the room for silence in a window
WINDOW_CELLS = SECOND_CELLS + PAUSE_CELLS
PAUSE_CLASSES = np.array([1, 3, 6, 10, 16, 25, 40])  # the fewest cells in each
TIMING_WIDTH = len(PAUSE_CLASSES) + 1


def pauses_of(segment: Segment) -> Pauses:
    """The cells of silence before each cell of each second of speech, [seconds, 25]."""
    pauses, cell = np.zeros(len(segment.samples) // CELL, np.int64), 0
    for stretch in segment.stretches:
        pauses[cell] = round(stretch.pause / CELL_SECONDS)
        cell += round((stretch.end - stretch.start) / CELL_SECONDS)
    return pauses.reshape(-1, SECOND_CELLS)


def timing(pauses: Pauses) -> Floats:
    """For each second: its pauses in each class of length, and how long they last in all, on a log scale."""
    at_least = (pauses[..., None] >= PAUSE_CLASSES).sum(1)
    counts = -np.diff(at_least, append=0)
    return np.column_stack([counts, np.log1p(pauses * CELL_SECONDS).sum(1)]).astype(np.float32)


def windows(segment: Segment, pauses: Pauses) -> Floats:
    """Each second of speech in 1.28 s, with its pauses shortened to fit. Earlier speech fills what they leave.

    The pauses are true silence, so nothing that was not counted as the participant's speech is heard.
    """
    cells = np.concatenate([segment.earlier_samples[-PAUSE_CELLS * CELL :], segment.samples]).reshape(-1, CELL)
    result = np.zeros((len(pauses), WINDOW_CELLS, CELL), np.float32)
    for second, own in enumerate(pauses):
        longest = PAUSE_CELLS
        while own.clip(max=longest).sum() > PAUSE_CELLS:
            longest -= 1
        silences = own.clip(max=longest)
        first, earlier = PAUSE_CELLS + second * SECOND_CELLS, PAUSE_CELLS - silences.sum()
        result[second, :earlier] = cells[first - earlier : first]
        result[second, earlier + np.arange(SECOND_CELLS) + silences.cumsum()] = cells[first : first + SECOND_CELLS]
    return result.reshape(len(pauses), -1)
