"""Telling voices apart from their prints: whose speech this is, and whether there is a second voice.

The thresholds belong to the bundled encoder. They were set on speakers held out of its training.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from madle.audio.grid import BLOCK_CELLS, CELL_SECONDS, Floats
from madle.speakers.marks import Role
from madle.speakers.voiceprint import PRINT_WIDTH

LOOKAHEAD = 2  # blocks heard after one before it is attributed
LEAST_SAMPLE = 2 / CELL_SECONDS  # cells of speech that make a voice sample


def _unit(vector: Floats) -> Floats:
    return vector / np.float32(math.sqrt(vector @ vector) + 1e-12)


class Voice:
    """The mean direction of one person's blocks."""

    def __init__(self) -> None:
        self._sum = np.zeros(PRINT_WIDTH, np.float32)
        self._square_weight = 0.0
        self.cells = 0

    def add(self, direction: Floats, cells: int) -> None:
        self._sum += direction * np.float32(cells)
        self._square_weight += cells * cells
        self.cells += cells

    def likeness(self, direction: Floats) -> float:
        """The mean cosine with this voice's blocks."""
        return float(self._sum @ direction) / self.cells

    def own_likeness(self) -> float:
        """The mean cosine between two different blocks of this voice."""
        pairs = self.cells**2 - self._square_weight
        return (float(self._sum @ self._sum) - self._square_weight) / pairs


@dataclass
class Observation:
    direction: Floats | None
    cells: int  # of `auto` speech
    evidence: float  # log odds for the interviewer


class Attribution:
    """A two-state hidden Markov model over blocks, smoothed over `LOOKAHEAD` more.

    At first a block is compared with the voice that has a sample. Blocks that clearly belong to one
    side then join that side's voice, and the comparison moves to which of the two is nearer.
    """

    STRANGER = 0.72  # the share of a voice's own likeness under which a block is someone else's
    ONE_SIDED_GAIN = 12.0
    TWO_SIDED_GAIN = 24.0
    MOST_EVIDENCE = 6.0
    SWITCH_IN_SPEECH, SWITCH_IN_SILENCE = 0.06, 0.08
    CLEAR = 3.0  # log odds from which a block joins a voice
    DOUBT = -0.7  # a leak is worse than a loss, so the participant needs better than even odds

    def __init__(self) -> None:
        self._interviewer, self._participant = Voice(), Voice()
        self._waiting: deque[Observation] = deque()
        self._odds = 0.0
        self._unjudged_cells = self._judged_cells = 0

    @property
    def lacks_sample(self) -> bool:
        """Whether `auto` has met speech, and has had no sample to judge any of it by."""
        return self._unjudged_cells > 0 and not self._judged_cells

    def observe(self, voiceprint: Floats | None, spoken: Sequence[Role | None]) -> None:
        """Take the next block: its print, and the role of each cell that is speech."""
        observation = Observation(None, 0, 0.0)
        roles = set(spoken) - {None}
        if voiceprint is not None and roles - {"unmarked"}:
            direction = _unit(voiceprint)
            if "auto" in roles:
                cells = spoken.count("auto")
                observation = Observation(direction, cells, self._evidence(direction) * cells / BLOCK_CELLS)
            elif roles == {"interviewer"}:
                self._interviewer.add(direction, spoken.count("interviewer"))
            elif roles == {"participant"}:
                self._participant.add(direction, spoken.count("participant"))
        self._waiting.append(observation)

    def is_participant(self) -> bool:
        """Decide the `auto` speech of the oldest block not yet decided."""
        block = self._waiting.popleft()
        self._odds = self._carried(self._odds, block) + block.evidence
        if block.direction is None:
            return False
        if max(self._interviewer.cells, self._participant.cells) < LEAST_SAMPLE:
            self._unjudged_cells += block.cells
            return False
        self._judged_cells += block.cells
        ahead = 0.0
        for later in reversed(self._waiting):
            ahead = self._carried(ahead + later.evidence, later)
        odds = self._odds + ahead
        if abs(odds) >= self.CLEAR:
            (self._interviewer if odds > 0 else self._participant).add(block.direction, block.cells)
        return odds < self.DOUBT

    def _carried(self, odds: float, block: Observation) -> float:
        """Log odds after one chance of a change of speaker."""
        switch = self.SWITCH_IN_SPEECH if block.cells > BLOCK_CELLS // 2 else self.SWITCH_IN_SILENCE
        chance = switch + (1 - 2 * switch) / (1 + math.exp(-odds))
        return math.log(chance / (1 - chance))

    def _evidence(self, direction: Floats) -> float:
        """Log odds, from one block, for the interviewer."""
        first, second, sign = self._interviewer, self._participant, 1
        if first.cells < LEAST_SAMPLE:
            first, second, sign = second, first, -1
        if first.cells < LEAST_SAMPLE:
            return 0.0
        likeness, own = first.likeness(direction), first.own_likeness()
        evidence = self.ONE_SIDED_GAIN * (likeness - self.STRANGER * own)
        if second.cells >= LEAST_SAMPLE:
            nearer = likeness - second.likeness(direction) - (own - second.own_likeness()) / 2
            trust = second.cells / (second.cells + LEAST_SAMPLE)
            evidence += trust * (self.TWO_SIDED_GAIN * nearer - evidence)
        return sign * max(-self.MOST_EVIDENCE, min(self.MOST_EVIDENCE, evidence))


