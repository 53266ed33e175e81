from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from madle.evidence.calibration import Calibration, conformal_half_width
from madle.evidence.calibration import calibrate as calibrate_targets
from madle.evidence.familiarity import WINDOW, Familiarity, Sample, Strangeness, learn_familiarity
from madle.evidence.outcome import Outcome
from madle.evidence.scale import PHQ8
from madle.results.describe import describe_score
from madle.results.messages import target
from tests.speech import RATE, with_noise
from tests.streams import whole_pass


def calibrate(outcomes, whose):
    return calibrate_targets([PHQ8], [outcomes], whose)[0]


def outcomes(count, predict, copies=1):
    random = np.random.default_rng(0)
    people = [(str(n), "mf"[n % 2], 10 * (n % 2) + random.uniform(2, 12)) for n in range(count)]
    return [
        Outcome(name, gender, label, [predict(gender, label) + random.normal(0, 0.5)] * 2)
        for name, gender, label in people
    ] * copies


def test_the_quantile_is_the_finite_sample_one():
    def of_so_many(count):
        return conformal_half_width(range(1, count + 1), list(map(str, range(count))))

    assert [of_so_many(count) for count in (8, 9, 19, 100)] == [np.inf, 9, 18, 91]


def test_one_speakers_many_errors_count_as_one():
    errors, speakers = [*range(1, 19), *[50] * 30], [*map(str, range(18)), *["talkative"] * 30]
    assert conformal_half_width(errors, speakers) == 18
    assert conformal_half_width([1, 2, 3] * 8, sorted("abcdefgh" * 3)) == np.inf


def test_validation_needs_forty_speakers_and_more_than_gender():
    assert calibrate(outcomes(40, lambda gender, label: label), "c").validated
    assert not calibrate(outcomes(39, lambda gender, label: label, copies=3), "c").validated
    assert not calibrate(outcomes(200, lambda gender, label: 7 + 10 * (gender == "f")), "c").validated


def test_each_speaker_gives_one_residual_and_intervals_may_widen():
    cases = [Outcome(str(n), None, 10, [11, 13, 13] if n else [11, 13, 10, 10]) for n in range(12)]
    calibration = calibrate(cases * 5, "clinic")
    assert (calibration.speakers, calibration.half_widths) == ([12, 12], [1, 3])
    assert [calibration.interval(2, seconds) for seconds in (9, 10, 19, 20)] == [[0, 24], [1, 3], [1, 3], [0, 5]]
    assert "clinic" in calibration.evidence


def test_those_who_say_less_still_count_at_a_longer_duration():
    talkative = [Outcome(f"t{n}", None, 10, [12, 11, 11]) for n in range(12)]
    brief = [Outcome(f"b{n}", None, 10, [14, 15]) for n in range(8)]
    assert calibrate(talkative + brief, "c").half_widths == [4, 5]


@pytest.mark.parametrize("half_widths", [[3, 3, 2], [3, 3, 2, 24]])
def test_a_longer_interview_keeps_the_last_measured_interval(half_widths):
    calibration = Calibration(half_widths=half_widths)
    assert [calibration.interval(10.04, seconds) for seconds in (30, 61, 9000)] == [[8, 12.1]] * 3


def test_an_interval_holds_in_the_worst_channel_that_gets_a_severity():
    def through(channel, error, flags=()):
        return [own._replace(scores=[own.label + error] * 2, channel=channel, flags=flags) for own in clean]

    clean = outcomes(40, lambda gender, label: label)
    usable = calibrate(clean + through("microphone", 1.25) + through("telephone", 1.5, ["narrowband"]), "c")
    assert (usable.accepted_flags, usable.half_widths) == (["narrowband"], [pytest.approx(1.5)])
    calls = calibrate([own._replace(flags=["narrowband"]) for own in clean[:20]], "c")
    assert (usable.expected_flags, calls.expected_flags, calls.accepted_flags) == ([], ["narrowband"], [])
    useless = calibrate(clean + through("microphone", 1.25) + through("telephone", 9, ["narrowband"]), "c")
    assert (useless.validated, useless.accepted_flags, useless.half_widths) == (True, [], [pytest.approx(1.25)])


def test_strangeness_is_the_mean_product_of_two_different_remainders():
    outlines = np.random.default_rng(0).normal(1, 2, (WINDOW + 5, 4)).astype("f4")
    strangeness = Strangeness(Familiarity(np.zeros(4, "f4"), np.ones(4, "f4"), np.eye(1, 4, dtype="f4"), None))
    for outline in outlines:
        strangeness.add(outline)
    windows = [outlines[first : first + WINDOW, 1:] for first in range(6)]
    products = [one @ other / 4 for window in windows for one, other in combinations(window, 2)]
    assert strangeness.value == pytest.approx(np.mean(products), rel=1e-4)


def test_familiarity_allows_the_calibrations_own_variety_and_no_other():
    random = np.random.default_rng(0)
    variety = random.normal(size=(5, 200))

    def person(segments, accent=0):
        """Each has a voice of their own, and what they say varies far more."""
        voice = random.normal(size=5) @ variety + 0.3 * random.normal(size=200) + accent
        return (voice + 3 * random.normal(size=(segments, 200))).astype("f4")

    def is_familiar(outlines):
        strangeness = Strangeness(familiarity)
        for outline in outlines:
            strangeness.add(outline)
        return strangeness.is_familiar(len(outlines))

    known = [Sample(str(n), person(40)) for n in range(60)]
    familiarity, accent = learn_familiarity(known, 1), 0.6 * random.normal(size=200)
    for segments in (30, 300):
        assert np.mean([is_familiar(person(segments)) for _ in range(30)]) >= 0.85
        assert not any(is_familiar(person(segments, accent)) for _ in range(10))
    assert np.mean([is_familiar(np.tile(person(40), (8, 1))) for _ in range(20)]) >= 0.85
    assert learn_familiarity(known[:8], 1) is None


def test_severity_needs_validation_thirty_seconds_and_clean_audio(bundled, demo):
    trusted = replace(bundled, calibrations=[Calibration("", True, [50] * 3, [3] * 3)])
    estimates = [m for m in whole_pass(trusted, demo, history=True) if m["type"] == "estimate"]
    assert [m["speech_seconds"] for m in estimates if m["severity"]] == list(range(30, 75))
    assert (estimates[-1]["interval"], estimates[-1]["severity"]) == ([6.3, 12.4], ["mild", "moderate"])
    muted = whole_pass(trusted, np.pad(demo, (0, 4 * RATE)))[-1]
    assert (muted["quality"], muted["severity"]) == ([], ["mild", "moderate"])
    assert whole_pass(trusted, with_noise(demo[: 50 * RATE], 5))[-1]["severity"] is None
    for message in whole_pass(bundled, demo, history=True):
        if message["type"] != "status":
            assert (message["severity"], message["notice"]) == (None, "Demonstration: not this person's PHQ-8")


def test_bands_and_their_words():
    assert [PHQ8.band(score) for score in (4.4, 4.5, 14.5, 24)] == ["minimal", "mild", "moderately_severe", "severe"]
    estimate = {"scores": {"phq8": {"value": 7.43, "interval": [2.1, 12.9], "severity": ["minimal", "moderate"]}}}
    assert (
        describe_score(estimate, target(Calibration())) == "PHQ-8 7.4 (90% interval 2.1 to 12.9, minimal to moderate)"
    )
