"""One stream's state in the front end. Samples wait here, and analysed blocks become updates."""

import math
from collections import deque
from itertools import groupby
from typing import NamedTuple

from madle.audio.blocks import BlockCutter
from madle.audio.grid import BLOCK, BLOCK_CELLS, CELL, SAMPLE_RATE, FrontEndConfig
from madle.listening.analyser import AnalyserState, Analysis, Block
from madle.listening.detector import SPEECH_OFF, SPEECH_ON
from madle.listening.measures import PitchHistogram, Timeline, seconds, voice_measures
from madle.listening.quality import Quality
from madle.listening.segments import Segment, Segmenter
from madle.results.types import Turn, Voice
from madle.speakers.attribution import LOOKAHEAD, Attribution, VoiceCount
from madle.speakers.marks import Marks, Role

STATUS_BLOCKS = 3  # an update at least every 0.96 s


class Ending(NamedTuple):
    """The whole stream's speech, as lists of [start, end]."""

    speech: list[list[float]]
    interviewer_speech: list[list[float]]
    heard_anything: bool


class Update(NamedTuple):
    """The stream as it stood at `audio_seconds`: all that later stages may know of it."""

    audio_seconds: float
    speech_seconds: float
    quality: list[str]
    turns: list[Turn]
    voice: Voice | None  # with a segment or an ending
    segment: Segment | None  # if one has just been completed
    ending: Ending | None  # in a stream's last update


class Undecided(NamedTuple):
    """A block that waits to hear what comes next."""

    first_cell: int  # negative in the lead
    block: Block
    spoken: list[Role | None]  # the role of each cell that is speech


class Listener:
    """`lead_blocks` at the start are a voice sample: the stream's clock starts after them."""

    def __init__(self, config: FrontEndConfig, marks: Marks, lead_blocks: int = 0) -> None:
        self.audio = BlockCutter()
        self.analyser_state = AnalyserState()
        self._marks, self._lead_blocks = marks, lead_blocks
        self._timeline, self._pitches, self._quality = Timeline(), PitchHistogram(), Quality()
        self._attribution, self._voices = Attribution(), VoiceCount()
        self._segmenter = Segmenter(config)
        self._undecided: deque[Undecided] = deque()
        self._blocks = self._told_block = 0
        self._end_sample = math.inf
        self._speaking = False

    @property
    def ended(self) -> bool:
        return self._end_sample < math.inf

    def end(self) -> None:
        """No more audio will be added."""
        self._end_sample = self.audio.samples
        self.audio.pad()

    def hear(self, analysis: Analysis) -> list[Update]:
        """Take the blocks that were last taken from `audio`. If they are the last, so is the last update."""
        self.analyser_state = analysis.state
        updates = [update for block in analysis.blocks for update in self._hear_block(block)]
        if self.ended and not self.audio.ready:
            while self._undecided:
                updates += self._decide()
            spans = self._timeline.spans
            ending = Ending(spans(counted=True), spans(counted=False), self._quality.heard_anything)
            updates.append(self._update(ending=ending))
        return updates

    def _hear_block(self, block: Block) -> list[Update]:
        spoken = self._spoken(block)
        self._quality.add_block(block.power)
        self._attribution.observe(block.sound.print if block.sound else None, spoken)
        self._undecided.append(Undecided((self._blocks - self._lead_blocks) * BLOCK_CELLS, block, spoken))
        self._blocks += 1

        updates = []
        while self._undecided and ("auto" not in self._undecided[0].spoken or len(self._undecided) > LOOKAHEAD):
            updates += self._decide()
        if not updates and self._blocks - max(self._told_block, self._lead_blocks) >= STATUS_BLOCKS:
            updates.append(self._update())
        return updates

    def _spoken(self, block: Block) -> list[Role | None]:
        roles = self._marks.roles(self._blocks)
        spoken: list[Role | None] = []
        for place, probability in enumerate(block.speech):
            self._speaking = probability >= (SPEECH_OFF if self._speaking else SPEECH_ON)
            is_padding = self._blocks * BLOCK + (place + 1) * CELL > self._end_sample
            spoken.append(roles[place] if self._speaking and not is_padding else None)
        return spoken

    def _decide(self) -> list[Update]:
        """Decide whose speech the oldest undecided block holds, and count the participant's."""
        first_cell, block, spoken = self._undecided.popleft()
        by_voice = self._attribution.is_participant()
        if block.sound is None or first_cell < 0:
            return []
        if unmarked := spoken.count("unmarked"):
            self._voices.add(block.sound.print, unmarked)

        updates, start = [], 0
        for role, cells in groupby(spoken):
            end = start + len(list(cells))
            if role == "interviewer" or (role == "auto" and not by_voice):
                self._timeline.add(first_cell + start, first_cell + end, counted=False)
            elif role is not None:
                updates += self._count(block, first_cell, start, end)
            start = end
        return updates

    def _count(self, block: Block, first_cell: int, start: int, end: int) -> list[Update]:
        """Count the block's cells from `start` to `end`. A segment may close among them."""
        assert block.sound is not None
        updates = []
        while start < end:
            stop = min(end, start + self._segmenter.room)
            pause = self._timeline.add(first_cell + start, first_cell + stop, counted=True)
            self._pitches.add(block.sound.pitch[start:stop])
            if segment := self._segmenter.add(block, slice(start, stop), first_cell + start, pause):
                self._quality.add_segment(segment.mel_power, segment.power, segment.clipped_share)
                updates.append(self._update(segment))
            start = stop
        return updates

    def _update(self, segment: Segment | None = None, ending: Ending | None = None) -> Update:
        self._told_block = self._blocks
        flags = self._quality.flags()
        if self._voices.several(self._timeline.counted_cells):
            flags.append("multiple_voices")
        if self._attribution.lacks_sample:
            flags.append("no_voice_sample")
        samples = min(self._blocks * BLOCK, self._end_sample) - self._lead_blocks * BLOCK
        return Update(
            audio_seconds=round(max(0, samples) / SAMPLE_RATE, 5),
            speech_seconds=seconds(self._timeline.counted_cells),
            quality=flags,
            turns=self._timeline.news(),
            voice=voice_measures(self._timeline, self._pitches) if segment or ending else None,
            segment=segment,
            ending=ending,
        )
