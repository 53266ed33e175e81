"""Other rooms, microphones and codecs, imitated on Mel power, so that cached features serve.

Every function maps [B, frames, 80] to the same shape, and draws anew for each of the B.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from madle.audio.grid import MEL_BANDS
from madle.listening.spectra import BAND_HZ, FLOOR

HERTZ = torch.from_numpy(BAND_HZ)


def _uniform(power: Tensor, low: float, high: float) -> Tensor:
    return torch.empty(len(power), 1, 1, device=power.device).uniform_(low, high)


def _from_decibels(decibels: Tensor) -> Tensor:
    return (decibels * 0.23026).exp()


def _curve(power: Tensor, knots: int) -> Tensor:
    """A smooth random curve over the bands, of about unit size."""
    points = torch.randn(len(power), 1, knots, device=power.device)
    return F.interpolate(points, MEL_BANDS, mode="linear", align_corners=True)


def _flicker(power: Tensor) -> Tensor:
    """Standard normal values for every frame and band. One draw, read at shifts, serves the batch."""
    return torch.randn(len(power) + power.shape[1] - 1, MEL_BANDS, device=power.device).unfold(0, power.shape[1], 1).mT


def level(power: Tensor) -> Tensor:
    return power.mean((1, 2), keepdim=True)


def microphone(power: Tensor) -> Tensor:
    return power * _from_decibels(4 * _curve(power, 4) + 2.5 * _curve(power, 12) + _curve(power, MEL_BANDS))


def reverberation(power: Tensor) -> Tensor:
    """Each band's power decays exponentially, with a reverberation time of 0.15 to 0.7 s."""
    decay = _from_decibels(-0.6 / _uniform(power, 0.15, 0.7))
    tail = power * (1 - decay) * _from_decibels(_uniform(power, -12, 4))
    for frames in (1, 2, 4, 8, 16):  # a scan by doubling: 32 frames of tail in five passes
        tail[:, frames:] += tail[:, :-frames] * decay**frames
    return torch.addcmul(power, tail, (0.6 * _flicker(power)).exp())


def noise(power: Tensor) -> Tensor:
    """Steady noise of a random colour, 12 to 40 dB under the speech."""
    colour = (HERTZ.to(power.device) / 1000) ** _uniform(power, -1.5, 0.2) * _from_decibels(3 * _curve(power, 8))
    size = level(power) / level(colour) * _from_decibels(_uniform(power, -40, -12))
    return torch.addcmul(power, size * colour, (0.7 * _flicker(power) - 0.25).exp())


def band_limit(power: Tensor) -> Tensor:
    """Half the time a telephone's band, and otherwise a milder low-pass."""
    hertz = HERTZ.to(power.device)
    top = torch.where(_uniform(power, 0, 1) < 0.5, _uniform(power, 3400, 4000), _uniform(power, 4000, 7500))
    bottom = _uniform(power, 0, 1) ** 2 * 300
    return power / ((1 + (hertz / top) ** 100) * (1 + (bottom / hertz) ** 6))


def codec(power: Tensor) -> Tensor:
    """Coarse quantisation: each value wavers, and those far under the frame's peak drop out."""
    audible = power > power.amax(2, keepdim=True) * _from_decibels(_uniform(power, -60, -40))
    return power * (0.25 * _flicker(power)).exp() * (0.2 + 0.8 * audible)


# In the order in which a recording meets them.
EFFECTS = {effect.__name__: effect for effect in (reverberation, microphone, noise, band_limit, codec)}


def degrade(power: Tensor, chances: dict[str, float]) -> Tensor:
    """Apply each effect to a share of the batch, in place."""
    for name, effect in EFFECTS.items():
        chosen = (torch.rand(len(power)) < chances[name]).to(power.device)
        if chosen.any():
            power[chosen] = effect(power[chosen])
    return power


def augment(mel: Tensor, chances: dict[str, float], gain_db: float) -> Tensor:
    """`degrade` for log Mel values, which come out at their old level as the front end would leave them."""
    power = (mel.exp() - FLOOR).clamp(min=1e-12)
    before = level(power)
    power = degrade(power, chances)
    return (power * (before / level(power) * _from_decibels(_uniform(power, -gain_db, gain_db))) + FLOOR).log()


def mix_speakers(features: Tensor, labels: Tensor, chance: float) -> tuple[Tensor, Tensor]:
    """Give a crop a random share of its neighbour's rows, and that share of its labels.

    With a hundred speakers, a model would otherwise learn who each one is. [B, T, rows, width], [B, targets].
    A mixture lacks a label (it is NaN) if either part does.
    """
    share = torch.rand_like(labels[:, :1]) * (torch.rand_like(labels[:, :1]) < chance)
    swapped = torch.rand(*features.shape[:3], 1, device=features.device) < share[..., None, None]
    mixed = torch.where(share > 0, labels.lerp(labels.roll(1, 0), share), labels)
    return torch.where(swapped, features.roll(1, 0), features), mixed