GROUPS = 6
# Every way to put the groups on two sides: [side, way, group], 1 where the group is on that side.
_ONE_SIDE = np.arange(1, 2 ** (GROUPS - 1))[:, None] >> np.arange(GROUPS) & 1
SIDES = np.stack([_ONE_SIDE, 1 - _ONE_SIDE]).astype(np.float32)


class VoiceCount:
    """Looks for two voices in unmarked speech, in constant memory.

    Windows of speech are gathered into a few groups by Ward's rule. There are two voices if the
    groups can be put on two sides, each with enough speech, whose windows are unlike each other.
    """

    WINDOW_CELLS = 16
    LEAST_WINDOWS = 7
    LEAST_SHARE = 0.08  # a smaller second voice hardly moves the estimate
    UNLIKE = 0.67  # the mean cosine across the two sides, as a share of that within them

    def __init__(self) -> None:
        self._window = np.zeros(PRINT_WIDTH, np.float32)
        self._cells = 0
        self._sums = np.zeros((GROUPS + 1, PRINT_WIDTH), np.float32)  # the last row is the newcomer
        self._counts = np.zeros(GROUPS + 1, np.float32)
        self._windows = 0
        self._second_voice_cells = 0.0

    def several(self, counted_cells: int) -> bool:
        return self._second_voice_cells > self.LEAST_SHARE * counted_cells

    def add(self, voiceprint: Floats, cells: int) -> None:
        self._window += voiceprint
        self._cells += cells
        if self._cells < self.WINDOW_CELLS:
            return
        place = min(self._windows, GROUPS)
        self._sums[place], self._counts[place] = _unit(self._window), 1
        self._window[:], self._cells = 0, 0
        self._windows += 1
        if place == GROUPS:
            self._merge_nearest()
        if self._windows >= 2 * self.LEAST_WINDOWS:
            likeness, smaller = self.splits()
            two = (likeness < self.UNLIKE) & (smaller >= self.LEAST_WINDOWS)
            self._second_voice_cells = float((smaller * two).max()) * self.WINDOW_CELLS

    def splits(self) -> tuple[Floats, Floats]:
        """For each way to take sides: how alike the two are, and the windows on the smaller."""
        sums, sizes = self._sums[:GROUPS], SIDES @ self._counts[:GROUPS]
        products = SIDES @ (sums @ sums.T)
        across = np.vecdot(products[0], SIDES[1]) / (sizes[0] * sizes[1])
        within = (np.vecdot(products, SIDES) - sizes) / np.maximum(sizes * (sizes - 1), 1)
        return across / np.sqrt(np.maximum(within[0] * within[1], 1e-6)), np.minimum(*sizes)

    def _merge_nearest(self) -> None:
        sums, counts = self._sums, self._counts
        means = sums / counts[:, None]
        products = means @ means.T
        squares, inverse = products.diagonal(), 1 / counts
        cost = (squares + squares[:, None] - 2 * products) / (inverse + inverse[:, None])
        cost.flat[:: GROUPS + 2] = np.inf
        keep, drop = sorted(divmod(int(cost.argmin()), GROUPS + 1))
        sums[keep] += sums[drop]
        counts[keep] += counts[drop]
        sums[drop], counts[drop] = sums[GROUPS], counts[GROUPS]
