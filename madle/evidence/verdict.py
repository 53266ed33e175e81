"""Does a model beat a guess that hears nothing, beyond doubt? Each speaker counts once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from madle.evidence.outcome import Outcome, shares_of
from madle.evidence.scale import Scale

RESAMPLES = 2000


class Rival(NamedTuple):
    name: str
    short_name: str
    least_speakers: int


CONSTANT = Rival("the best constant", "a constant", 40)
# Each person is their own control, so a model cannot win by knowing voices apart, and fewer people suffice.
NO_CHANGE = Rival("no change", "no change", 15)


class Verdict(NamedTuple):
    rival: Rival
    speakers: int = 0
    model_error: float = math.nan
    rival_error: float = math.nan
    least_gain: float = math.nan  # the 95% interval of the difference
    most_gain: float = math.nan

    @property
    def validated(self) -> bool:
        return self.speakers >= self.rival.least_speakers and self.least_gain > 0

    def sentence(self, whose: str, scale: Scale) -> str:
        gain = self.rival_error - self.model_error
        figures = (self.model_error, self.rival_error, gain, self.least_gain, self.most_gain)
        model, rival, gained, least, most = (f"{figure:.{scale.decimals + 1}f}" for figure in figures)
        measured = (
            f"on {self.speakers} unseen speakers of {whose}, MAE {model} against {rival} for {self.rival.name} "
            f"(gain {gained}, 95% interval {least} to {most})"
        )
        if self.validated:
            return f"Validated: {measured}."
        if self.speakers < self.rival.least_speakers:
            return f"Not validated (fewer than {self.rival.least_speakers} speakers): {measured}."
        return f"Not validated (not shown to beat {self.rival.short_name}): {measured}."


def judge_scores(outcomes: Sequence[Outcome]) -> Verdict:
    """Against the best constant for these very speakers, by gender where it is known."""
    weights = shares_of([outcome.speaker for outcome in outcomes])
    labels = np.array([outcome.label for outcome in outcomes])
    genders = np.array([outcome.gender or "" for outcome in outcomes])
    constants = np.zeros(len(outcomes))
    for gender in set(genders):
        own = genders == gender
        constants[own] = np.quantile(labels[own], 0.5, weights=weights[own], method="inverted_cdf")
    return _judge(outcomes, CONSTANT, constants)


def judge_change(pairs: Sequence[Outcome]) -> Verdict:
    return _judge(pairs, NO_CHANGE, 0.0)


def _judge(outcomes: Sequence[Outcome], rival: Rival, guesses: ArrayLike) -> Verdict:
    if not outcomes:
        return Verdict(rival)
    speakers = [outcome.speaker for outcome in outcomes]
    which, weights = np.unique(speakers, return_inverse=True)[1], shares_of(speakers)
    labels, scores = np.array([(outcome.label, outcome.scores[-1]) for outcome in outcomes]).T
    model, other = (np.bincount(which, weights * abs(labels - guess)) for guess in (scores, guesses))
    gains = np.random.default_rng(0).choice(other - model, (RESAMPLES, len(model))).mean(1)
    return Verdict(rival, len(model), model.mean(), other.mean(), *np.quantile(gains, [0.025, 0.975]).tolist())
