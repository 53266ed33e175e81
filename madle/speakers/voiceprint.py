"""The bundled speaker encoder: a small convolutional network that gives each block a print.

Prints add up: the sum over any stretch of speech is that stretch's print.
"""

from pathlib import Path

import torch
from torch import Tensor, nn

from madle.audio.grid import BLOCK_CELLS
from madle.listening.spectra import FLOOR
from madle.support.files import ASSETS

PRINT_WIDTH = 128
WEIGHTS = ASSETS / "voices.safetensors"
STEPS, STEP_WIDTH = 4, 10 * 64  # what the convolutions leave of a block: 4 steps of 10 bands and 64 channels
HIDDEN = 512

Pair = tuple[int, int]  # in time, and in frequency


def _convolution(inputs: int, outputs: int, kernel: Pair, stride: Pair, padding: Pair) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


def _dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU())


class VoiceEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.local = nn.Sequential(
            _convolution(1, 32, kernel=(4, 6), stride=(2, 2), padding=(1, 2)),
            _convolution(32, 32, kernel=(2, 3), stride=(2, 1), padding=(0, 1)),
            _convolution(32, 64, kernel=(3, 3), stride=(1, 2), padding=(1, 1)),
            _convolution(64, 64, kernel=(3, 3), stride=(2, 2), padding=(1, 1)),
        )
        self.residual = _convolution(64, 64, kernel=(3, 3), stride=(1, 1), padding=(1, 1))
        self.steps = _dense(STEP_WIDTH, HIDDEN)
        self.head = nn.Sequential(nn.Dropout(0.1), _dense(HIDDEN, 384), nn.Linear(384, PRINT_WIDTH))

    @classmethod
    def load(cls, path: Path = WEIGHTS) -> "VoiceEncoder":
        from safetensors.torch import load_file

        encoder = cls()
        encoder.load_state_dict(load_file(path))
        return encoder.eval()

    def forward(self, power: Tensor, speech: Tensor) -> Tensor:
        """Mel power [N, 32, 80] and each cell's weight as speech [N, 8] -> prints [N, 128]."""
        level = power.mean((1, 2), keepdim=True) + 1e-20
        mel = ((power / level + FLOOR).log() + 4.0) * 0.3
        maps = self.local(mel[:, None])
        maps = maps + self.residual(maps)
        steps = self.steps(maps.permute(0, 2, 3, 1).reshape(-1, STEP_WIDTH)).reshape(-1, STEPS, HIDDEN)

        weights = speech.reshape(-1, STEPS, BLOCK_CELLS // STEPS).sum(2, keepdim=True)
        total = weights.sum(1)
        mean = (weights * steps).sum(1) / torch.clamp(total, min=1e-3)
        prints: Tensor = self.head(mean) * total / BLOCK_CELLS
        return prints
