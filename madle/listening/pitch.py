"""The pitch of each cell, from its autocorrelation divided by the window's (Boersma, 1993).

Voices repeat in their low harmonics, so only the spectrum below 2 kHz is turned back into lags, at
half the rate. A parabola through each peak restores the resolution.
"""

import numpy as np
import torch
from torch import Tensor, nn

from madle.audio.grid import CELL, SAMPLE_RATE
from madle.listening.spectra import power_of

LOWEST_HZ, HIGHEST_HZ = 75.0, 600.0
FFT = 1024
BINS = slice(4, 128)  # from 60 Hz, above any hum, to 2 kHz
LAG_STEP = 2  # samples
VOICED = 0.55  # the least correlation of a voiced cell
OCTAVE_COST = 0.04  # a period's multiples correlate as well as it does, so favour short lags

# One lag beyond each end, so that every candidate has two neighbours.
LAGS = np.arange(SAMPLE_RATE / HIGHEST_HZ - LAG_STEP, SAMPLE_RATE / LOWEST_HZ + LAG_STEP, LAG_STEP)
SHORTEST_LAG = float(LAGS[1])


class Pitch(nn.Module):
    window: Tensor
    to_lags: Tensor
    penalty: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(CELL))
        window = self.window.numpy()
        window_correlation = np.correlate(window, window, "full")[CELL - 1 :] / (window @ window)
        cosines = np.cos(2 * np.pi * np.arange(FFT)[BINS, None] * LAGS / FFT)
        to_lags = cosines / np.interp(LAGS, np.arange(CELL), window_correlation)
        self.register_buffer("to_lags", torch.from_numpy(to_lags).float())
        self.register_buffer("penalty", torch.from_numpy(OCTAVE_COST * np.log2(LAGS[1:-1] / SHORTEST_LAG)).float())

    def spectra(self, cells: Tensor) -> Tensor:
        """[..., 640] -> the power in the bins that matter, [..., 124]"""
        return power_of(torch.fft.rfft(cells * self.window, FFT)[..., BINS])

    def forward(self, spectra: Tensor) -> Tensor:
        """[..., 124] -> Hz [...], with 0 for unvoiced cells."""
        correlation = (spectra @ self.to_lags) / (spectra.sum(-1, keepdim=True) + 1e-20)
        earlier, own, later = correlation[..., :-2], correlation[..., 1:-1], correlation[..., 2:]
        is_peak = ((own > earlier) & (own >= later)).float()
        best = ((own - self.penalty) * is_peak).argmax(-1, keepdim=True)

        before, peak, after = earlier.gather(-1, best), own.gather(-1, best), later.gather(-1, best)
        shift = (after - before) / (4 * peak - 2 * (before + after)).clamp(min=1e-9)
        lag = SHORTEST_LAG + LAG_STEP * (best + shift.clamp(-1, 1))
        voiced = is_peak.gather(-1, best) * (peak > VOICED)
        return (voiced * SAMPLE_RATE / lag)[..., 0]
