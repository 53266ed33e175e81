"""All the arithmetic of the front end, for the blocks of many streams at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from madle.audio.grid import BLOCK_CELLS, CELL, CELL_FRAMES, CONTEXT, MEL_BANDS, MEL_WINDOW, Floats
from madle.listening.detector import SPEECH_OFF, Detector, DetectorState
from madle.listening.pitch import pitch
from madle.listening.quality import clipped_cells
from madle.listening.spectra import frame_magnitudes, mel_power
from madle.speakers.voiceprint import VoiceEncoder

BATCH_BLOCKS = 48  # more no longer fit a core's cache


class Sound(NamedTuple):
    """What is measured only in a block that may hold speech. The first axis is its 8 cells."""

    mel: Floats  # power, [8, 4, 80]
    pitch: list[float]
    clipped: list[bool]
    print: Floats  # of the whole block


class Block(NamedTuple):
    speech: list[float]  # each cell's probability
    power: list[float]  # each cell's mean square
    sound: Sound | None


class Analyser:
    def __init__(self, encoder: VoiceEncoder | None = None) -> None:
        from madle.graph import to_onnx_runtime

        self._detect = Detector()
        voices = encoder or VoiceEncoder.load()

        def describe(magnitude: Tensor, speech: Tensor) -> tuple[Tensor, Tensor]:
            power = mel_power(magnitude)
            return power, voices(power, speech)

        example = torch.ones(1, BLOCK_CELLS * CELL_FRAMES, MEL_WINDOW // 2 + 1)
        self._describe = to_onnx_runtime(describe, example, torch.ones(1, BLOCK_CELLS))

    def __call__(
        self, audio: Sequence[Sequence[Floats]], states: Sequence[DetectorState]
    ) -> list[tuple[list[Block], DetectorState]]:
        """Each stream's blocks (from `BlockCutter.take`), analysed, with its next state."""
        counts = [len(blocks) for blocks in audio]
        raw = np.array([block for blocks in audio for block in blocks])
        rows = raw - raw.mean(1, keepdims=True)  # some microphones add a constant
        cells = rows[:, CONTEXT:].reshape(-1, BLOCK_CELLS, CELL)
        power = np.vecdot(cells, cells) / CELL
        speech, states = self._detect(rows, np.sqrt(power.max(1)).tolist(), counts, states)

        sounds: list[Sound | None] = [None] * len(rows)
        active = np.flatnonzero(speech.max(1) >= SPEECH_OFF)
        if len(active):
            rows = rows[active]
            mel, prints = self._describe(frame_magnitudes(rows), speech[active])
            mel = mel.reshape(-1, BLOCK_CELLS, CELL_FRAMES, MEL_BANDS)
            hertz = pitch(rows[:, CONTEXT:].reshape(-1, CELL)).reshape(-1, BLOCK_CELLS).tolist()
            clipped = clipped_cells(raw[active, CONTEXT:].reshape(-1, BLOCK_CELLS, CELL)).tolist()
            for index, sound in zip(active.tolist(), map(Sound, mel, hertz, clipped, prints), strict=True):
                sounds[index] = sound

        blocks = map(Block, speech.tolist(), power.tolist(), sounds)
        return [([next(blocks) for _ in range(count)], state) for count, state in zip(counts, states, strict=True)]
