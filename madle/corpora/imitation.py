"""A recording as other channels would have carried it. Training learns to ignore them, and calibration measures
what is left. Rooms, noise and microphones are drawn at random; the codecs are FFmpeg's own."""

import io
from collections.abc import Callable
from typing import NamedTuple

import av
import numpy as np
import soxr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import signal

from madle.audio.container import decode, resampled
from madle.audio.grid import SAMPLE_RATE, Floats

Samples = NDArray[np.floating]
PEAK = 0.7  # leaves a codec room to overshoot


class Codec(NamedTuple):
    container: str
    name: str
    sample_rate: int
    bit_rate: int


CALL_CODECS = [
    Codec("wav", "pcm_mulaw", 8000, 64_000),
    Codec("wav", "pcm_alaw", 8000, 64_000),
    Codec("wav", "g726", 8000, 32_000),
    Codec("ogg", "libopus", 8000, 12_000),
]
WIDE_CODECS = [
    Codec("wav", "pcm_s16le", 16_000, 256_000),
    Codec("wav", "g722", 16_000, 64_000),
    Codec("ogg", "libopus", 16_000, 20_000),
    Codec("mp3", "libmp3lame", 16_000, 32_000),
    Codec("adts", "aac", 16_000, 32_000),
]


def telephone(samples: Samples, random: Generator) -> Samples:
    """A narrowband call. Half the lines also cut the bass and the edge of the band."""
    if random.random() < 0.5:
        samples = _filtered(samples, 4, [random.uniform(150, 350), random.uniform(3300, 3800)], "bandpass")
    return _coded(samples, CALL_CODECS[random.integers(len(CALL_CODECS))])


def microphone(samples: Samples, random: Generator) -> Samples:
    """Another microphone, behind call software that cuts the bass and compresses."""
    samples = _coloured(samples, random, decibels=3)
    samples = _filtered(samples, int(random.choice([2, 4, 8])), random.uniform(100, 400), "highpass")
    return _coded(samples, WIDE_CODECS[random.integers(len(WIDE_CODECS))])


def room(samples: Samples, random: Generator) -> Samples:
    """A microphone at some distance, in a room with noise 14 to 32 dB under the recording."""
    heard = signal.oaconvolve(samples, _room_response(random))[: len(samples)]
    noise = _noise(len(samples), random)
    return np.asarray(heard + noise * (heard.std() / noise.std() * 10 ** (-random.uniform(14, 32) / 20)))


CHANNELS: dict[str, Callable[[Samples, Generator], Samples]] = {
    channel.__name__: channel for channel in (telephone, microphone, room)
}


def altered(samples: Floats, channel: str, random: Generator) -> Floats:
    return _at_peak(CHANNELS[channel](samples, random))


def _at_peak(samples: Samples) -> Floats:
    return np.asarray(samples * (PEAK / (np.abs(samples).max() + 1e-12)), np.float32)


def _filtered(samples: Samples, order: int, hertz: float | list[float], kind: str) -> Samples:
    return np.asarray(signal.sosfilt(signal.butter(order, hertz, kind, fs=SAMPLE_RATE, output="sos"), samples))


def _coloured(samples: Samples, random: Generator, decibels: float, slope: float = 0.0) -> Samples:
    """Through a smooth random response. `slope` is in decibels an octave."""
    hertz = np.geomspace(60, SAMPLE_RATE / 2, 9)
    gains = 10 ** ((decibels * random.standard_normal(len(hertz)) + slope * np.log2(hertz / 1000)) / 20)
    taps = signal.firwin2(255, [0, *hertz[:-1], SAMPLE_RATE / 2], [gains[0], *gains], fs=SAMPLE_RATE)
    return np.asarray(signal.oaconvolve(samples, taps.astype(np.float32), "same"))


def _room_response(random: Generator) -> Samples:
    """The direct sound, a few early reflections, and a tail whose treble dies first."""
    time = np.arange(SAMPLE_RATE * 3 // 4) / SAMPLE_RATE
    decay_seconds = random.uniform(0.2, 0.8)  # by 60 dB
    noise = random.standard_normal(len(time))
    bass = _filtered(noise, 1, random.uniform(800, 3000), "lowpass")
    tail = bass * 10 ** (-3 * time / decay_seconds) + (noise - bass) * 10 ** (-3 * time / (0.6 * decay_seconds))
    tail[time < 0.004] = 0
    tail[random.integers(30, 480, 8)] += random.normal(0, 4, 8)
    response = tail * 10 ** (random.uniform(-8, 8) / 20) / np.linalg.norm(tail)
    response[0] = 1
    return _coloured(np.pad(response, (128, 0)), random, decibels=3)[96:].astype(np.float32)


def _noise(length: int, random: Generator) -> Samples:
    """A steady hiss or rumble, and in half the rooms, knocks and clatter over it."""
    steady = _coloured(random.standard_normal(length, np.float32), random, 4, slope=random.uniform(-6, 1))
    if random.random() < 0.5:
        return steady
    onsets = random.exponential(size=length) * (random.random(length) < random.uniform(1, 12) / SAMPLE_RATE)
    envelope = signal.lfilter([1], [1, -np.exp(-1 / (random.uniform(0.003, 0.08) * SAMPLE_RATE))], onsets)
    knocks = envelope * _coloured(random.standard_normal(length, np.float32), random, 8)
    return np.asarray(steady / steady.std() * random.uniform(0.1, 1) + knocks / (knocks.std() + 1e-12))


def _coded(samples: Samples, codec: Codec) -> Samples:
    """Encoded and decoded. A codec's delay, under 70 ms, stays in."""
    at_rate = soxr.resample(_at_peak(samples), SAMPLE_RATE, codec.sample_rate)
    frame = av.AudioFrame.from_ndarray(at_rate[None], "flt", "mono")
    frame.sample_rate = codec.sample_rate
    file = io.BytesIO()
    with av.open(file, "w", codec.container) as output:
        stream = output.add_stream(codec.name, codec.sample_rate, layout="mono", bit_rate=codec.bit_rate)
        assert isinstance(stream, av.AudioStream)
        output.mux([*stream.encode(frame), *stream.encode(None)])
    file.seek(0)
    return np.concatenate(list(resampled(decode(file))))
