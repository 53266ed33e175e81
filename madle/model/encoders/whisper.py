"""Whisper's audio encoder, frozen, on one second of speech at a time.

Whisper pads its input to 30 s. We cut its table of positions instead, to a window of 1.28 s. A second's
features are the mean and the deviation over time of five of its layers, and the timing of the pauses.

Products in 8 bits take half the time, but move a score by up to 0.25. So a model has them from its training on,
or not at all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from madle.audio.grid import CELL_FRAMES, MEL_WINDOW, SAMPLE_RATE, Floats
from madle.listening.segments import Segment
from madle.listening.spectra import WINDOW, band_edges, filter_bank, frame_power
from madle.model.encoders.base import Extractor
from madle.model.encoders.rounded import RoundedLinear
from madle.model.encoders.timing import TIMING_WIDTH, WINDOW_CELLS, pauses_of, timing, windows
from madle.support.export import Stage, exported

FRAMES = WINDOW_CELLS * CELL_FRAMES
POSITIONS = FRAMES // 2
TAPS = 5  # the convolutions, and four evenly spaced layers
SPEECH_LEVEL = 0.02  # the mean band power that speech is brought to: about -26 dB of full scale
BATCH_WINDOWS = 8  # more no longer fit a core's cache


@dataclass(frozen=True)
class WhisperShape:
    """Named as in the model's config.json."""

    num_mel_bins: int
    d_model: int
    encoder_layers: int
    encoder_attention_heads: int
    encoder_ffn_dim: int


