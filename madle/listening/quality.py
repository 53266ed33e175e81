"""Flags for audio that the estimate should not be trusted on.

The estimate rests on all the speech so far. So each segment is judged once, and a flag stands
while the share of spoiled segments is large enough to matter.
"""

from collections import Counter, deque

import numpy as np
from numpy.typing import NDArray

from madle.audio.grid import BLOCK_SECONDS, Floats
from madle.listening.spectra import BAND_HZ

SPOILED_SHARE = {"clipping": 0.2, "noisy": 0.4, "narrowband": 0.4}
CLIPPED_CELLS = 0.08  # the share of its cells that spoils a segment
LEAST_SNR = 10 ** (15 / 10)
LEAST_TREBLE = 10 ** (-42 / 10)  # mean band power above 4.4 kHz, against that from 300 Hz to 3.4 kHz
SILENT_POWER = 1e-9  # about one step of 16 bits
SILENT_BLOCKS = round(3 / BLOCK_SECONDS)
FLOOR_BLOCKS = round(5 / BLOCK_SECONDS)

_TREBLE, _VOICE = BAND_HZ > 4400, (BAND_HZ > 300) & (BAND_HZ < 3400)
BANDS = np.stack([_TREBLE / _TREBLE.sum(), _VOICE / _VOICE.sum()]).astype(np.float32)


def clipped_cells(cells: Floats) -> NDArray[np.bool_]:
    """Cells that reach full scale, or have flat tops because they did before a later gain."""
    size = np.abs(cells)
    peak = size.max(-1, keepdims=True)
    at_limit = (size >= np.minimum(peak * np.float32(0.9995), np.float32(0.985))).sum(-1, dtype=np.int16)
    clipped: NDArray[np.bool_] = (at_limit >= 6) & (peak[..., 0] > 0.02)
    return clipped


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

    def add_segment(self, spectrum: Floats, power: float, clipped_share: float) -> None:
        """`spectrum` is the segment's mean Mel power, and `power` its mean square."""
        treble, voice = (BANDS @ spectrum).tolist()
        self._segments += 1
        self._spoiled["clipping"] += clipped_share >= CLIPPED_CELLS
        self._spoiled["noisy"] += power < LEAST_SNR * min(self._quietest)
        self._spoiled["narrowband"] += treble < LEAST_TREBLE * voice
        judged = max(self._segments, 8)  # one odd second at the start is no evidence
        self._standing = [flag for flag, share in SPOILED_SHARE.items() if self._spoiled[flag] >= share * judged]

    def flags(self) -> list[str]:
        dead = self._silent_blocks >= SILENT_BLOCKS or not self.heard_anything
        return [*self._standing, "no_signal"] if dead else list(self._standing)
