"""A segment: what the model reads in one step, and how the participant's speech is gathered into them."""

import math
from collections.abc import Iterable
from copy import copy
from typing import NamedTuple

import numpy as np

from madle.audio.blocks import NOTHING
from madle.audio.grid import CELL, CELL_FRAMES, MEL_BANDS, Floats, FrontEndConfig
from madle.listening.analyser import Block
from madle.listening.measures import seconds
from madle.listening.spectra import FLOOR

LEVEL_SEGMENTS = 30  # the speech level is a mean over about this many


class Stretch(NamedTuple):
    """Unbroken speech, in seconds of the stream."""

    start: float
    end: float
    pause: float  # the silence since the participant's speech before it; 0 at the start of a turn


class Segment(NamedTuple):
    """A fixed amount of the participant's speech, with the pauses cut out and listed."""

    samples: Floats  # as they were heard
    earlier_samples: Floats  # the segment before's, or silence
    mel_power: Floats  # [frames, 80]
    stretches: list[Stretch]
    level: float  # the mean band power of the speech so far, to divide by, so that gain carries no signal
    power: float  # the samples' mean square
    clipped_share: float  # of the cells

    @property
    def span(self) -> tuple[float, float]:
        return self.stretches[0].start, self.stretches[-1].end

    def without_audio(self) -> "Segment":
        return self._replace(samples=NOTHING, earlier_samples=NOTHING, mel_power=NOTHING)

    def log_mel(self) -> Floats:
        return np.log(self.mel_power * np.float32(1 / self.level) + np.float32(FLOOR))


class Segmenter:
    def __init__(self, config: FrontEndConfig) -> None:
        self._cells = config.segment_cells
        self._closed = 0
        self._log_level = 0.0
        self._earlier_samples = np.zeros(self._cells * CELL, np.float32)
        self._open()

    @property
    def room(self) -> int:
        """The cells that would complete a segment."""
        return self._cells - self._filled

    def add(self, block: Block, places: slice, first_cell: int, pause_cells: int) -> Segment | None:
        """Take some cells of a block, no more than there is `room` for. `first_cell` counts from the stream's start."""
        assert block.sound is not None
        count = places.stop - places.start
        into = slice(self._filled, self._filled + count)
        self._samples[into] = block.sound.samples[places]
        self._mel[into] = block.sound.mel[places]
        self._power += sum(block.power[places])
        self._clipped += sum(block.sound.clipped[places])
        self._filled += count

        stretch = Stretch(seconds(first_cell), seconds(first_cell + count), seconds(pause_cells))
        if self._stretches and self._stretches[-1].end == stretch.start:
            earlier = self._stretches.pop()
            stretch = Stretch(earlier.start, stretch.end, earlier.pause)
        self._stretches.append(stretch)
        return None if self.room else self._close()

    def guess(self, block: Block, places: Iterable[int]) -> Segment | None:
        """The segment that these cells would complete, without its stretches. Nothing is taken."""
        trial = copy(self)  # it writes only to rows that are not filled yet
        trial._stretches = []
        return next(filter(None, (trial.add(block, slice(place, place + 1), 0, 0) for place in places)), None)

    def _open(self) -> None:
        self._samples = np.empty((self._cells, CELL), np.float32)
        self._mel = np.empty((self._cells, CELL_FRAMES, MEL_BANDS), np.float32)
        self._stretches: list[Stretch] = []
        self._filled = self._clipped = 0
        self._power = 0.0

    def _close(self) -> Segment:
        self._closed += 1
        own_level = math.log(float(self._mel.sum()) / self._mel.size + 1e-20)
        self._log_level += (own_level - self._log_level) / min(self._closed, LEVEL_SEGMENTS)
        segment = Segment(
            samples=self._samples.ravel(),
            earlier_samples=self._earlier_samples,
            mel_power=self._mel.reshape(-1, MEL_BANDS),
            stretches=self._stretches,
            level=math.exp(self._log_level),
            power=self._power / self._cells,
            clipped_share=self._clipped / self._cells,
        )
        self._earlier_samples = segment.samples
        self._open()
        return segment
