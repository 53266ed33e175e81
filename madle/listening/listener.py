"""One stream's state in the front end. Samples wait here, and analysed blocks become updates."""

import math
from copy import copy
from itertools import groupby
from typing import NamedTuple

from madle.audio.blocks import BlockCutter
from madle.audio.channels import Channels
from madle.audio.grid import BLOCK, BLOCK_CELLS, CELL, SAMPLE_RATE, FrontEndConfig
from madle.listening.analyser import AnalyserState, Analysis, Block
from madle.listening.detector import SPEECH_OFF, SPEECH_ON
from madle.listening.measures import PitchHistogram, Timeline, seconds, voice_measures
from madle.listening.quality import Quality
from madle.listening.segments import Segment, Segmenter
from madle.results.types import Turn, Voice
from madle.speakers.marks import Marks
from madle.speakers.whose import Decided, Whose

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
    withheld: str | None  # the flag, if any, under which there is no number
    turns: list[Turn]
    voice: Voice | None  # with a segment or an ending
    segment: Segment | None  # if one has just been completed
    ending: Ending | None  # in a stream's last update


class Listener:
    """`lead_blocks` at the start are a voice sample: the stream's clock starts after them.

    `channels` is filled by the audio's decoder, from the start of the lead.
    """

    def __init__(
        self, config: FrontEndConfig, marks: Marks, lead_blocks: int = 0, channels: Channels | None = None
    ) -> None:
        self.audio = BlockCutter()
        self.analyser_state = AnalyserState()
        self.whose: Whose[Block] = Whose(marks, channels, lead_blocks)
        self._lead_blocks = lead_blocks
        self._timeline, self._pitches, self._quality = Timeline(), PitchHistogram(), Quality()
        self._segmenter = Segmenter(config)
        self._blocks = self._told_block = 0
        self._end_sample = math.inf
        self._is_speaking = False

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
            self.whose.end()
            updates += [update for decided in self.whose.decided() for update in self._place(decided)]
            spans = self._timeline.spans
            ending = Ending(spans(counted=True), spans(counted=False), self._quality.heard_anything)
            updates.append(self._update(ending=ending))
        return updates

    @property
    def cells_to_segment(self) -> int | None:
        """How many cells of the next block would complete a segment, if the participant is speaking as it starts."""
        is_counting = self._timeline.counts_up_to((self._blocks - self._lead_blocks) * BLOCK_CELLS)
        return self._segmenter.room if is_counting and not self.ended else None

    def guess_segment(self, block: Block, cells: int) -> Segment | None:
        """What the first cells of the next block would complete, if it is like `block`. Nothing changes."""
        speaking = copy(self)._speaking(block)[:cells]
        return self._segmenter.guess(block, [place for place, is_speech in enumerate(speaking) if is_speech])

    def _hear_block(self, block: Block) -> list[Update]:
        self._quality.add_block(block.power)
        kept = block.copy() if self.whose.is_holding else block
        self.whose.add(kept, self._speaking(block), block.print)
        self._blocks += 1

        # Speech that was held back comes out one segment a block, so that each has an `audio_seconds` of its own.
        for decided in self.whose.decided():
            if updates := self._place(decided):
                return updates
        return [self._update()] if self._blocks - max(self._told_block, self._lead_blocks) >= STATUS_BLOCKS else []

    def _speaking(self, block: Block) -> list[bool]:
        speaking = []
        for place, probability in enumerate(block.speech):
            self._is_speaking = probability >= (SPEECH_OFF if self._is_speaking else SPEECH_ON)
            is_padding = self._blocks * BLOCK + (place + 1) * CELL > self._end_sample
            speaking.append(self._is_speaking and not is_padding)
        return speaking

    def _place(self, decided: Decided[Block]) -> list[Update]:
        """Put a block's speech on the timeline, and count the participant's."""
        updates, first_cell, start = [], decided.number * BLOCK_CELLS, 0
        for counted, cells in groupby(decided.counted):
            end = start + len(list(cells))
            if counted:
                updates += self._count(decided.block, first_cell, start, end)
            elif counted is not None:
                self._timeline.add(first_cell + start, first_cell + end, counted=False)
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
        speaker_flags, withheld = self.whose.flags()
        samples = min(self._blocks * BLOCK, self._end_sample) - self._lead_blocks * BLOCK
        return Update(
            audio_seconds=round(max(0, samples) / SAMPLE_RATE, 5),
            speech_seconds=seconds(self._timeline.counted_cells),
            quality=self._quality.flags(ended=ending is not None) + speaker_flags,
            withheld=withheld,
            turns=self._timeline.news(),
            voice=voice_measures(self._timeline, self._pitches) if segment or ending else None,
            segment=segment,
            ending=ending,
        )
