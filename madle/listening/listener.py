"""One stream's analysed blocks to Mel segments of the participant's speech."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from madle.audio.grid import BLOCK, BLOCK_CELLS, CELL, CELL_FRAMES, MEL_BANDS, SAMPLE_RATE, Floats, FrontEndConfig
from madle.listening.analyser import Block
from madle.listening.detector import SPEECH_OFF, SPEECH_ON, DetectorState
from madle.listening.measures import PitchHistogram, Timeline, seconds, voice_measures
from madle.listening.quality import Quality
from madle.listening.spectra import FLOOR
from madle.speakers.attribution import LOOKAHEAD, Attribution, VoiceCount
from madle.speakers.marks import Marks, Role

LEVEL_SEGMENTS = 30  # the speech level is a mean over about this many
STATUS_BLOCKS = 3  # an update at least every 0.96 s


class Update(NamedTuple):
    """The stream as it stood at `audio_seconds`. It has a segment if one has just been completed."""

    audio_seconds: float
    speech_seconds: float
    quality: list[str]
    turns: list[list[Any]]
    segment: Floats | None = None
    voice: dict[str, float | None] | None = None


class Listener:
    """`lead_blocks` at the start are a voice sample: the stream's clock starts after them."""

    def __init__(self, config: FrontEndConfig, marks: Marks, lead_blocks: int = 0) -> None:
        self.marks = marks
        self.detector_state = DetectorState()
        self.timeline = Timeline()
        self.quality = Quality()
        self.attribution = Attribution()
        self.segment_spans: list[tuple[float, float]] = []
        self._pitches = PitchHistogram()
        self._voices = VoiceCount()
        self._lead_blocks = lead_blocks
        self._blocks = self._told_block = 0
        self._end_sample = math.inf
        self._speaking = False
        self._waiting: deque[tuple[int, Block, list[Role | None]]] = deque()
        self._mel = np.empty((config.segment_cells, CELL_FRAMES, MEL_BANDS), np.float32)
        self._filled = self._first_cell = self._clipped = 0
        self._power = self._log_level = 0.0

    @property
    def audio_seconds(self) -> float:
        return round(max(0, min(self._blocks * BLOCK, self._end_sample) - self._lead_blocks * BLOCK) / SAMPLE_RATE, 5)

    def ends_at(self, sample: int) -> None:
        """Say where the audio ends, before its last, padded block is heard."""
        self._end_sample = sample

    def hear(self, block: Block) -> list[Update]:
        roles = self.marks.roles(self._blocks)
        spoken: list[Role | None] = []
        for cell, probability in enumerate(block.speech):
            self._speaking = probability >= (SPEECH_OFF if self._speaking else SPEECH_ON)
            real = self._blocks * BLOCK + (cell + 1) * CELL <= self._end_sample
            spoken.append(roles[cell] if self._speaking and real else None)
        self.quality.add_block(block.power)
        self.attribution.observe(block.sound.print if block.sound else None, spoken)
        self._waiting.append((self._blocks - self._lead_blocks, block, spoken))
        self._blocks += 1

        updates = []
        while self._waiting and ("auto" not in self._waiting[0][2] or len(self._waiting) > LOOKAHEAD):
            updates += self._settle()
        if not updates and self._blocks - max(self._told_block, self._lead_blocks) >= STATUS_BLOCKS:
            updates.append(self.update())
        return updates

    def finish(self) -> list[Update]:
        """Settle the blocks that were waiting to hear what came next."""
        return [update for _ in range(len(self._waiting)) for update in self._settle()]

    def update(self, segment: Floats | None = None, with_voice: bool = False) -> Update:
        self._told_block = self._blocks
        flags = self.quality.flags()
        if self._voices.several(self.timeline.counted_cells):
            flags.append("multiple_voices")
        if self.attribution.lacks_sample:
            flags.append("no_voice_sample")
        voice = voice_measures(self.timeline, self._pitches) if with_voice else None
        spoken = seconds(self.timeline.counted_cells)
        return Update(self.audio_seconds, spoken, flags, self.timeline.news(), segment, voice)

    def _settle(self) -> list[Update]:
        """Decide whose speech the oldest waiting block holds, and count the participant's."""
        index, block, spoken = self._waiting.popleft()
        by_voice = self.attribution.is_participant()
        sound = block.sound
        if sound is None or index < 0:
            return []
        if unmarked := spoken.count("unmarked"):
            self._voices.add(sound.print, unmarked)
        updates = []
        for place, role in enumerate(spoken):
            if role is None:
                continue
            cell = index * BLOCK_CELLS + place
            counted = by_voice if role == "auto" else role != "interviewer"
            self.timeline.add(cell, counted)
            if not counted:
                continue
            if sound.pitch[place]:
                self._pitches.add(sound.pitch[place])
            if not self._filled:
                self._first_cell = cell
            self._mel[self._filled] = sound.mel[place]
            self._power += block.power[place]
            self._clipped += sound.clipped[place]
            self._filled += 1
            if self._filled == len(self._mel):
                updates.append(self.update(self._close_segment(cell), with_voice=True))
        return updates

    def _close_segment(self, last_cell: int) -> Floats:
        """Log Mel values [frames, 80] relative to the speech level so far, so gain carries no signal."""
        power = self._mel.reshape(-1, MEL_BANDS)
        spectrum = power.sum(0) / len(power)
        self.quality.add_segment(spectrum, self._power / self._filled, self._clipped / self._filled)
        self.segment_spans.append((seconds(self._first_cell), seconds(last_cell + 1)))
        self._filled, self._clipped, self._power = 0, 0, 0.0
        own_level = math.log(float(spectrum.sum()) / MEL_BANDS + 1e-20)
        self._log_level += (own_level - self._log_level) / min(len(self.segment_spans), LEVEL_SEGMENTS)
        return np.log(power * np.float32(math.exp(-self._log_level)) + np.float32(FLOOR))
