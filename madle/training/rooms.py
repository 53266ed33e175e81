"""Crops of speech as other people would say them in other rooms, for training the speaker encoder.

A crop goes through one FFT. Its length changes the speed, and a room, noise and a microphone are then
one product or sum each. The convolution is circular, which only wraps a crop's echo onto its own start.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft
from torch import Tensor

from madle.audio.grid import BLOCK, BLOCK_CELLS, CELL, CONTEXT, MEL_BANDS, MEL_WINDOW, SAMPLE_RATE, Floats
from madle.listening.spectra import FILTER_BANK, frame_power

CROP_BLOCKS = 3
LENGTH = SAMPLE_RATE  # of a crop's FFT, so that a bin is 1 Hz
HERTZ = np.arange(LENGTH // 2 + 1.0)
BANK = 2000  # rooms, microphones and noises are drawn once, so many of each
FRAME_BINS = np.arange(MEL_WINDOW // 2 + 1)
ENVELOPE_TERMS = 28  # so few cosines follow the formants, but not the harmonics
PITCH_SHIFTS = np.exp(np.linspace(-0.2, 0.2, 21))


class Speech(NamedTuple):
    samples: Floats
    probability: Floats  # of speech, in each cell


def _from_decibels(decibels: NDArray[np.float64] | float) -> NDArray[np.float64]:
    return np.power(10.0, np.divide(decibels, 20))


def _curve(random: Generator, knots: int) -> NDArray[np.float64]:
    """A random curve over frequency, of about unit size."""
    place = np.log(HERTZ + 400)
    return np.asarray(np.interp(place, np.linspace(place[0], place[-1], knots), random.standard_normal(knots)))


def _room(random: Generator) -> NDArray[np.complex64]:
    """The direct sound, six reflections, and a tail of 0.15 to 0.8 s that dies sooner in the treble."""
    time = np.arange(LENGTH) / SAMPLE_RATE
    begun = time > random.uniform(0.002, 0.015)
    longest = random.uniform(0.15, 0.8)
    bass, treble = (
        fft.rfft(random.standard_normal(LENGTH) * begun * _from_decibels(-60 * time / decay))
        for decay in (longest, longest * random.uniform(0.4, 1))
    )
    height = HERTZ / HERTZ[-1]
    tail = bass * np.sqrt(1 - height) + treble * np.sqrt(height)
    early = np.zeros(LENGTH)
    early[0], early[random.integers(8, 400, 6)] = 1, random.normal(0, 0.25, 6)
    return np.asarray(fft.rfft(early) + tail / tail.std() * _from_decibels(random.uniform(-16, 6)), np.complex64)


def _microphone(random: Generator) -> Floats:
    """An uneven response. One in twelve is a telephone's, and one in four lacks some treble."""
    colour = random.uniform(0.4, 1.6) * (3 * _curve(random, 3) + 2.5 * _curve(random, 10))
    top = random.choice([random.uniform(3400, 4000), random.uniform(5000, 8000), 9000], p=[0.08, 0.25, 0.67])
    bottom = 300 * random.random() ** 3
    band = ((1 + (HERTZ / top) ** 60) * (1 + (bottom / (HERTZ + 1)) ** 4)) ** -0.5
    return np.asarray(_from_decibels(colour) * band, np.float32)


def _noise(random: Generator) -> NDArray[np.complex64]:
    """Of a random colour and a wavering level, at unit power."""
    swell = np.interp(np.linspace(0, 11, LENGTH), np.arange(12), random.normal(0, random.uniform(0, 0.7), 12))
    colour = (HERTZ + 60) ** random.uniform(-1, 0.1) * _from_decibels(4 * _curve(random, 8))
    spectrum = fft.rfft(random.standard_normal(LENGTH) * np.exp(swell)) * colour
    return np.asarray(spectrum / spectrum.std(), np.complex64)


class Rooms:
    def __init__(self, random: Generator, size: int = BANK) -> None:
        self._random = random
        self._rooms = [_room(random) for _ in range(size)]
        self._microphones = [_microphone(random) for _ in range(size)]
        self._noises = [_noise(random) for _ in range(size)]
        cosines = fft.dct(np.eye(len(FRAME_BINS)), norm="ortho", axis=0)[:ENVELOPE_TERMS]
        moved = [[np.interp(FRAME_BINS * shift, FRAME_BINS, row) for row in cosines] for shift in PITCH_SHIFTS]
        self._cosines = torch.tensor(cosines, dtype=torch.float32)
        self._corrections = torch.tensor(np.array(moved) - cosines, dtype=torch.float32)

    def crops(self, voices: Sequence[tuple[Speech, float]]) -> tuple[Tensor, Tensor]:
        """A crop of each speech at its speed, as the encoder takes blocks: [3 N, 32, 80] and [3 N, 8].

        Most crops also change in pitch alone, as a person's does with mood: they are played at yet
        another speed, and their formants are then put back.
        """
        random, unshifted = self._random, len(PITCH_SHIFTS) // 2
        steps = random.normal(0, 4.5, len(voices)) * (random.random(len(voices)) < 0.6)
        shifts = unshifted + steps.round().clip(-unshifted, unshifted).astype(int)
        heard = [
            self._heard(speech, speed * PITCH_SHIFTS[shift])
            for (speech, speed), shift in zip(voices, shifts, strict=True)
        ]
        spectra, weights = (np.array(part) for part in zip(*heard, strict=True))

        power = frame_power(torch.from_numpy(fft.irfft(spectra)[:, : CONTEXT + CROP_BLOCKS * BLOCK]))
        envelope = (power + 1e-8 * power.mean((1, 2), keepdim=True) + 1e-20).log() @ self._cosines.T
        power *= (envelope @ self._corrections[shifts]).clamp_(-5, 5).exp_()
        mel = F.linear(power, FILTER_BANK).reshape(len(voices) * CROP_BLOCKS, -1, MEL_BANDS)
        return mel, torch.from_numpy(weights).reshape(-1, BLOCK_CELLS)

    def _heard(self, speech: Speech, speed: float) -> tuple[NDArray[np.complex64], Floats]:
        """A random crop's spectrum, and its cells' weights as speech."""
        random = self._random
        length = fft.next_fast_len(int(LENGTH * speed * 0.993))  # which rounds up by 0.7% on average
        start = random.integers(len(speech.samples) - length)
        own = fft.rfft(speech.samples[start : start + length])[: len(HERTZ)]
        spectrum = np.zeros(len(HERTZ), np.complex64)
        spectrum[: len(own)] = own

        room, noise, microphone = random.integers(len(self._rooms), size=3)
        if random.random() < 0.7:
            spectrum *= self._rooms[room]
        level = np.sqrt(np.vdot(spectrum, spectrum).real / len(spectrum))
        spectrum += self._noises[noise] * np.float32(level * _from_decibels(-random.uniform(10, 45)))
        spectrum *= self._microphones[microphone]

        centres = CONTEXT + CELL * (np.arange(CROP_BLOCKS * BLOCK_CELLS) + 0.5)
        return spectrum, speech.probability[((start + centres * length / LENGTH) // CELL).astype(int)]
