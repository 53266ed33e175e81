"""The fixed grid that all audio is cut on, which makes results independent of how it arrived.

A frame is 10 ms, and has one Mel spectrum. A cell is 4 frames, and is speech or not, and one
person's or another's. A block is 8 cells (0.32 s), and is analysed at once. A segment is a run of
counted cells, and is what the model reads.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from madle.support.settings import Settings

Floats = NDArray[np.float32]

SAMPLE_RATE = 16_000
MEL_BANDS = 80
MEL_WINDOW = 400
HOP = 160
CELL_FRAMES = 4
CELL = CELL_FRAMES * HOP
BLOCK_CELLS = 8
BLOCK = BLOCK_CELLS * CELL
CONTEXT = MEL_WINDOW - HOP  # samples from before a block that its first frame reads
CELL_SECONDS = CELL / SAMPLE_RATE
BLOCK_SECONDS = BLOCK / SAMPLE_RATE

MIN_RATE, MAX_RATE = 8_000, 192_000
MAX_CHANNELS = 8
MAX_SECONDS = 4 * 3600
MIN_SPEECH_SECONDS = 10


@dataclass(frozen=True)
class FrontEndConfig(Settings):
    """The front end's settings that a checkpoint holds."""

    segment_seconds: int = 1
    detector: Literal["silero-vad 6.3"] = "silero-vad 6.3"

    def check(self) -> None:
        self.require(self.segment_seconds in (1, 2, 5, 10), "segment_seconds of 1, 2, 5 or 10")

    @property
    def segment_cells(self) -> int:
        return self.segment_seconds * SAMPLE_RATE // CELL

    @property
    def segment_frames(self) -> int:
        return self.segment_cells * CELL_FRAMES
