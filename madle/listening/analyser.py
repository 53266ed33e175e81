"""All the arithmetic of the front end, for the blocks of many streams at once. It holds no stream's state.

It has three modules of fixed shapes: the detector, the describer and the voice encoder. Between them it picks the
blocks that need the next. A GPU replays each module as a CUDA graph. A CPU runs the same modules with their layers in
ONNX Runtime, and their FFTs, which are slow there, in PyTorch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from madle.audio.blocks import NOTHING
from madle.audio.grid import BLOCK, BLOCK_CELLS, CELL, CELL_FRAMES, CONTEXT, MEL_BANDS, Floats
from madle.listening.describer import Describer
from madle.listening.detector import QUIETEST_RMS, SPEECH_OFF, WIDTH, Detector
from madle.speakers.voice_model import VoiceModel, with_block
from madle.speakers.voiceprint import VoiceEncoder
from madle.support.device import CPU
from madle.support.export import Stage, exported, with_methods
from madle.support.graphs import GPU_BATCH, replayed

CPU_BLOCKS = 80  # holds a step of 400 live streams; larger batches are no quicker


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


class Analyser:
    """`voices` gives the prints. It is the bundled encoder unless another is given."""

    def __init__(
        self,
        voices: VoiceEncoder | VoiceModel | None = None,
        device: torch.device = CPU,
        detector: Detector | None = None,
    ) -> None:
        self.best_batch = CPU_BLOCKS if device == CPU else GPU_BATCH
        self._voice_model = voices if isinstance(voices, VoiceModel) else None
        encoder = voices if isinstance(voices, VoiceEncoder) else VoiceEncoder.load()
        modules = (detector or Detector(), Describer(), encoder)
        stages = _on_cpu(*modules) if device == CPU else _on_gpu(*modules, device)
        self._detect, self._describe, self._encode = stages

    @torch.inference_mode()
    def __call__(
        self, audio: Sequence[Sequence[Floats]], states: Sequence[AnalyserState], printed: Sequence[bool] | None = None
    ) -> list[Analysis]:
        """Equally many blocks of each stream, from `BlockCutter.take`. `printed` says of each if it needs a print."""
        raw = np.array(audio)
        level = np.array([state.level for state in states], np.float32)
        memory = np.array([state.detector_memory for state in states])
        centred, speech, power, level, memory = _run(self._detect, raw, level, memory)
        printed = printed or [True] * len(speech)
        sounds, prints = self._sounds(raw.reshape(centred.shape), centred, speech, printed)

        blocks = list(map(Block, speech.tolist(), power.tolist(), sounds, prints))
        after = map(AnalyserState, level.tolist(), memory, (state.recent_speech for state in states))
        count = len(audio[0])
        streams = [slice(first, first + count) for first in range(0, len(blocks), count)]
        analyses = [Analysis(blocks[own], state) for own, state in zip(streams, after, strict=True)]
        if model := self._voice_model:
            return [_with_prints(model, one, printed[own]) for one, own in zip(analyses, streams, strict=True)]
        return analyses

    def _sounds(
        self, raw: Floats, centred: Floats, speech: Floats, printed: Sequence[bool]
    ) -> tuple[list[Sound | None], list[Floats | None]]:
        sounds: list[Sound | None] = [None] * len(speech)
        prints: list[Floats | None] = [None] * len(speech)
        places: list[int] = np.flatnonzero(speech.max(1) >= SPEECH_OFF).tolist()
        if not places:
            return sounds, prints
        raw, centred, speech = _rows(places, raw, centred, speech)
        mel, hertz, clipped = _run(self._describe, raw, centred)
        samples = centred[:, CONTEXT:].reshape(-1, BLOCK_CELLS, CELL)
        by_cell = mel.reshape(-1, BLOCK_CELLS, CELL_FRAMES, MEL_BANDS)
        for place, sound in zip(places, map(Sound, samples, by_cell, hertz.tolist(), clipped.tolist()), strict=True):
            sounds[place] = sound

        rows = [row for row, place in enumerate(places) if printed[place]]
        if rows and not self._voice_model:
            [found] = _run(self._encode, *_rows(rows, mel, speech))
            for row, own in zip(rows, found, strict=True):
                prints[places[row]] = own
        return sounds, prints


def _run(stage: Stage, *inputs: Floats) -> list[Floats]:
    return [result.cpu().numpy() for result in stage(*map(torch.from_numpy, inputs))]


def _rows(chosen: list[int], *arrays: Floats) -> Sequence[Floats]:
    return arrays if len(chosen) == len(arrays[0]) else [array[chosen] for array in arrays]


def _on_gpu(
    detector: Detector, describer: Describer, encoder: VoiceEncoder, device: torch.device
) -> tuple[Stage, Stage, Stage]:
    """Each runs once, so that CUDA's libraries load before a stream waits for them."""
    detect, describe, encode = (replayed(module, device) for module in (detector, describer, encoder))
    block = _tones(1)
    detect(block[None], torch.ones(1), torch.zeros(1, 2, WIDTH))
    encode(describe(block, block)[0], torch.ones(1, BLOCK_CELLS))
    return detect, describe, encode


def _on_cpu(detector: Detector, describer: Describer, encoder: VoiceEncoder) -> tuple[Stage, Stage, Stage]:
    def for_detector(size: int) -> list[Tensor]:
        spectra = detector.spectra(_tones(size * size).unflatten(0, (size, size)))
        return [spectra, torch.full((size, size, BLOCK_CELLS), 7.0), torch.ones(size), torch.zeros(size, 2, WIDTH)]

    def for_describer(size: int) -> list[Tensor]:
        return list(describer.spectra(_tones(size)))

    def for_encoder(size: int) -> list[Tensor]:
        return [describer.mel_and_pitch(*for_describer(size))[0], torch.ones(size, BLOCK_CELLS)]

    return (
        with_methods(detector, cells=exported(detector, "cells", for_detector)).forward,
        with_methods(describer, mel_and_pitch=exported(describer, "mel_and_pitch", for_describer)).forward,
        exported(encoder, "forward", for_encoder),
    )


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
