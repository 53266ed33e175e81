"""Flags for audio that the estimate should not be trusted on.

The estimate rests on all the speech so far. So each segment is judged once, and a flag stands
while the share of spoiled segments is large enough to matter.
"""

from collections import Counter, deque

import numpy as np
from torch import Tensor

from madle.audio.grid import BLOCK_SECONDS, Floats
from madle.listening.spectra import BAND_HZ

SPOILED_SHARE = {"clipping": 0.2, "noisy": 0.4, "narrowband": 0.4}
FULL_SCALE, FLAT_TOP = 0.985, 0.9995  # a sample is at the limit from this size, or this share of its cell's peak
CLIPPED_SAMPLES = 6  # at the limit, in a clipped cell
QUIETEST_CLIPPING = 0.02  # under this peak, equal samples come from rounding
CLIPPED_CELLS = 0.08  # the share of its cells that spoils a segment
LEAST_SNR = 10 ** (15 / 10)
LEAST_TREBLE = 10 ** (-42 / 10)  # mean band power above 4.4 kHz, against that from 300 Hz to 3.4 kHz
SILENT_POWER = 1e-9  # about one step of 16 bits
SILENT_BLOCKS = round(3 / BLOCK_SECONDS)
FLOOR_BLOCKS = round(5 / BLOCK_SECONDS)

_TREBLE, _VOICE = BAND_HZ > 4400, (BAND_HZ > 300) & (BAND_HZ < 3400)
BANDS = np.stack([_TREBLE / _TREBLE.sum(), _VOICE / _VOICE.sum()]).astype(np.float32)


def clipped_cells(cells: Tensor) -> Tensor:
    """Cells that reach full scale, or have flat tops because they did before a later gain. [..., 640] -> [...]"""
    size = cells.abs()
    peak = size.amax(-1)
    limit = (peak * FLAT_TOP).clamp(max=FULL_SCALE)
    at_limit = size.ge_(limit[..., None]).sum(-1)
    return (at_limit >= CLIPPED_SAMPLES) & (peak > QUIETEST_CLIPPING)


class Quality:
    def __init__(self) -> None:
        self._quietest: deque[float] = deque(maxlen=FLOOR_BLOCKS)
        self._silent_blocks = 0
        self._segments = 0
        self._spoiled: Counter[str] = Counter()
        self._standing: list[str] = []
        self.heard_anything = False

    def add_block(self, power: list[float]) -> None:
        self._quietest.append(min(power))
        silent = max(power) < SILENT_POWER
        self._silent_blocks = self._silent_blocks + 1 if silent else 0
        self.heard_anything |= not silent

    def add_segment(self, mel_power: Floats, power: float, clipped_share: float) -> None:
        treble, voice = (BANDS @ mel_power.sum(0)).tolist()
        self._segments += 1
        self._spoiled["clipping"] += clipped_share >= CLIPPED_CELLS
        self._spoiled["noisy"] += power < LEAST_SNR * min(self._quietest)
        self._spoiled["narrowband"] += treble < LEAST_TREBLE * voice
        judged = max(self._segments, 8)  # one odd second at the start is no evidence
        self._standing = [flag for flag, share in SPOILED_SHARE.items() if self._spoiled[flag] >= share * judged]

    def flags(self, ended: bool = False) -> list[str]:
        """Silence now is a warning to a live listener, and no fault of a recording that has ended."""
        dead = (self._silent_blocks >= SILENT_BLOCKS and not ended) or not self.heard_anything
        return [*self._standing, "no_signal"] if dead else list(self._standing)
