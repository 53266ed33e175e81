"""The pitch of each cell, from its autocorrelation divided by the window's (Boersma, 1993).

Voices repeat in their low harmonics, so only the spectrum below 2 kHz is turned back into lags, at
half the rate. A parabola through each peak restores the resolution.
"""

import numpy as np

from madle.audio.grid import CELL, SAMPLE_RATE, Floats
from madle.listening.spectra import hann, magnitudes

LOWEST_HZ, HIGHEST_HZ = 75.0, 600.0
FFT = 1024
BINS = 128
LAG_STEP = 2  # samples
VOICED = 0.55  # the least correlation of a voiced cell
OCTAVE_COST = 0.04  # a period's multiples correlate as well as it does, so favour short lags

WINDOW = hann(CELL)
LAGS = np.arange(SAMPLE_RATE / HIGHEST_HZ - LAG_STEP, SAMPLE_RATE / LOWEST_HZ + LAG_STEP, LAG_STEP)
_COSINES = np.cos(2 * np.pi * np.arange(FFT // 2 + 1)[:, None] * LAGS / FFT)
_WINDOW_CORRELATION = np.correlate(WINDOW, WINDOW, "full")[CELL - 1 :] / (WINDOW @ WINDOW)
TO_LAGS = (_COSINES[:BINS] / np.interp(LAGS, np.arange(CELL), _WINDOW_CORRELATION)).astype(np.float32)
PENALTY = (OCTAVE_COST * np.log2(LAGS[1:-1] / LAGS[1])).astype(np.float32)
HUM_BINS = 4  # below 60 Hz


def pitch(cells: Floats) -> Floats:
    """[N, 640] -> Hz [N], with 0 for unvoiced cells."""
    padded = np.zeros((len(cells), FFT), np.float32)
    np.multiply(cells, WINDOW, out=padded[:, :CELL])
    power = np.square(magnitudes(padded)[:, HUM_BINS:BINS])
    correlation = (power @ TO_LAGS[HUM_BINS:]) / (power.sum(1, keepdims=True) + np.float32(1e-20))

    inner = correlation[:, 1:-1]
    is_peak = (inner > correlation[:, :-2]) & (inner >= correlation[:, 2:])
    best = ((inner - PENALTY) * is_peak).argmax(1)
    rows = np.arange(len(cells))
    before, peak, after = correlation[rows[:, None], best[:, None] + np.arange(3)].T
    shift = (after - before) / np.maximum(4 * peak - 2 * (before + after), 1e-9)
    hertz = SAMPLE_RATE / (LAGS[best + 1] + LAG_STEP * np.clip(shift, -1, 1))
    return np.where(is_peak[rows, best] & (peak > VOICED), hertz, 0).astype(np.float32)
