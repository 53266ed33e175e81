"""Speech detection with the weights of Silero VAD, arranged for batches.

Silero reads 512 samples at a time, so ten times in a block. Its STFT is a convolution, which we
replace by an FFT. Its four convolutions see at most four positions, so each is one matrix. Only its
LSTM is sequential.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import distribution

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from madle.audio.grid import BLOCK, BLOCK_CELLS, BLOCK_SECONDS, CONTEXT, Floats
from madle.listening.spectra import hann, magnitudes, windows

STEP = 512
STEPS = BLOCK // STEP
WIDTH = 128
SPEECH_ON, SPEECH_OFF = 0.5, 0.35  # Silero's own thresholds

# The detector depends on level, so each block is scaled by the loudest recent cell.
TARGET_RMS = 0.15
QUIETEST_RMS = 1e-4
LEVEL_DECAY = 10 ** (-1 * BLOCK_SECONDS / 20)  # 1 dB a second


@dataclass
class DetectorState:
    lstm: Floats = field(default_factory=lambda: np.zeros((2, WIDTH), np.float32))
    level: float = QUIETEST_RMS


def _as_matrix(weight: Tensor, bias: Tensor, positions: int, stride: int) -> tuple[Tensor, Tensor]:
    """A convolution (kernel 3, padding 1) as a linear map between position-major vectors."""
    centres = range(0, positions, stride)
    matrix = weight.new_zeros(len(centres), weight.shape[0], positions + 2, weight.shape[1])
    for output, centre in enumerate(centres):
        matrix[output, :, centre : centre + 3] = weight.transpose(1, 2)
    return matrix[:, :, 1:-1].flatten(2).flatten(0, 1), bias.repeat(len(centres))


class Detector:
    def __init__(self) -> None:
        from safetensors.torch import load_file

        from madle.graph import to_onnx_runtime

        # Not imported, because importing silero_vad changes torch's thread count.
        path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors")
        weights = load_file(str(path))
        layers = [
            _as_matrix(weights[f"conv{number}.weight"], weights[f"conv{number}.bias"], positions, stride)
            for number, positions, stride in [(1, 4, 1), (2, 4, 2), (3, 2, 2), (4, 1, 1)]
        ]
        lstm = [weights[f"lstm_cell.{name}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]

        def encode(spectra: Tensor, gain: Tensor) -> Tensor:
            x = (spectra * gain).flatten(0, 1)
            for matrix, bias in layers:
                x = F.linear(x, matrix, bias).relu()
            return x

        def recur(x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            states, hidden, cell = torch.lstm(x, (hidden, cell), lstm, True, 1, 0.0, False, False, False)
            logit = states.relu() @ weights["final_conv.weight"][0] + weights["final_conv.bias"]
            return logit.sigmoid(), hidden, cell

        self._encode = to_onnx_runtime(encode, torch.zeros(1, STEPS, 4 * 129), torch.zeros(1, 1, 1))
        self._recur = to_onnx_runtime(recur, *torch.zeros(3, 1, 1, WIDTH))
        self._window = hann(256)
        # A cell's probability is the mean of the steps' over the time that they share.
        edges = np.arange(0, BLOCK + 1, STEP)[:, None] - np.arange(BLOCK_CELLS) * (BLOCK / BLOCK_CELLS)
        self._to_cells = np.diff(np.clip(edges * BLOCK_CELLS / BLOCK, 0, 1), axis=0).astype(np.float32)

    def __call__(
        self, rows: Floats, loudest: Sequence[float], counts: Sequence[int], states: Sequence[DetectorState]
    ) -> tuple[Floats, list[DetectorState]]:
        """The probability of speech in each cell, [N, 8], and each stream's next state.

        `rows` holds `counts[0]` blocks of the first stream, then the next stream's. `loudest` is the
        RMS of each block's loudest cell.
        """
        gains: list[float] = []
        levels = []
        for count, state in zip(counts, states, strict=True):
            level = state.level
            for rms in loudest[len(gains) : len(gains) + count]:
                level = max(level * LEVEL_DECAY, rms, QUIETEST_RMS)
                gains.append(TARGET_RMS / level)
            levels.append(level)
        steps, lstm = self.probabilities(rows, np.array(gains, np.float32), counts, [s.lstm for s in states])
        return steps @ self._to_cells, [DetectorState(*pair) for pair in zip(lstm, levels, strict=True)]

    def probabilities(
        self, rows: Floats, gains: Floats, counts: Sequence[int], lstm: Sequence[Floats]
    ) -> tuple[Floats, list[Floats]]:
        """What Silero gives for each of its steps, [N, 10], and the LSTM states after them."""
        # A step is 64 samples of context, its own 512, and the last 64 of those mirrored.
        frames = np.empty((len(rows), STEPS, 4, 256), np.float32)
        frames[:, :, :3] = windows(rows, CONTEXT - 64, 256, (STEPS, STEP), (3, 128))
        tail = windows(rows, CONTEXT + STEP - 192, 192, (STEPS, STEP))
        frames[:, :, 3, :192] = tail
        frames[:, :, 3, 192:] = tail[..., 190:126:-1]
        frames *= self._window
        spectra = magnitudes(frames).reshape(len(rows), STEPS, -1)
        encoded = self._encode(spectra, gains[:, None, None])[0].reshape(len(rows), STEPS, WIDTH)

        result = np.empty((len(rows), STEPS), np.float32)
        after = list(lstm)
        firsts = np.cumsum(counts) - counts
        for count in set(counts):  # streams with equally many blocks share a pass of the LSTM
            streams = [stream for stream, own in enumerate(counts) if own == count]
            blocks = firsts[streams, None] + np.arange(count)
            x = encoded[blocks].reshape(len(streams), -1, WIDTH).transpose(1, 0, 2)
            before = np.array([lstm[stream] for stream in streams]).transpose(1, 0, 2)
            probability, hidden, cell = self._recur(x, before[:1], before[1:])
            result[blocks] = probability.T.reshape(len(streams), count, STEPS)
            for stream, state in zip(streams, np.stack([hidden[0], cell[0]], 1), strict=True):
                after[stream] = state
        return result, after
