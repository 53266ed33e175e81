"""Raw bytes to mono samples, and the checks that all audio must pass."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from madle.audio.grid import MAX_CHANNELS, MAX_RATE, MIN_RATE, Floats
from madle.errors import MadleError

Channel = int | Literal["mix"]

LOUDEST = 16.0  # floats may overshoot full scale, but not by 24 dB
SIGNATURES = (b"RIFF", b"RF64", b"fLaC", b"OggS", b"\x1a\x45\xdf\xa3", b"ID3\x03", b"ID3\x04", b"FORM")


class BadSamples(MadleError):
    """Audio that turned bad midway. `before` is the good audio that had not been given out yet."""

    before: Floats = np.zeros(0, np.float32)


def _g711(law: str) -> Floats:
    """The 256 values of a G.711 code: a sign, a 3-bit exponent and a 4-bit mantissa."""
    code = np.arange(256) ^ (0xFF if law == "mulaw" else 0x55)
    exponent, mantissa = (code >> 4) & 7, code & 15
    if law == "mulaw":
        value = -(((mantissa * 8 + 132) << exponent) - 132)
    else:
        value = np.where(exponent == 0, mantissa * 16 + 8, ((mantissa * 16 + 264) << exponent) >> 1)
    return np.array(np.where(code & 128, value, -value) / 32768, np.float32)


# For each encoding: a sample's type, and how to scale it to [-1, 1].
ENCODINGS: dict[str, tuple[np.dtype[Any], Callable[[NDArray[Any]], Floats]]] = {
    "s16le": (np.dtype("<i2"), lambda values: values * np.float32(1 / 32768)),
    "f32le": (np.dtype("<f4"), lambda values: values),
    "mulaw": (np.dtype("u1"), _g711("mulaw").take),
    "alaw": (np.dtype("u1"), _g711("alaw").take),
}


def check_format(sample_rate: int, channels: int, channel: Channel) -> None:
    if not MIN_RATE <= sample_rate <= MAX_RATE:
        raise MadleError(f"the sample rate is {sample_rate} Hz; use {MIN_RATE} to {MAX_RATE}", "bad_format")
    if not 1 <= channels <= MAX_CHANNELS:
        raise MadleError(f"the audio has {channels} channels; use 1 to {MAX_CHANNELS}", "bad_format")
    if channel != "mix" and not 0 <= channel < channels:
        raise MadleError(f"there is no channel {channel}; the audio has {channels}, counted from 0", "bad_format")


def checked(samples: Floats) -> Floats:
    if samples.size and not np.abs(samples).max() <= LOUDEST:
        raise BadSamples(
            "the audio holds NaN or values far outside -1 to 1; check its encoding (16-bit integers are s16le)",
            "bad_audio",
        )
    return samples


def to_mono(frames: Floats, channel: Channel) -> Floats:
    """[samples, channels] -> [samples]"""
    channels = frames.shape[1]
    if channel != "mix" or channels == 1:
        return frames[:, 0 if channel == "mix" else channel]
    # Column by column, so that rounding does not depend on how many samples came at once.
    return sum((frames[:, other] for other in range(1, channels)), frames[:, 0]) / np.float32(channels)


class PcmDecoder:
    """Decodes bytes that were cut anywhere: a partial sample is carried over."""

    def __init__(self, encoding: str, channels: int, channel: Channel) -> None:
        self._dtype, self._scale = ENCODINGS[encoding]
        self.channels, self.channel = channels, channel
        self.frame_bytes = self._dtype.itemsize * channels
        self._rest = b""
        self._opening = b""

    def __call__(self, data: bytes, on_frames: Callable[[Floats], None] = lambda frames: None) -> Floats:
        """`on_frames` gets the samples of all channels, [samples, channels]."""
        if len(self._opening) < 4:
            self._opening += data[: 4 - len(self._opening)]
            if self._opening in SIGNATURES:
                raise MadleError('this is an audio file, not raw samples; use "encoding": "container"', "bad_audio")
        data = self._rest + data
        frames = len(data) // self.frame_bytes
        self._rest = data[frames * self.frame_bytes :]
        values = np.frombuffer(data, self._dtype, frames * self.channels)
        samples = self._scale(values).reshape(frames, self.channels)
        if self._dtype.kind == "f":
            try:
                checked(samples)
            except BadSamples as fault:
                first_bad = np.argmin((np.abs(samples) <= LOUDEST).all(axis=1))
                on_frames(samples[:first_bad])
                fault.before = to_mono(samples[:first_bad], self.channel)
                raise
        on_frames(samples)
        return to_mono(samples, self.channel)
