"""Short-time spectra, and the Mel filter bank."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from madle.audio.grid import HOP, MEL_BANDS, MEL_WINDOW, SAMPLE_RATE, Floats

LOWEST_HZ, HIGHEST_HZ = 50.0, 7600.0  # resamplers and codecs disagree above that
FLOOR = 1e-5  # of the mean band power of speech: 50 dB down


def hann(size: int) -> Floats:
    return np.hanning(size + 1)[:-1].astype(np.float32)


def windows(rows: Floats, first: int, size: int, *axes: tuple[int, int]) -> Floats:
    """A view of contiguous [N, samples] as [N, *counts, size]. Each axis is (count, samples a step)."""
    shape = (len(rows), *(count for count, _ in axes), size)
    strides = (rows.strides[0], *(4 * step for _, step in axes), 4)
    return np.ndarray(shape, np.float32, rows, 4 * first, strides)


def magnitudes(frames: Floats) -> Floats:
    """torch has the faster FFT, and NumPy the faster complex magnitude."""
    result: Floats = np.abs(torch.fft.rfft(torch.from_numpy(frames)).numpy())
    return result


def band_edges() -> Floats:
    """82 frequencies, evenly spaced on Slaney's scale: linear below 1 kHz, logarithmic above."""
    linear, logarithmic = 200 / 3, np.log(6.4) / 27
    mels = np.linspace(LOWEST_HZ / linear, 15 + np.log(HIGHEST_HZ / 1000) / logarithmic, MEL_BANDS + 2)
    return np.where(mels < 15, mels * linear, 1000 * np.exp((mels - 15) * logarithmic)).astype(np.float32)


def _filter_bank() -> Tensor:
    edges, bins = band_edges(), np.fft.rfftfreq(MEL_WINDOW, 1 / SAMPLE_RATE)
    triangles = np.array([np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(MEL_BANDS)])
    return torch.tensor(triangles * 2 / (edges[2:] - edges[:-2])[:, None], dtype=torch.float32)


FILTER_BANK = _filter_bank()
BAND_HZ = band_edges()[1:-1]
WINDOW = hann(MEL_WINDOW)


def frame_magnitudes(rows: Floats) -> Floats:
    """[N, samples] -> [N, frames, 201], with a window of 25 ms every 10 ms."""
    count = (rows.shape[1] - MEL_WINDOW) // HOP + 1
    return magnitudes(windows(rows, 0, MEL_WINDOW, (count, HOP)) * WINDOW)


def mel_power(magnitude: Tensor) -> Tensor:
    """[..., 201] -> [..., 80]"""
    return F.linear(magnitude * magnitude, FILTER_BANK)
