"""Samples at any rate to whole blocks at 16 kHz."""

import numpy as np

from madle.audio.grid import BLOCK, CONTEXT, MAX_SECONDS, SAMPLE_RATE, Floats
from madle.errors import MadleError

NOTHING: Floats = np.zeros(0, np.float32)


def check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise too_long()


def too_long() -> MadleError:
    return MadleError(f"the audio is longer than the limit of {MAX_SECONDS // 3600} hours; split it", "too_long")


class Resampler:
    """One stream's resampler. Its output is the same however the input is cut."""

    def __init__(self, sample_rate: int, channels: int = 1) -> None:
        self._nothing = NOTHING if channels == 1 else np.zeros((0, channels), np.float32)
        self._stream = None
        if sample_rate != SAMPLE_RATE:
            import soxr

            self._stream = soxr.ResampleStream(sample_rate, SAMPLE_RATE, channels, "float32")

    def __call__(self, samples: Floats) -> Floats:
        return self._stream.resample_chunk(np.ascontiguousarray(samples)) if self._stream else samples

    def flush(self) -> Floats:
        return self._stream.resample_chunk(self._nothing, last=True) if self._stream else self._nothing


class BlockCutter:
    def __init__(self) -> None:
        self._held: Floats = np.zeros(CONTEXT, np.float32)
        self.samples = 0  # added so far, padding aside

    @property
    def ready(self) -> int:
        return (len(self._held) - CONTEXT) // BLOCK

    def add(self, samples: Floats) -> None:
        self.samples += len(samples)
        check_length(self.samples / SAMPLE_RATE)
        self._held = np.concatenate([self._held, samples])

    def pad(self) -> None:
        """Complete the last block with silence."""
        self._held = np.pad(self._held, (0, -self.samples % BLOCK))

    def unfinished(self) -> tuple[Floats, int]:
        """The next block with silence for what it lacks, and how many samples of it have come. None may be `ready`."""
        return np.pad(self._held, (0, CONTEXT + BLOCK - len(self._held))), len(self._held) - CONTEXT

    def take(self, count: int) -> list[Floats]:
        """Up to `count` blocks, each with its context: CONTEXT + BLOCK samples."""
        end = min(count, self.ready) * BLOCK
        blocks = [self._held[start : start + CONTEXT + BLOCK] for start in range(0, end, BLOCK)]
        self._held = self._held[end:]
        return blocks