class Attention(nn.Module):
    def __init__(self, shape: WhisperShape, linear: type[nn.Linear]) -> None:
        super().__init__()
        width, heads = shape.d_model, shape.encoder_attention_heads
        self.by_head = (-1, POSITIONS, heads, width // heads)
        self.q_proj, self.k_proj = linear(width, width), linear(width, width, bias=False)
        self.v_proj, self.out_proj = linear(width, width), linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        heads = [part(x).view(self.by_head).transpose(1, 2) for part in (self.q_proj, self.k_proj, self.v_proj)]
        return self.out_proj(F.scaled_dot_product_attention(*heads).transpose(1, 2).reshape_as(x))


class Layer(nn.Module):
    """A pre-norm Transformer layer on [windows * 64, width]. Its parts are named as in the published weights."""

    def __init__(self, shape: WhisperShape, linear: type[nn.Linear]) -> None:
        super().__init__()
        width, hidden = shape.d_model, shape.encoder_ffn_dim
        self.self_attn_layer_norm, self.self_attn = nn.LayerNorm(width), Attention(shape, linear)
        self.final_layer_norm = nn.LayerNorm(width)
        self.fc1, self.fc2 = linear(width, hidden), linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.self_attn(self.self_attn_layer_norm(x))
        return x + self.fc2(F.gelu(self.fc1(self.final_layer_norm(x))))


class Whisper(Extractor):
    rows_a_second = 1
    stored_as = np.float16
    _filter_bank: Tensor
    _window: Tensor

    def __init__(self, name: str, shape: WhisperShape, bits: int = 32) -> None:
        super().__init__()
        self.name, self.shape, self.bits = name, shape, bits
        self.width = 2 * TAPS * shape.d_model + TIMING_WIDTH
        self.conv1 = nn.Conv1d(shape.num_mel_bins, shape.d_model, 3, padding=1)
        self.conv2 = nn.Conv1d(shape.d_model, shape.d_model, 3, stride=2, padding=1)
        self.positions = nn.Parameter(torch.empty(POSITIONS, shape.d_model))
        linear = RoundedLinear if bits == 8 else nn.Linear
        self.layers = nn.ModuleList(Layer(shape, linear) for _ in range(shape.encoder_layers))
        bank = filter_bank(band_edges(shape.num_mel_bins, 0, SAMPLE_RATE / 2))
        self.register_buffer("_filter_bank", bank, persistent=False)
        self.register_buffer("_window", WINDOW, persistent=False)

    def extra_repr(self) -> str:
        return str(self.shape)

    def inputs(self, segments: Sequence[Segment]) -> list[Tensor]:
        """Each second's window, [segments, seconds, 20480], and its timing."""
        sounds, timings = [], []
        for segment in segments:
            pauses = pauses_of(segment)
            sounds.append(windows(segment, pauses) * np.float32((SPEECH_LEVEL / segment.level) ** 0.5))
            timings.append(timing(pauses))
        return [torch.from_numpy(np.array(sounds)), torch.from_numpy(np.array(timings))]

    def forward(self, *inputs: Tensor) -> Tensor:
        sounds, timings = inputs
        return _beside(self.statistics(self.log_mel(sounds.flatten(0, 1))), timings)

    def features(self, segments: Sequence[Segment]) -> Tensor:
        sounds, timings = self.inputs(segments)
        batches = sounds.flatten(0, 1).split(BATCH_WINDOWS)
        return _beside(torch.cat([self._statistics(self.log_mel(batch))[0] for batch in batches]), timings)

    def outline(self, summary: Floats) -> Floats:
        """The last layer's mean and deviation, which follow the language more, and the room less, than the others'."""
        by_tap = summary[..., :-TIMING_WIDTH].reshape(*summary.shape[:-1], 2, TAPS, -1)
        return by_tap[..., -1, :].reshape(*summary.shape[:-1], -1)

    def prepare(self) -> None:
        self._statistics(torch.zeros(1, self.shape.num_mel_bins, FRAMES))

    def log_mel(self, samples: Tensor) -> Tensor:
        """Whisper's own input: [N, 20480] -> [N, bands, 128], down to 80 dB under each window's peak."""
        padded = F.pad(samples, (MEL_WINDOW // 2, MEL_WINDOW // 2), mode="reflect")
        mel = F.linear(frame_power(padded, self._window)[:, :FRAMES], self._filter_bank).clamp(min=1e-10).log10()
        mel = mel.maximum(mel.amax((1, 2), keepdim=True) - 8)
        return ((mel + 4) / 4).mT.contiguous()

    def states(self, mel: Tensor) -> list[Tensor]:
        """The input of the first layer, then each layer's output: all [N, 64, width]."""
        states = [F.gelu(self.conv2(F.gelu(self.conv1(mel)))).transpose(1, 2) + self.positions]
        for layer in self.layers:
            states.append(layer(states[-1].flatten(0, 1)).view(-1, POSITIONS, self.shape.d_model))
        return states

    def statistics(self, mel: Tensor) -> Tensor:
        """[N, bands, 128] -> [N, 10 * width]"""
        states = self.states(mel)
        tapped = [states[0] - self.positions, *(states[len(self.layers) * tap // (TAPS - 1)] for tap in range(1, TAPS))]
        means = [state.mean(1, keepdim=True) for state in tapped]
        deviations = [(state - mean) for state, mean in zip(tapped, means, strict=True)]
        return torch.cat([*means, *((own * own).mean(1, keepdim=True).sqrt() for own in deviations)], -1)[:, 0]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_statistics"}

    @cached_property
    def _statistics(self) -> Stage:
        def examples(size: int) -> list[Tensor]:
            return [torch.rand(size, self.shape.num_mel_bins, FRAMES)]

        with torch.device("meta"):  # its plain products are exported, and then replaced by integer ones
            plain = Whisper(self.name, self.shape)
        plain.load_state_dict(self.state_dict(), assign=True)
        rounded = ["layers"] if self.bits == 8 else []
        return exported(plain.requires_grad_(False), "statistics", examples, vars(self.shape), eight_bit=rounded)


def _beside(heard: Tensor, timings: Tensor) -> Tensor:
    return torch.cat([heard.unflatten(0, timings.shape[:2]), timings], -1)
