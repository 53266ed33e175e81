"""All the arithmetic of the front end, for the blocks of many streams at once. It holds no stream's state."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from madle.audio.blocks import NOTHING
from madle.audio.grid import BLOCK, BLOCK_CELLS, CELL, CELL_FRAMES, CONTEXT, MEL_BANDS, Floats
from madle.listening.detector import QUIETEST_RMS, SPEECH_OFF, WIDTH, Detector, recent_levels
from madle.listening.pitch import Pitch
from madle.listening.quality import clipped_cells
from madle.listening.spectra import FILTER_BANK, frame_power
from madle.speakers.voice_model import VoiceModel, with_block
from madle.speakers.voiceprint import VoiceEncoder
from madle.support.export import exported


class Sound(NamedTuple):
    """What is measured only in a block that may hold speech. The first axis is its 8 cells."""

    samples: Floats  # [8, 640]
    mel: Floats  # power, [8, 4, 80]
    pitch: list[float]
    clipped: list[bool]


class Block(NamedTuple):
    speech: list[float]  # each cell's probability
    power: list[float]  # each cell's mean square
    sound: Sound | None
    print: Floats | None  # of its voice, if it has sound and one was wanted

    def copy(self) -> "Block":
        """To keep for long. The arrays are otherwise views, which hold on to every stream's part of their batch."""
        sound = self.sound and self.sound._replace(samples=self.sound.samples.copy(), mel=self.sound.mel.copy())
        return self._replace(sound=sound, print=None)


class AnalyserState(NamedTuple):
    """What one stream's blocks pass on to its next."""

    level: float = QUIETEST_RMS
    detector_memory: Floats = np.zeros((2, WIDTH), np.float32)
    recent_speech: Floats = NOTHING  # for a `VoiceModel`


class Analysis(NamedTuple):
    blocks: list[Block]
    state: AnalyserState


class Describer(nn.Module):
    """The fields of a `Sound`."""

    filter_bank: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.pitch = Pitch()
        self.register_buffer("filter_bank", FILTER_BANK)

    def spectra(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        """[N, CONTEXT + BLOCK] -> the power spectra of the frames, and of the cells."""
        return frame_power(blocks), self.pitch.spectra(cells_of(blocks))

    def forward(self, frame_spectra: Tensor, cell_spectra: Tensor) -> tuple[Tensor, Tensor]:
        return F.linear(frame_spectra, self.filter_bank), self.pitch(cell_spectra)


def cells_of(blocks: Tensor) -> Tensor:
    """[..., CONTEXT + BLOCK] -> [..., 8, 640]"""
    return blocks[..., CONTEXT:].unfold(-1, CELL, CELL)


class Analyser:
    """`voices` gives the prints. It is the bundled encoder unless another is given."""

    def __init__(self, voices: VoiceEncoder | VoiceModel | None = None) -> None:
        self._detector, self._describer = Detector(), Describer()
        self._detect = exported(self._detector, "forward", self._detector_example, batch_axes=2)
        self._describe = exported(self._describer, "forward", self._describer_example)
        self._voice_model = voices if isinstance(voices, VoiceModel) else None
        if not isinstance(voices, VoiceModel):
            self._encode = exported(voices or VoiceEncoder.load(), "forward", self._encoder_example)

    @torch.inference_mode()
    def __call__(
        self, audio: Sequence[Sequence[Floats]], states: Sequence[AnalyserState], printed: Sequence[bool] | None = None
    ) -> list[Analysis]:
        """Equally many blocks of each stream, from `BlockCutter.take`. `printed` says of each if it needs a print."""
        raw = torch.from_numpy(np.array(audio))
        centred = raw - raw.mean(-1, keepdim=True)  # some microphones add a constant
        rms = torch.linalg.vector_norm(cells_of(centred), dim=-1) * CELL**-0.5

        levels = recent_levels(rms.amax(-1), torch.tensor([state.level for state in states]))
        memory = torch.from_numpy(np.array([state.detector_memory for state in states]))
        speech, memory = self._detect(self._detector.spectra(centred), levels, memory)
        printed = printed or [True] * len(speech)
        sounds, prints = self._sounds(raw.flatten(0, 1), centred.flatten(0, 1), speech, printed)

        blocks = list(map(Block, speech.tolist(), rms.square().flatten(0, 1).tolist(), sounds, prints))
        after = map(AnalyserState, levels[:, -1].tolist(), memory.numpy(), (state.recent_speech for state in states))
        count = len(audio[0])
        streams = [slice(first, first + count) for first in range(0, len(blocks), count)]
        analyses = [Analysis(blocks[own], state) for own, state in zip(streams, after, strict=True)]
        if model := self._voice_model:
            return [_with_prints(model, one, printed[own]) for one, own in zip(analyses, streams, strict=True)]
        return analyses

    def _sounds(
        self, raw: Tensor, centred: Tensor, speech: Tensor, printed: Sequence[bool]
    ) -> tuple[list[Sound | None], list[Floats | None]]:
        sounds: list[Sound | None] = [None] * len(speech)
        prints: list[Floats | None] = [None] * len(speech)
        active = (speech.amax(1) >= SPEECH_OFF).nonzero()[:, 0]
        places: list[int] = active.tolist()
        if not places:
            return sounds, prints
        raw, centred, speech = (tensor.index_select(0, active) for tensor in (raw, centred, speech))
        mel, hertz = self._describe(*self._describer.spectra(centred))
        by_cell = mel.numpy().reshape(-1, BLOCK_CELLS, CELL_FRAMES, MEL_BANDS)
        found = map(Sound, cells_of(centred).numpy(), by_cell, hertz.tolist(), clipped_cells(cells_of(raw)).tolist())
        for place, sound in zip(places, found, strict=True):
            sounds[place] = sound

        rows = [row for row, place in enumerate(places) if printed[place]]
        if rows and not self._voice_model:
            chosen = (mel, speech) if len(rows) == len(places) else (mel[rows], speech[rows])
            for row, own in zip(rows, self._encode(*chosen)[0].numpy(), strict=True):
                prints[places[row]] = own
        return sounds, prints

    def _detector_example(self, size: int) -> list[Tensor]:
        spectra = self._detector.spectra(_tones(size * size).unflatten(0, (size, size)))
        return [spectra, torch.ones(size, size), torch.zeros(size, 2, WIDTH)]

    def _describer_example(self, size: int) -> list[Tensor]:
        return list(self._describer.spectra(_tones(size)))

    def _encoder_example(self, size: int) -> list[Tensor]:
        return [self._describer(*self._describer_example(size))[0], torch.ones(size, BLOCK_CELLS)]


def _with_prints(model: VoiceModel, analysis: Analysis, printed: Sequence[bool]) -> Analysis:
    blocks, recent = list(analysis.blocks), analysis.state.recent_speech
    for place, block in enumerate(blocks):
        if block.sound is None:
            recent = NOTHING
            continue
        window, recent = with_block(recent, block.sound.samples, [own >= SPEECH_OFF for own in block.speech])
        if printed[place]:
            blocks[place] = block._replace(print=model.print(window))
    return Analysis(blocks, analysis.state._replace(recent_speech=recent))


def _tones(count: int) -> Tensor:
    """Blocks of sawtooth waves, each with a pitch of its own."""
    periods = torch.arange(count)[:, None] + 90
    return torch.arange(CONTEXT + BLOCK) % periods / periods - 0.5
