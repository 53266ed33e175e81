"""Speech detection with the weights of Silero VAD, arranged for batches.

Silero reads 512 samples at a time, so it takes ten steps in a block. Its STFT is a convolution, which we
replace by an FFT. Its four convolutions see at most four positions, so each output is one product. Only its
LSTM is sequential.
"""

from collections.abc import Mapping
from importlib.metadata import distribution
from typing import NamedTuple

import torch
from torch import Tensor, nn

from madle.audio.grid import BLOCK, BLOCK_CELLS, BLOCK_SECONDS, CELL, CONTEXT
from madle.listening.spectra import cells_of, magnitude_of

STEP = 512
STEPS = BLOCK // STEP
MARGIN = 64  # a step also reads so many samples before it, and its own last ones mirrored after it
FRAME, FRAME_HOP, FRAMES = 256, 128, 4  # of a step's STFT
BINS = FRAME // 2 + 1
WIDTH = 128
CONVOLUTIONS = [(4, 1), (4, 2), (2, 2), (1, 1)]  # each one's positions and stride
SPEECH_ON, SPEECH_OFF = 0.5, 0.35  # Silero's own thresholds

# The detector depends on level, so each block is scaled by the loudest recent cell.
TARGET_RMS = 0.15
QUIETEST_RMS = 1e-4
LEVEL_DECAY = 10 ** (-1 * BLOCK_SECONDS / 20)  # 1 dB a second


class Detection(NamedTuple):
    centred: Tensor  # [streams * blocks, CONTEXT + BLOCK]
    speech: Tensor  # each cell's probability, [streams * blocks, 8]
    power: Tensor  # each cell's mean square
    level: Tensor  # after the last block, [streams]
    memory: Tensor


def recent_levels(loudest: Tensor, before: Tensor) -> Tensor:
    """Each block's level: its loudest cell's RMS, or the decayed level before it if that is more.

    [streams, blocks], [streams] -> [streams, blocks]
    """
    candidates = torch.cat([before[:, None], loudest.clamp(min=QUIETEST_RMS)], 1)
    places = torch.arange(candidates.shape[1], device=loudest.device)
    ages = places[1:, None] - places
    decay = LEVEL_DECAY ** ages.clamp(min=0).float() * (ages >= 0)
    return (candidates[:, None] * decay).amax(2)


def silero_weights() -> dict[str, Tensor]:
    from safetensors.torch import load_file

    # Not imported, because importing silero_vad changes torch's thread count.
    return load_file(str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors")))


class Convolution(nn.Module):
    """Kernel 3 and padding 1, on rows that hold a few positions one after another. No padding is multiplied."""

    def __init__(self, weight: Tensor, bias: Tensor, positions: int, stride: int) -> None:
        super().__init__()
        channels = weight.shape[1]
        self.columns, self.outputs = [], nn.ModuleList()
        for centre in range(0, positions, stride):
            first, end = max(0, centre - 1), min(positions, centre + 2)
            taps = weight[..., first - centre + 1 : end - centre + 1]
            self.columns.append(slice(first * channels, end * channels))
            self.outputs.append(_linear(taps.mT.flatten(1), bias.clone()))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat(
            [own(x[:, columns]).relu() for own, columns in zip(self.outputs, self.columns, strict=True)], 1
        )


class Detector(nn.Module):
    window: Tensor
    to_cells: Tensor

    def __init__(self, weights: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        weights = weights or silero_weights()
        self.layers = nn.Sequential(
            *(
                Convolution(weights[f"conv{number}.weight"], weights[f"conv{number}.bias"], positions, stride)
                for number, (positions, stride) in enumerate(CONVOLUTIONS, 1)
            )
        )
        self.lstm = nn.LSTM(WIDTH, WIDTH, batch_first=True, device="meta")
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        self.lstm.load_state_dict({f"{name}_l0": weights[f"lstm_cell.{name}"] for name in names}, assign=True)
        self.output = _linear(weights["final_conv.weight"][..., 0], weights["final_conv.bias"])
        self.register_buffer("window", torch.hann_window(FRAME))
        # A cell's probability is the mean of the steps' over the time that they share.
        edges = torch.arange(0, BLOCK + 1, STEP)[:, None] - torch.arange(BLOCK_CELLS) * CELL
        self.register_buffer("to_cells", (edges / CELL).clamp(0, 1).diff(dim=0))

    def spectra(self, blocks: Tensor) -> Tensor:
        """[..., CONTEXT + BLOCK] -> the magnitudes in each step's frames, [..., 10, 4, 129]"""
        steps = blocks[..., CONTEXT - MARGIN :].unfold(-1, MARGIN + STEP, STEP)
        mirrored = steps[..., -MARGIN - 1 : -1].flip(-1)
        frames = torch.cat([steps, mirrored], -1).unfold(-1, FRAME, FRAME_HOP)
        return magnitude_of(torch.fft.rfft(frames * self.window))

    def steps(self, spectra: Tensor, levels: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """What Silero gives for each of its steps, [streams, steps], and the LSTM's memory after them.

        [streams, blocks, 10, 4, 129], [streams, blocks], [streams, 2, 128]
        """
        x = spectra.flatten(2) * (TARGET_RMS / levels)[..., None]
        x = self.layers(x.reshape(-1, FRAMES * BINS))
        hidden, cell = memory.transpose(0, 1).contiguous().split(1)
        states, (hidden, cell) = self.lstm(x.reshape(spectra.shape[0], -1, WIDTH), (hidden, cell))
        return self.output(states.relu())[..., 0].sigmoid(), torch.cat([hidden, cell]).transpose(0, 1)

    def cells(self, spectra: Tensor, norms: Tensor, level: Tensor, memory: Tensor) -> tuple[Tensor, ...]:
        """A `Detection` from `speech` on. `norms` are of each cell's samples, [streams, blocks, 8]."""
        rms = norms * CELL**-0.5
        levels = recent_levels(rms.amax(2), level)
        probabilities, memory = self.steps(spectra, levels, memory)
        speech = probabilities.reshape(-1, STEPS) @ self.to_cells
        return speech, rms.square().reshape(-1, BLOCK_CELLS), levels[:, -1], memory

    def forward(self, blocks: Tensor, level: Tensor, memory: Tensor) -> Detection:
        """[streams, blocks, CONTEXT + BLOCK] as they were recorded, and each stream's state before them."""
        centred = blocks - blocks.mean(-1, keepdim=True)  # some microphones add a constant
        norms = torch.linalg.vector_norm(cells_of(centred), dim=-1)
        return Detection(centred.flatten(0, 1), *self.cells(self.spectra(centred), norms, level, memory))


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return layer
