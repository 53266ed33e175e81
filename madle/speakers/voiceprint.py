"""A small speaker encoder. Prints add up: the sum over any stretch of speech is that stretch's print."""

from pathlib import Path

import torch
from torch import Tensor, nn

from madle.audio.grid import BLOCK_CELLS, CELL_FRAMES, MEL_BANDS
from madle.listening.spectra import FLOOR
from madle.support.files import ASSETS

PRINT_WIDTH = 96
WEIGHTS = ASSETS / "voices.safetensors"


class VoiceEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.frames = nn.Sequential(nn.Linear(2 * MEL_BANDS, 192), nn.ReLU(), nn.LayerNorm(192))
        self.dropout = nn.Dropout(0.15)
        self.cells = nn.Sequential(
            nn.Linear(CELL_FRAMES // 2 * 192, 256), nn.ReLU(), nn.LayerNorm(256), nn.Linear(256, 384), nn.ReLU()
        )
        self.blocks = nn.Sequential(nn.Linear(384, 384), nn.ReLU(), nn.LayerNorm(384), nn.Linear(384, PRINT_WIDTH))

    @classmethod
    def load(cls, path: Path = WEIGHTS) -> "VoiceEncoder":
        from safetensors.torch import load_file

        encoder = cls()
        encoder.load_state_dict(load_file(path))
        return encoder.eval()

    def forward(self, power: Tensor, speech: Tensor) -> Tensor:
        """Mel power [N, 32, 80] and each cell's weight as speech [N, 8] -> prints [N, 96]."""
        level = power.flatten(1).mean(1, keepdim=True)[:, None] + 1e-20
        mel = ((power / level + FLOOR).log() + 4.0) * 0.3
        pairs = self.dropout(self.frames(mel.reshape(-1, 2 * MEL_BANDS)))
        cells = self.cells(pairs.reshape(-1, CELL_FRAMES // 2 * 192)).reshape(-1, BLOCK_CELLS, 384)
        total = speech.sum(1, keepdim=True)
        mean = (speech[:, None] @ cells)[:, 0] / total.maximum(torch.tensor(1e-3))
        prints: Tensor = self.blocks[-1](self.dropout(self.blocks[:-1](mean))) * total * (1 / BLOCK_CELLS)
        return prints
