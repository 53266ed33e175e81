"""Whose speech each block of `auto` holds, decided as the interview goes.

Speech is held back until two voices stand out, or for `HOLD` blocks. From then on each block is decided
`LOOKAHEAD` blocks after it was heard. The split is made again at growing intervals, and each new one also
checks the earlier decisions.
"""

import math
from collections import deque
from dataclasses import dataclass
from itertools import islice

import numpy as np

from madle.audio.grid import BLOCK_SECONDS, Floats
from madle.speakers.marks import Person
from madle.speakers.second_voice import LEAST_SIDE, holds_two
from madle.speakers.split import Discriminant, Print, Split, Talk, after_switch

# Lengths are in blocks of speech, of 0.32 s.
LOOKAHEAD = 2  # of any audio
HOLD, HELD_LOOKAHEAD = 128, 8
FIRST_SPLIT, LONGEST_WAIT = 32, 192
MOST_PRINTS = 256
LEAST_SAMPLE, MOST_SAMPLE = 2 / BLOCK_SECONDS, 48
OPENING = np.array([1, 1, 1, 1, 0.7, 0.5, 0.3, 0.2], np.float32)  # how surely each block is the first speaker's

EXPECTED_VOICES = 0.75  # the distinctness that suffices where two people are known to speak
STANDING_OUT = 320  # the distinctness, times the blocks heard, that ends the holding back
# A sample is its side's voice if it is much nearer to that side than to the other, or hardly separable from it.
OWN_VOICE = 0.45  # the ratio of the two distances, times the separation
CLEAR_OPENING = 6.0  # log odds
MOST_LEAKED, MOST_LOST = 0.2, 0.3
SIGNS: dict[Person, int] = {"participant": 1, "interviewer": -1}  # so the first side is the participant's


@dataclass(slots=True, eq=False)
class Heard:
    """A block of `auto` speech."""

    print: Print
    evidence: float  # log odds for the participant, from the block alone
    seems_participant: bool = False  # by the latest split
    counted: bool | None = None  # once decided


