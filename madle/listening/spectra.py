"""Short-time spectra, and Mel filter banks. FFTs run in PyTorch itself, since ONNX Runtime's are slow."""

import numpy as np
import torch
from torch import Tensor

from madle.audio.grid import CELL, CONTEXT, HOP, MEL_BANDS, MEL_WINDOW, SAMPLE_RATE, Floats

LOWEST_HZ, HIGHEST_HZ = 50.0, 7600.0  # resamplers and codecs disagree above that
FLOOR = 1e-5  # of the mean band power of speech: 50 dB down


def cells_of(blocks: Tensor) -> Tensor:
    """[..., CONTEXT + BLOCK] -> [..., 8, 640]"""
    return blocks[..., CONTEXT:].unfold(-1, CELL, CELL)


def magnitude_of(spectrum: Tensor) -> Tensor:
    """Of complex values. On a CPU, NumPy is over ten times as quick as PyTorch."""
    return spectrum.abs() if spectrum.is_cuda else torch.from_numpy(np.abs(spectrum.numpy()))


def power_of(spectrum: Tensor) -> Tensor:
    return magnitude_of(spectrum).square_()


def band_edges(bands: int, lowest_hz: float, highest_hz: float) -> Floats:
    """`bands` + 2 frequencies, evenly spaced on Slaney's scale: linear below 1 kHz (15 mels), logarithmic above."""
    linear, logarithmic = 200 / 3, np.log(6.4) / 27
    mels = np.linspace(lowest_hz / linear, 15 + np.log(highest_hz / 1000) / logarithmic, bands + 2)
    return np.where(mels < 15, mels * linear, 1000 * np.exp((mels - 15) * logarithmic)).astype(np.float32)


def filter_bank(edges: Floats) -> Tensor:
    """Triangles of equal area, [bands, 201]."""
    bins = np.fft.rfftfreq(MEL_WINDOW, 1 / SAMPLE_RATE)
    triangles = np.array([np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(len(edges) - 2)])
    return torch.from_numpy((triangles * 2 / (edges[2:] - edges[:-2])[:, None]).astype(np.float32))


BAND_EDGES = band_edges(MEL_BANDS, LOWEST_HZ, HIGHEST_HZ)
BAND_HZ = BAND_EDGES[1:-1]
FILTER_BANK = filter_bank(BAND_EDGES)
WINDOW = torch.hann_window(MEL_WINDOW)


def frame_power(samples: Tensor, window: Tensor = WINDOW) -> Tensor:
    """[..., samples] -> [..., frames, 201], with a window of 25 ms every 10 ms. Off the CPU, bring `window`."""
    return power_of(torch.fft.rfft(samples.unfold(-1, MEL_WINDOW, HOP) * window))
