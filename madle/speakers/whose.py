"""One stream's answer to whose speech it is, from its marks, its voice prints and its channels.

A block goes in when it is heard, and comes out, in order, once it is known which of its cells count.
"""

from collections import deque
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

from madle.audio.channels import Cell, Channels
from madle.audio.grid import BLOCK_CELLS, Floats
from madle.speakers.attribution import HOLD, LOOKAHEAD, MOST_SAMPLE, Attribution
from madle.speakers.marks import PEOPLE, Marks, Role
from madle.speakers.second_voice import LEAST_SHARE, RUN, WINDOW, ChannelTally, SecondVoice
from madle.speakers.split import Print

# Prints are the dearest part of a block. Speech that is only watched for a second voice gets them all at first, and
# then for a run of blocks now and again. For speech marked as the participant's, "at first" is just a voice sample.
# For unmarked speech, it lasts as long as a conversation does.
UNMARKED_IN_FULL, MARKED_IN_FULL = WINDOW, 32
PRINT_PERIOD = 4 * RUN
PAUSE_CELLS = 3  # after so much silence, another person may well be speaking

T = TypeVar("T")


class Waiting(NamedTuple, Generic[T]):
    number: int
    block: T
    spoken: list[Role | None]  # the role of each cell that is speech
    channels: list[Cell] | None
    by_voice: bool  # whether the attribution has it too


class Decided(NamedTuple, Generic[T]):
    number: int
    block: T
    counted: list[bool | None]  # for each cell: the participant's speech, the interviewer's, or none


class Whose(Generic[T]):
    """It carries each block along without looking at it. The first `lead_blocks` are only a voice sample."""

    def __init__(self, marks: Marks, channels: Channels | None, lead_blocks: int) -> None:
        self._marks, self._channels, self._lead_blocks = marks, channels, lead_blocks
        self._attribution, self._second_voice, self._tally = Attribution(marks.first), SecondVoice(), ChannelTally()
        self._waiting: deque[Waiting[T]] = deque()
        self._blocks = self._sample_blocks = self._watched_blocks = 0
        self._counted_cells = self._unmarked_cells = 0
        self._silent_cells = PAUSE_CELLS
        self._in_full = True  # it never comes back on, since `wants_prints` answers for blocks ahead
        self._ended = False

    @property
    def is_holding(self) -> bool:
        """Whether blocks may wait here for long."""
        return "auto" in self._marks.named and not self._attribution.settled

    def wants_prints(self, count: int) -> list[bool]:
        """For the next blocks. This may ask for more than `add` uses, which alone decides the results."""
        named = self._marks.named
        lacks_sample = "interviewer" in named and self._sample_blocks < MOST_SAMPLE
        if "auto" in named or lacks_sample or self._in_full:
            return [True] * count
        return [number % PRINT_PERIOD < RUN for number in range(self._blocks, self._blocks + count)]

    def add(self, block: T, speaking: list[bool], voiceprint: Floats | None) -> None:
        number, self._blocks = self._blocks, self._blocks + 1
        channels = self._channels.block(number) if self._channels else None
        roles = self._marks.roles(number)
        spoken = [role if is_speech else None for role, is_speech in zip(roles, speaking, strict=True)]
        by_voice = False
        if any(speaking):
            after_pause = self._silent_cells + speaking.index(True) >= PAUSE_CELLS
            self._silent_cells = speaking[::-1].index(True)
            weight = sum(speaking) / BLOCK_CELLS
            own = None if voiceprint is None else Print.of(voiceprint, weight, after_pause)
            by_voice = self._use(own, spoken, number)
        else:
            self._silent_cells += BLOCK_CELLS
        if number >= self._lead_blocks and (any(speaking) or channels):
            self._waiting.append(Waiting(number, block, spoken, channels, by_voice))

    def end(self) -> None:
        self._ended = True
        self._attribution.end()
        self._second_voice.look()

    def decided(self) -> Iterator[Decided[T]]:
        """The waiting blocks that can be decided. The caller may stop at any of them."""
        while self._waiting:
            oldest = self._waiting[0]
            is_recent = self._blocks - oldest.number <= LOOKAHEAD
            if oldest.by_voice and not self._ended and (is_recent or self._holds_back()):
                return
            yield self._decide(self._waiting.popleft())

    def flags(self) -> tuple[list[str], str | None]:
        """The quality flags about speakers, and the one of them, if any, under which there is no number.

        A second voice is only pointed out if it is in doubt, or in speech that the caller marked as the participant's.
        """
        flags, withheld = [], None
        on_two_channels = self._tally.several(self._counted_cells)
        if on_two_channels or self._second_voice.suspected:
            flags.append("multiple_voices")
            is_unmarked = self._unmarked_cells > LEAST_SHARE * self._counted_cells
            if on_two_channels or (self._second_voice.found and is_unmarked):
                withheld = "multiple_voices"
        if self._attribution.lacks_sample or self._attribution.unclear:
            flags.append("no_voice_sample" if self._attribution.lacks_sample else "unclear_speakers")
            withheld = withheld or flags[-1]
        return flags, withheld

    def _holds_back(self) -> bool:
        """Marked speech does not wait behind speech that is held back: a caller may be timing a voice sample."""
        is_marked = not set(self._waiting[-1].spoken).isdisjoint(PEOPLE)
        return self._attribution.holding and len(self._waiting) <= 2 * HOLD and not is_marked

    def _use(self, own: Print | None, spoken: list[Role | None], number: int) -> bool:
        """Hand a block's print to whatever needs it. Gives whether the block is to be decided by voice."""
        roles = set(spoken) - {None}
        if "auto" in roles:
            return own is not None and number >= self._lead_blocks and self._attribution.add(own)
        if roles == {"interviewer"}:
            self._sample_blocks += 1
            if own and self._sample_blocks <= MOST_SAMPLE:
                self._attribution.add_sample("interviewer", own)
        elif roles <= {"participant", "unmarked"}:
            if not self._in_full and number % PRINT_PERIOD >= RUN:
                own = None
            self._watch(own, spoken)
            if own and roles == {"participant"}:
                self._attribution.add_sample("participant", own)
        return False

    def _watch(self, own: Print | None, spoken: list[Role | None]) -> None:
        self._second_voice.add(own, BLOCK_CELLS - spoken.count(None))
        self._watched_blocks += 1
        if "unmarked" in spoken:
            self._in_full &= self._watched_blocks < UNMARKED_IN_FULL or self._second_voice.in_conversation
        else:
            self._in_full &= self._watched_blocks < MARKED_IN_FULL

    def _decide(self, waiting: Waiting[T]) -> Decided[T]:
        is_participant = waiting.by_voice and self._attribution.decide()
        counting = ("participant", "unmarked", "auto") if is_participant else ("participant", "unmarked")
        counted = [None if role is None else role in counting for role in waiting.spoken]
        self._counted_cells += counted.count(True)
        self._unmarked_cells += waiting.spoken.count("unmarked")
        if waiting.channels:
            cells = list(zip(waiting.channels, counted, strict=True))
            self._tally.add([cell for cell, own in cells if own])
            counted = [False if own is None and cell.other_speaks else own for cell, own in cells]
        return Decided(waiting.number - self._lead_blocks, waiting.block, counted)
