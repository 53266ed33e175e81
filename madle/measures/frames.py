"""A few values for every 10 ms of audio, from one spectrum each. The audio itself is not kept.

Whose speech a frame holds is known only later, so every frame is measured.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from madle.audio.grid import HOP, SAMPLE_RATE, Floats

FRAMES_A_SECOND = SAMPLE_RATE // HOP
WINDOW = 640  # 40 ms: three periods of the lowest pitch
FFT = 1024
BATCH = 128  # frames; more no longer fit a core's cache
SILENCE = 1e-15  # a power far under that of 24-bit rounding, which keeps logarithms finite

LOWEST_HZ, HIGHEST_HZ = 75, 600
LAGS = np.arange(SAMPLE_RATE // HIGHEST_HZ, SAMPLE_RATE // LOWEST_HZ + 1, dtype=np.float32)
CANDIDATES = 4  # for a frame's pitch
OCTAVE_COST = 0.01  # a period's multiples correlate as well as it does, so favour high pitches

HERTZ = np.fft.rfftfreq(FFT, 1 / SAMPLE_RATE)
BANDS = {"power": (50, 8000), "vowel_power": (300, 2500), "low_power": (50, 1000), "high_power": (1000, 5000)}
FRAME = np.dtype(
    [
        *((band, np.float32) for band in BANDS),
        ("peak", np.float32),  # the largest sample in the frame's middle
        ("cepstral_prominence", np.float32),  # in dB
        ("pitches", np.float32, CANDIDATES),  # in Hz
        ("correlations", np.float32, CANDIDATES),  # of the frame with itself, one period of each pitch later
    ]
)
Frames = NDArray[Any]  # of FRAME. Frame n is centred on the middle of the nth 10 ms.

_HANN = np.hanning(WINDOW).astype(np.float32)
_HANN_CORRELATION = np.correlate(_HANN, _HANN, "full")[WINDOW - 1 :] / (_HANN @ _HANN)
_IN_BANDS = np.array([(low <= HERTZ) & (high > HERTZ) for low, high in BANDS.values()], np.float32).T

# The cepstrum is that of the spectrum up to 5 kHz, so its quefrencies are steps of 0.1 ms.
CEPSTRAL_BINS = int(np.searchsorted(HERTZ, 5000)) + 1
CEPSTRAL_SMOOTHING = 10  # 1 ms
QUEFRENCIES = np.arange(10, CEPSTRAL_BINS - CEPSTRAL_SMOOTHING // 2)  # the trend is fitted from 1 ms on
PITCHED = (QUEFRENCIES >= 10_000 / 330) & (QUEFRENCIES <= 10_000 / 60)
_PRE_EMPHASIS = (np.abs(1 - 0.97 * np.exp(-1j * np.linspace(0, np.pi, CEPSTRAL_BINS))) ** 2).astype(np.float32)
_OFFSETS = np.arange(CEPSTRAL_BINS)[:, None] - QUEFRENCIES + 0.5
_SMOOTH = (np.abs(_OFFSETS) < CEPSTRAL_SMOOTHING / 2).astype(np.float32)
_LINE = np.stack([np.ones(len(QUEFRENCIES)), QUEFRENCIES]).astype(np.float32)
_FIT_LINE = np.linalg.pinv(_LINE)


class FrameMeter:
    def __init__(self) -> None:
        self._held: Floats = np.zeros((WINDOW - HOP) // 2, np.float32)
        self._measured: list[Frames] = []

    def passing(self, chunks: Iterable[Floats]) -> Iterator[Floats]:
        """Measure chunks at 16 kHz on their way to another reader."""
        for chunk in chunks:
            self._add(chunk)
            yield chunk
        self._add(np.zeros(WINDOW, np.float32))

    def frames(self) -> Frames:
        return np.concatenate(self._measured)

    def _add(self, samples: Floats) -> None:
        self._held = np.concatenate([self._held, samples])
        while len(self._held) >= WINDOW:
            windows = sliding_window_view(self._held, WINDOW)[::HOP][:BATCH]
            self._measured.append(measure_frames(windows))
            self._held = self._held[len(windows) * HOP :]


def measure_frames(windows: Floats) -> Frames:
    """[N, 640] -> [N]. FFTs run in PyTorch, whose are several times quicker than NumPy's."""
    centred = windows - windows.mean(1, keepdims=True)
    spectrum = torch.fft.rfft(torch.from_numpy(centred * _HANN), FFT).numpy()
    power = spectrum.real**2 + spectrum.imag**2 + SILENCE
    frames = np.empty(len(windows), FRAME)
    for band, values in zip(BANDS, (power @ _IN_BANDS).T, strict=True):
        frames[band] = values
    frames["peak"] = np.abs(centred[:, WINDOW // 3 : -WINDOW // 3]).max(1)
    frames["cepstral_prominence"] = cepstral_prominence(power)
    frames["pitches"], frames["correlations"] = pitch_candidates(power)
    return frames


def pitch_candidates(power: Floats) -> tuple[Floats, Floats]:
    """The highest peaks of the autocorrelation over the window's own (Boersma, 1993), as Hz and heights."""
    around = slice(int(LAGS[0]) - 1, int(LAGS[-1]) + 2)
    products = _inverse_fft(power)
    correlation = products[:, around] / (products[:, :1] * _HANN_CORRELATION[around])
    before, own, after = correlation[:, :-2], correlation[:, 1:-1], correlation[:, 2:]
    is_peak = (own > before) & (own >= after)

    # A parabola through each peak finds its top between two samples.
    shift = is_peak * (after - before) / np.maximum(4 * own - 2 * (before + after), 1e-9)
    heights = is_peak * (own + (after - before) * shift / 4)
    heights = np.minimum(heights, 1 / np.maximum(heights, 1))  # the window can push a height past 1
    best = np.argpartition(OCTAVE_COST * np.log2(LAGS) - heights, CANDIDATES)[:, :CANDIDATES]
    return SAMPLE_RATE / np.take_along_axis(LAGS + shift, best, 1), np.take_along_axis(heights, best, 1)


def cepstral_prominence(power: Floats) -> Floats:
    """How far the smoothed cepstrum's peak stands above its straight trend, in dB (Hillenbrand and Houde, 1996)."""
    log_power = np.log(power[:, :CEPSTRAL_BINS] * _PRE_EMPHASIS)
    cepstrum = _inverse_fft(log_power)[:, :CEPSTRAL_BINS]
    decibels = 10 * np.log10(cepstrum**2 @ _SMOOTH + SILENCE)
    trend = decibels @ _FIT_LINE @ _LINE
    peak = decibels[:, PITCHED].argmax(1)[:, None]
    prominence: Floats = np.take_along_axis((decibels - trend)[:, PITCHED], peak, 1)[:, 0]
    return prominence


def _inverse_fft(values: Floats) -> Floats:
    samples: Floats = torch.fft.irfft(torch.from_numpy(values)).numpy()
    return samples
