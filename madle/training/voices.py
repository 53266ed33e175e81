"""Train the speaker encoder: `madle train-voices`.

A few hundred speakers are too few, so each is also played faster and slower, and counts as a new
speaker at each speed. Each crop gets a random room and microphone, since in these corpora a
microphone would give its speaker away.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from madle.audio.blocks import BlockCutter
from madle.audio.container import load_file
from madle.audio.grid import BLOCK, BLOCK_CELLS, SAMPLE_RATE, Floats
from madle.corpora.records import Recording
from madle.errors import MadleError
from madle.listening.analyser import Analyser, AnalyserState
from madle.listening.pipeline import BATCH_BLOCKS
from madle.speakers.voiceprint import PRINT_WIDTH, VoiceEncoder
from madle.training.fit import fast_products, rate_share
from madle.training.rooms import BANK, CROP_BLOCKS, Rooms, Speech

SPEEDS = (0.8, 0.86, 0.93, 1.0, 1.08, 1.16)
LEAST_SPEECH = 3 * SAMPLE_RATE
BATCH = 96
RATE, MARGIN = 5e-3, 0.2


def _speech(audio: Floats, analyse: Analyser) -> Speech:
    """The blocks of a recording that hold speech."""
    cutter, state, cells = BlockCutter(), AnalyserState(), []
    cutter.add(audio)
    while cutter.ready:
        [(blocks, state)] = analyse([cutter.take(BATCH_BLOCKS)], [state])
        cells += [block.speech for block in blocks]
    probability = np.array(cells, np.float32).reshape(-1, BLOCK_CELLS)
    spoken = probability.sum(1) > 3
    return Speech(audio[: len(cells) * BLOCK].reshape(-1, BLOCK)[spoken].ravel(), probability[spoken].ravel())


def _loss(prints: Tensor, centres: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Additive-margin softmax on each crop's print. Single blocks, which say less, get no margin."""
    blocks = prints.unflatten(0, (len(labels), CROP_BLOCKS))
    directions = F.normalize(centres).T
    of_crops = F.normalize(blocks.sum(1)) @ directions - margin * F.one_hot(labels, len(centres))
    of_blocks = F.normalize(prints) @ directions
    block_labels = labels.repeat_interleave(CROP_BLOCKS)
    return F.cross_entropy(24 * of_crops, labels) + F.cross_entropy(20 * of_blocks, block_labels) / 2


def _as_matrix(weight: Tensor) -> Tensor:
    """A view, for kernels that are stored with their channels last."""
    return weight.permute(0, 2, 3, 1).view(len(weight), -1) if weight.ndim == 4 else weight


class Optimiser:
    """Muon for the inner layers, and AdamW for the rest. Muon takes only matrices, so it gets views."""

    def __init__(self, encoder: VoiceEncoder, centres: nn.Parameter) -> None:
        self._all = [*encoder.parameters(), centres]
        first, *self._inner, last = (weight for weight in encoder.parameters() if weight.ndim > 1)
        self._views = [_as_matrix(weight.detach()) for weight in self._inner]
        rest = [first, last, centres, *(weight for weight in self._all if weight.ndim == 1)]
        self._optimisers: tuple[torch.optim.Optimizer, ...] = (
            torch.optim.Muon(self._views, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, weight_decay=0.05, fused=True),
        )

    def step(self, loss: Tensor, rate: float) -> None:
        for weight in self._all:
            weight.grad = None
        loss.backward()
        for view, weight in zip(self._views, self._inner, strict=True):
            assert weight.grad is not None
            view.grad = _as_matrix(weight.grad)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()


def train_voices(recordings: Sequence[Recording], steps: int, seed: int, advance: Callable[[], None]) -> VoiceEncoder:
    """Calls `advance` after each recording and each step."""
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    encoder = VoiceEncoder()
    analyse = Analyser(encoder.eval())
    numbers: dict[str, int] = {}
    voices: list[tuple[Speech, int]] = []
    for recording in recordings:
        speech = _speech(np.concatenate([load_file(source.path) for source in recording.audio]), analyse)
        if len(speech.samples) > LEAST_SPEECH:
            voices.append((speech, numbers.setdefault(recording.speaker, len(numbers))))
        advance()
    if len(numbers) < 2:
        raise MadleError("the train splits need two or more speakers, each alone for over 3 s of a recording")

    encoder.train().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    centres = nn.Parameter(torch.randn(len(numbers) * len(SPEEDS), PRINT_WIDTH) * 0.1)
    optimiser, rooms = Optimiser(encoder, centres), Rooms(random, min(BANK, steps * BATCH))
    shares = np.sqrt([len(speech.samples) for speech, _ in voices])
    for step in range(steps):
        chosen = [voices[index] for index in random.choice(len(voices), BATCH, p=shares / shares.sum())]
        speeds = random.integers(len(SPEEDS), size=BATCH)
        labels = torch.tensor([speaker for _, speaker in chosen]) * len(SPEEDS) + torch.from_numpy(speeds)
        power, weights = rooms.crops([(speech, SPEEDS[at]) for (speech, _), at in zip(chosen, speeds, strict=True)])
        with fast_products(power.device):
            prints = encoder(power, weights)
        loss = _loss(prints.float(), centres, labels, MARGIN * min(1.0, 4 * step / steps))
        optimiser.step(loss, RATE * rate_share(step, steps, 0.03))
        advance()
    return encoder.eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload, no-any-return]
