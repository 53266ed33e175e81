"""What is measured only in blocks that may hold speech: Mel spectra, pitch and clipping."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from madle.listening.pitch import Pitch
from madle.listening.quality import clipped_cells
from madle.listening.spectra import FILTER_BANK, WINDOW, cells_of, frame_power


class Description(NamedTuple):
    mel: Tensor  # power, [N, 32, 80]
    hertz: Tensor  # [N, 8]
    clipped: Tensor  # [N, 8]


class Describer(nn.Module):
    window: Tensor
    filter_bank: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.pitch = Pitch()
        self.register_buffer("window", WINDOW)
        self.register_buffer("filter_bank", FILTER_BANK)

    def spectra(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        """[N, CONTEXT + BLOCK] -> the power spectra of the frames, and of the cells."""
        return frame_power(blocks, self.window), self.pitch.spectra(cells_of(blocks))

    def mel_and_pitch(self, frame_spectra: Tensor, cell_spectra: Tensor) -> tuple[Tensor, Tensor]:
        return F.linear(frame_spectra, self.filter_bank), self.pitch(cell_spectra)

    def forward(self, raw: Tensor, centred: Tensor) -> Description:
        """Blocks [N, CONTEXT + BLOCK] as they were recorded, and without their offset."""
        mel, hertz = self.mel_and_pitch(*self.spectra(centred))
        return Description(mel, hertz, clipped_cells(cells_of(raw)))
