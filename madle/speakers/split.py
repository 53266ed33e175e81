"""Divide speech between the two voices that explain it best, with no threshold.

Two steps alternate. Given who probably spoke each block, a linear discriminant is fitted to the prints,
so it learns what tells these two people apart in this room. Given its verdicts, a hidden Markov model
says again who spoke. A block is always judged without itself and its neighbours, which share its sounds
and would confirm any split.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from madle.audio.grid import Floats

NEIGHBOURS = 2  # blocks on either side
SWITCH_IN_SPEECH, SWITCH_AT_PAUSE = 0.06, 0.35  # the chance of another speaker in the next block
SHRINKAGE = 1.5  # of the covariance towards a sphere
GAIN, MOST_EVIDENCE = 1.2, 5.0
CERTAIN = 20.0  # log odds
SLOW_BLOCKS = 6  # on either side: turns outlast this, and most changes within one voice do not
NEARBY = 24  # blocks on either side: too few for a voice to drift far
MINOR_SHARE = 0.15  # of the blocks, with which someone who has said little starts
TRIAL_ROUNDS, ROUNDS = 2, 3


@dataclass(slots=True, eq=False)
class Print:
    """One block of speech."""

    direction: Floats  # of unit length
    weight: float  # the share of the block that is speech
    switch: float  # the chance that its speaker is not the last block's
    known: int = 0  # 1 or -1 where a mark says which side it is on

    @classmethod
    def of(cls, voiceprint: Floats, weight: float, after_pause: bool) -> "Print":
        direction = voiceprint / np.float32(math.sqrt(voiceprint @ voiceprint) + 1e-12)
        return cls(direction, weight, SWITCH_AT_PAUSE if after_pause else SWITCH_IN_SPEECH)


class Discriminant(NamedTuple):
    normal: Floats
    offset: float

    def evidence(self, block: Print) -> float:
        """Log odds for the first side, from this block alone."""
        evidence = block.weight * (float(self.normal @ block.direction) - self.offset)
        return max(-MOST_EVIDENCE, min(MOST_EVIDENCE, evidence))

    def turned(self) -> "Discriminant":
        return Discriminant(-self.normal, -self.offset)


class Split(NamedTuple):
    chance: Floats  # for each block, that it is on the first side
    evidence: Floats  # the log odds of that, from the block alone
    separation: float  # the gap between the sides' scores, in standard deviations of one block's
    discriminant: Discriminant  # for later blocks

    def turned(self) -> "Split":
        return Split(1 - self.chance, -self.evidence, self.separation, self.discriminant.turned())

    def all_on(self, side: int) -> "Split":
        """With these blocks and all later ones on side 1 or -1."""
        evidence = np.full_like(self.evidence, side * MOST_EVIDENCE)
        constant = Discriminant(np.zeros_like(self.discriminant.normal), -side * MOST_EVIDENCE)
        return Split(np.full_like(self.chance, side > 0), evidence, 0.0, constant)


class Fits(NamedTuple):
    """S splits of N blocks in the making. A block's evidence is its score's distance from `middle`, times `slope`."""

    chance: Floats  # [S, N]
    evidence: Floats  # [S, N]
    separation: Floats  # [S]
    sides: Floats  # [2, S, N]: the groups that gave the scores
    slope: Floats  # [S]
    middle: Floats  # [S]


def after_switch(odds: float, switch: float) -> float:
    """Odds (not their logarithm) after one chance of a change of speaker."""
    return (odds + switch * (1 - odds)) / (1 + switch * (odds - 1))


def _smoothed(evidence: Floats, switches: Sequence[float]) -> Floats:
    """The forward-backward algorithm for two states: each block's chance, given all the evidence."""
    # This is the hot loop, so `after_switch` is written out as (odds * stay + switch) / (odds * switch + stay).
    steps = [(ratio, switch, 1 - switch) for ratio, switch in zip(np.exp(evidence).tolist(), switches, strict=True)]
    forward, backward, odds = [], [], 1.0
    for ratio, switch, stay in steps:
        odds = (odds * stay + switch) / (odds * switch + stay) * ratio
        forward.append(odds)
    odds = 1.0
    for ratio, switch, stay in reversed(steps):
        backward.append(odds)
        odds *= ratio
        odds = (odds * stay + switch) / (odds * switch + stay)
    both = np.array(forward, np.float32) * np.array(backward[::-1], np.float32)
    return both / (1 + both)


