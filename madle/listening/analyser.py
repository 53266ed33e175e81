"""All the arithmetic of the front end, for the blocks of many streams at once. It holds no stream's state."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from madle.audio.grid import BLOCK, BLOCK_CELLS, CELL, CELL_FRAMES, CONTEXT, MEL_BANDS, Floats
from madle.listening.detector import QUIETEST_RMS, SPEECH_OFF, WIDTH, Detector, recent_levels
from madle.listening.pitch import Pitch
from madle.listening.quality import clipped_cells
from madle.listening.spectra import FILTER_BANK, frame_power
from madle.speakers.voiceprint import VoiceEncoder
from madle.support.export import exported


class Sound(NamedTuple):
    """What is measured only in a block that may hold speech. The first axis is its 8 cells."""

    samples: Floats  # [8, 640]
    mel: Floats  # power, [8, 4, 80]
    pitch: list[float]
    clipped: list[bool]
    print: Floats  # of the whole block


class Block(NamedTuple):
    speech: list[float]  # each cell's probability
    power: list[float]  # each cell's mean square
    sound: Sound | None


class AnalyserState(NamedTuple):
    """What one stream's blocks pass on to its next."""

    level: float = QUIETEST_RMS
    detector_memory: Floats = np.zeros((2, WIDTH), np.float32)


class Analysis(NamedTuple):
    blocks: list[Block]
    state: AnalyserState


class Describer(nn.Module):
    """The fields of a `Sound`."""

    filter_bank: Tensor

    def __init__(self, voices: VoiceEncoder) -> None:
        super().__init__()
        self.voices, self.pitch = voices, Pitch()
        self.register_buffer("filter_bank", FILTER_BANK)

    def spectra(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        """[N, CONTEXT + BLOCK] -> the power spectra of the frames, and of the cells."""
        return frame_power(blocks), self.pitch.spectra(cells_of(blocks))

    def forward(self, frame_spectra: Tensor, cell_spectra: Tensor, speech: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mel = F.linear(frame_spectra, self.filter_bank)
        return mel.reshape(-1, BLOCK_CELLS, CELL_FRAMES, MEL_BANDS), self.pitch(cell_spectra), self.voices(mel, speech)


def cells_of(blocks: Tensor) -> Tensor:
    """[..., CONTEXT + BLOCK] -> [..., 8, 640]"""
    return blocks[..., CONTEXT:].unfold(-1, CELL, CELL)


class Analyser:
    def __init__(self, voices: VoiceEncoder | None = None) -> None:
        self._detector, self._describer = Detector(), Describer(voices or VoiceEncoder.load())
        self._detect = exported(self._detector, "forward", self._detector_example, batch_axes=2)
        self._describe = exported(self._describer, "forward", self._describer_example)

    @torch.inference_mode()
    def __call__(self, audio: Sequence[Sequence[Floats]], states: Sequence[AnalyserState]) -> list[Analysis]:
        """Equally many blocks of each stream, from `BlockCutter.take`."""
        raw = torch.from_numpy(np.array(audio))
        centred = raw - raw.mean(-1, keepdim=True)  # some microphones add a constant
        rms = torch.linalg.vector_norm(cells_of(centred), dim=-1) * CELL**-0.5

        levels = recent_levels(rms.amax(-1), torch.tensor([state.level for state in states]))
        memory = torch.from_numpy(np.array([state.detector_memory for state in states]))
        speech, memory = self._detect(self._detector.spectra(centred), levels, memory)
        sounds = self._sounds(raw.flatten(0, 1), centred.flatten(0, 1), speech)

        blocks = list(map(Block, speech.tolist(), rms.square().flatten(0, 1).tolist(), sounds))
        after = map(AnalyserState, levels[:, -1].tolist(), memory.numpy())
        count = len(audio[0])
        return [Analysis(blocks[place * count : (place + 1) * count], state) for place, state in enumerate(after)]

    def _sounds(self, raw: Tensor, centred: Tensor, speech: Tensor) -> list[Sound | None]:
        sounds: list[Sound | None] = [None] * len(speech)
        active = (speech.amax(1) >= SPEECH_OFF).nonzero()[:, 0]
        if len(active):
            raw, centred, speech = (tensor.index_select(0, active) for tensor in (raw, centred, speech))
            mel, hertz, prints = self._describe(*self._describer.spectra(centred), speech)
            clipped = clipped_cells(cells_of(raw))
            found = map(Sound, cells_of(centred).numpy(), mel.numpy(), hertz.tolist(), clipped.tolist(), prints.numpy())
            for place, sound in zip(active.tolist(), found, strict=True):
                sounds[place] = sound
        return sounds

    def _detector_example(self, size: int) -> list[Tensor]:
        spectra = self._detector.spectra(_tones(size * size).unflatten(0, (size, size)))
        return [spectra, torch.ones(size, size), torch.zeros(size, 2, WIDTH)]

    def _describer_example(self, size: int) -> list[Tensor]:
        return [*self._describer.spectra(_tones(size)), torch.ones(size, BLOCK_CELLS)]


def _tones(count: int) -> Tensor:
    """Blocks of sawtooth waves, each with a pitch of its own."""
    periods = torch.arange(count)[:, None] + 90
    return torch.arange(CONTEXT + BLOCK) % periods / periods - 0.5