class Attribution:
    def __init__(self, first: Person | None = None) -> None:
        self.unclear = False
        self._first = first
        self._samples: dict[Person, list[Print]] = {"interviewer": [], "participant": []}
        self._heard: list[Heard] = []
        self._waiting: deque[Heard] = deque()
        self._forgotten = np.zeros((2, 2))  # speech by whether it seemed the participant's, and whether it counted
        self._discriminant: Discriminant | None = None
        self._count = self._split_count = 0
        self._hold, self._odds = HOLD, 1.0
        self.settled = self._ended = self._unjudged = False

    @property
    def lacks_sample(self) -> bool:
        """Whether `auto` has met speech, and has had nothing to judge any of it by."""
        return self._unjudged and not self._count

    @property
    def holding(self) -> bool:
        """Whether the oldest waiting block should wait for more speech."""
        return not (self.settled or self._ended) and len(self._waiting) <= self._hold

    def add_sample(self, who: Person, block: Print) -> None:
        if len(self._samples[who]) < MOST_SAMPLE:
            self._samples[who].append(Print(block.direction, block.weight, block.switch, SIGNS[who]))

    def add(self, block: Print) -> bool:
        """Take a block of `auto` speech, if there is anything to judge it by. `decide` must follow, in order."""
        if not (self._first or self._sampled()):
            self._unjudged = True
            return False
        heard = Heard(block, self._discriminant.evidence(block) if self._discriminant else 0.0)
        self._heard.append(heard)
        self._waiting.append(heard)
        self._count += 1
        wait = min(self._split_count // 2, LONGEST_WAIT if self.settled else HOLD // 4)
        if self._count >= max(FIRST_SPLIT, self._split_count + wait):
            self._split()
        return True

    def end(self) -> None:
        self._ended = True
        if self._count > self._split_count:
            self._split()

    def decide(self) -> bool:
        """Whether the oldest waiting block is the participant's."""
        if not self._discriminant:
            self._split()
        heard = self._waiting.popleft()
        self._odds = after_switch(self._odds, heard.print.switch) * math.exp(heard.evidence)
        ahead = 1.0
        for later in reversed(list(islice(self._waiting, HELD_LOOKAHEAD))):
            ahead = after_switch(ahead * math.exp(later.evidence), later.print.switch)
        heard.counted = self._odds * ahead > 1
        return heard.counted

    def _sampled(self) -> list[Person]:
        return [who for who, own in self._samples.items() if sum(block.weight for block in own) >= LEAST_SAMPLE]

    def _split(self) -> None:
        self._split_count = self._count
        sampled = self._sampled()
        known = sampled[0] if sampled else self._first
        assert known
        samples = [block for who in sampled for block in self._samples[who]]
        talk = Talk(samples + [heard.print for heard in self._heard])
        split, knows_who = self._from_samples(talk, known) if sampled else self._from_opening(talk, known)

        smaller = min(side.sum() for side in talk.sides(split))
        distinctness = talk.distinctness(split) if smaller >= LEAST_SIDE / 2 else 0.0
        has_two = self.settled or distinctness >= EXPECTED_VOICES or len(sampled) == 2
        self._adopt(split if has_two else split.all_on(SIGNS[known]), len(samples))

        # In little speech, one voice too can seem to be two.
        stands_out = knows_who and smaller >= LEAST_SIDE and distinctness * self._count >= STANDING_OUT
        self.settled = has_two and (self.settled or stands_out or self._count >= HOLD)
        may_be_alone = known == "participant" and not self._first
        self._hold = FIRST_SPLIT if may_be_alone and not has_two else HOLD  # until the next split, at most
        is_sound = (knows_who if has_two else may_be_alone) and not self._was_wrong()
        is_due = self._count >= (FIRST_SPLIT if self.settled or self._ended else HOLD)
        self.unclear = is_due and not is_sound
        self._forget()

    def _adopt(self, split: Split, sample_blocks: int) -> None:
        self._discriminant = split.discriminant
        verdicts = zip(split.chance[sample_blocks:].tolist(), split.evidence[sample_blocks:].tolist(), strict=True)
        for heard, (chance, evidence) in zip(self._heard, verdicts, strict=True):
            heard.seems_participant, heard.evidence = chance > 0.5, evidence

    def _from_samples(self, talk: Talk, who: Person) -> tuple[Split, bool]:
        """The split, and whether the sample is of someone who speaks on its side, or of nobody there."""
        sample = talk.weights * (talk.known == SIGNS[who])
        split = talk.split(talk.weights * talk.known)
        own, other = (side * (talk.known == 0) for side in talk.sides(split)[:: SIGNS[who]])
        if own.sum() < LEAST_SIDE:  # the sampled person has hardly spoken, so the rest should be one person
            return split, not holds_two([heard.print for heard in self._heard])
        if other.sum() < LEAST_SIDE:
            return split, True
        distance = max(0.0, 1 - talk.likeness(sample, own))
        share = distance / max(1 - talk.likeness(sample, other), 1e-3)
        return split, share * talk.separation(sample, own) <= OWN_VOICE

    def _from_opening(self, talk: Talk, who: Person) -> tuple[Split, bool]:
        """The split, and whether the opening words are clearly on one side of it."""
        opening = np.zeros_like(talk.weights)
        opening[: len(OPENING)] = OPENING[: len(opening)]
        split = talk.split(opening * talk.weights)
        evidence = float(opening @ split.evidence) * SIGNS[who]
        was_clear = self.settled and not self.unclear  # if the sides then change places, `_was_wrong` sees it
        return split if evidence > 0 else split.turned(), was_clear or abs(evidence) >= CLEAR_OPENING

    def _was_wrong(self) -> bool:
        """Whether the decisions so far stray too far from the latest split."""
        (kept_out, leaked), (lost, kept) = self._forgotten + _tally(self._heard)
        return bool(
            leaked > max(LEAST_SIDE, MOST_LEAKED * (leaked + kept_out))
            or lost > max(LEAST_SIDE, MOST_LOST * (lost + kept))
        )

    def _forget(self) -> None:
        """Drop the oldest speech of whoever has more, so that a long answer does not push the other voice out."""
        if len(self._heard) <= MOST_PRINTS:
            return
        later = self._heard[len(OPENING) :]
        sides = sorted(([heard for heard in later if heard.seems_participant == own] for own in (False, True)), key=len)
        smaller = min(len(sides[0]), MOST_PRINTS // 2)
        dropped = {*sides[0][: len(sides[0]) - smaller], *sides[1][: max(0, len(sides[1]) + smaller - MOST_PRINTS)]}
        dropped = {heard for heard in dropped if heard.counted is not None}
        self._forgotten += _tally(list(dropped))
        self._heard = [heard for heard in self._heard if heard not in dropped]


def _tally(blocks: list[Heard]) -> Floats:
    tally = [[0.0, 0.0], [0.0, 0.0]]
    for heard in blocks:
        if heard.counted is not None:
            tally[heard.seems_participant][heard.counted] += heard.print.weight
    return np.array(tally, np.float32)