@lru_cache(6)
def _within(reach: int, size: int) -> Floats:
    places = np.arange(size)
    return (abs(places[:, None] - places) <= reach).astype(np.float32)


def _near(count: int, reach: int) -> Floats:
    """[count, count]: 1 for blocks that are at most `reach` apart."""
    return _within(reach, max(count, 512))[:count, :count]


class Talk:
    """Some blocks in time order. A group of them is given as each block's weight in it."""

    def __init__(self, blocks: Sequence[Print]) -> None:
        self._directions = np.array([block.direction for block in blocks])
        self._switches = [block.switch for block in blocks]
        self.weights = np.array([block.weight for block in blocks], np.float32)
        self.known = np.array([block.known for block in blocks], np.float32)
        count = len(blocks)
        self._apart = 1 - _near(count, NEIGHBOURS)

        self._mean = self.weights @ self._directions / self.weights.sum()
        self._centred = self._directions - self._mean
        self._whitened = _whitened(self._centred, self.weights / np.float32(count))
        self._kernel = (self._whitened @ self._centred.T) * self._apart

    def split(self, leader: Floats) -> Split:
        """The best of a few starts. The group `leader` starts on the first side.

        Two follow the slowest changes, which find people who speak about equally much. The others set the
        blocks least like `leader`, or least like all, against the rest, which finds one who has said little.
        """
        weighted = self._centred * self.weights[:, None]
        slow, brief = (_near(len(leader), reach) @ weighted for reach in (SLOW_BLOCKS, NEIGHBOURS))
        starts = [change * (change @ leader) > 0 for change in _main_components(slow).T]
        like_leader, like_all = brief @ (leader @ self._directions), brief @ self._mean
        for likeness, share in ((like_leader, MINOR_SHARE), (like_leader, 0.5), (like_all, MINOR_SHARE)):
            start = likeness > np.sort(likeness)[int(share * len(likeness))]
            starts.append(start if leader @ start >= leader @ ~start else ~start)
        trials = self._refined(np.array(starts), TRIAL_ROUNDS)
        best = self._refined(trials.chance[[self._explained(trials).argmax()]], ROUNDS)
        return Split(best.chance[0], best.evidence[0], float(best.separation[0]), self._discriminant(best))

    def likeness(self, one: Floats, other: Floats) -> float:
        """The cosine between two groups' true means: near 1 for one voice, however few the blocks."""
        groups = np.array([one, other])
        directions, close = self._directions, _near(len(one), NEIGHBOURS)
        sums = groups @ directions
        products = sums @ sums.T - groups @ ((directions @ directions.T) * close) @ groups.T
        means = products / (groups @ self._apart @ groups.T + 1e-6)
        return float(means[0, 1] / math.sqrt(max(means[0, 0] * means[1, 1], 1e-4)))

    def separation(self, one: Floats, other: Floats) -> float:
        """The gap between two groups, in standard deviations of one block's score: near 0 for one voice."""
        groups = np.array([one / one.sum(), other / other.sum()])
        scores = self._kernel @ (groups[0] - groups[1])
        means = groups @ scores
        variance = (one @ (scores - means[0]) ** 2 + other @ (scores - means[1]) ** 2) / (one + other).sum()
        return float((means[0] - means[1]) / math.sqrt(variance + 1e-9))

    def contrast(self, one: Floats, other: Floats) -> float:
        """How much more alike nearby blocks are within a group than across the two, as a share of all variance."""
        groups = np.array([one, other])
        nearby = _near(len(one), NEARBY) * self._apart
        products = self._centred @ self._centred.T
        sums, pairs = groups @ (products * nearby) @ groups.T, groups @ nearby @ groups.T
        within, across = sums.trace() / (pairs.trace() + 1e-6), sums[0, 1] / (pairs[0, 1] + 1)
        return float((within - across) / (self.weights @ products.diagonal() / self.weights.sum() + 1e-9))

    def sides(self, split: Split) -> tuple[Floats, Floats]:
        first = self.weights * (split.chance > 0.5)
        return first, self.weights - first

    def distinctness(self, split: Split) -> float:
        """How much the sides sound like two people: their voices differ, and single blocks show it."""
        return (1 - self.likeness(*self.sides(split))) * split.separation**2

    def _explained(self, fits: Fits) -> Floats:
        """The variance between the sides, over that within them."""
        share = fits.chance @ self.weights / self.weights.sum()
        explained: Floats = fits.separation**2 * share * (1 - share)
        return explained

    def _refined(self, starts: np.typing.ArrayLike, rounds: int) -> Fits:
        """Each of the starts [S, N] by itself. With so few blocks, S cost hardly more than one."""
        weights, chance = self.weights, np.where(self.known, self.known > 0, starts).astype(np.float32)
        for _ in range(rounds):
            sides: Floats = np.array([chance, 1 - chance]) * weights + np.float32(1e-4)
            nearness = (sides @ self._kernel) / (sides @ self._apart + 1)
            scores = nearness[0] - nearness[1]
            means = (sides * scores).sum(2, keepdims=True) / sides.sum(2, keepdims=True)
            variance = (sides * (scores - means) ** 2).sum(0) @ weights[:, None] / weights.sum() + 1e-9
            gap, middle = np.maximum(means[0] - means[1], 1e-6), (means[0] + means[1]) / 2
            slope = GAIN * gap / variance
            evidence = (weights * slope * (scores - middle)).clip(-MOST_EVIDENCE, MOST_EVIDENCE)
            chance = np.array([_smoothed(own, self._switches) for own in evidence + CERTAIN * self.known])
        return Fits(chance, evidence, (gap / np.sqrt(variance))[:, 0], sides, slope[:, 0], middle[:, 0])

    def _discriminant(self, fits: Fits) -> Discriminant:
        """Of the first fit."""
        sides, slope = fits.sides[:, 0], fits.slope[0]
        centres = sides @ self._whitened / (sides.sum(1, keepdims=True) + 1)
        normal = slope * (centres[0] - centres[1])
        return Discriminant(normal, float(normal @ self._mean + slope * fits.middle[0]))


def _whitened(rows: Floats, shares: Floats) -> Floats:
    """Centred rows times the inverse of their shrunk covariance, by the smaller of two equivalent systems."""
    count, width = rows.shape
    weighted = rows.T * shares
    products = rows @ weighted if count < width else weighted @ rows
    sphere = SHRINKAGE * products.trace() * (1 / width + 1 / count) + 1e-6
    inverse = np.linalg.inv(products + sphere * np.eye(len(products), dtype=np.float32))
    whitened: Floats = inverse @ rows if count < width else rows @ inverse
    return whitened


def _main_components(rows: Floats) -> Floats:
    """[N, 2]: roughly the rows' first two principal components, in a tenth of the time of an exact answer."""
    found = np.cos(np.arange(len(rows), dtype=np.float32)[:, None] * np.array([0.13, 0.37], np.float32))
    for _ in range(6):
        found = rows @ (rows.T @ found)
        found[:, 0] /= np.linalg.norm(found[:, 0]) + 1e-12
        found[:, 1] -= found[:, 0] * (found[:, 0] @ found[:, 1])
        found[:, 1] /= np.linalg.norm(found[:, 1]) + 1e-12
    return found
