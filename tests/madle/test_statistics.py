"""The statistics of an evaluation against scikit-learn and SciPy, and those of change against simulations."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from madle.evidence.calibration import calibrate
from madle.evidence.change import differences
from madle.evidence.outcome import Outcome
from madle.evidence.scale import GAD7, PHQ9
from madle.training.metrics import Case, accuracy, group, speaker_weights, wilson_interval


@pytest.fixture(scope="module")
def sample():
    random = np.random.default_rng(0)
    labels = random.integers(0, 28, 200).astype(float)
    return 4 + 0.6 * labels + random.normal(0, 3, 200), labels, list(map(str, range(200)))


def test_accuracy_agrees_with_the_libraries(sample):
    scores, labels, speakers = sample
    line, covariance = stats.linregress(scores, labels), np.cov(scores, labels, bias=True)[0, 1]
    assert {name: own["value"] for name, own in accuracy(scores, labels, speakers, 10).items()} == pytest.approx(
        {
            "mae": metrics.mean_absolute_error(labels, scores),
            "rmse": metrics.root_mean_squared_error(labels, scores),
            "concordance": 2 * covariance / (scores.var() + labels.var() + (scores.mean() - labels.mean()) ** 2),
            "calibration_slope": line.slope,
            "calibration_intercept": line.intercept,
            "sensitivity": metrics.recall_score(labels >= 10, scores >= 10),
            "specificity": metrics.recall_score(labels < 10, scores < 10),
        },
        abs=1e-3,
    )
    assert "sensitivity" not in accuracy(scores, labels, speakers, None)
    assert accuracy(scores, labels / 3, speakers, 10)["sensitivity"] is None
    assert accuracy(np.full(200, 7.3), labels, speakers, 10)["calibration_slope"] is None


def test_intervals_agree_with_scipys_and_count_people_not_recordings(sample):
    scores, labels, speakers = sample
    expected = stats.bootstrap([abs(scores - labels)], np.mean, method="percentile", random_state=0).confidence_interval
    once = accuracy(scores, labels, speakers, 10)["mae"]["interval"]
    assert once == pytest.approx(list(expected), abs=0.05)
    assert accuracy(np.tile(scores, 3), np.tile(labels, 3), speakers * 3, 10)["mae"]["interval"] == once
    weights = speaker_weights(list("aab"))
    assert (weights[:, 0] == weights[:, 1]).all()


@pytest.mark.parametrize(("hits", "draws"), [(0, 4), (9, 10), (20, 20)])
def test_wilsons_interval_is_scipys(hits, draws):
    expected = stats.binomtest(hits, draws).proportion_ci(method="wilson")
    assert wilson_interval(hits / draws, draws) == pytest.approx(list(expected), abs=1e-3)


def test_a_small_perfect_group_claims_no_certainty():
    found = group([Case(name, 12, 13, [10, 14]) for name in "aaabbb"])
    assert (found["coverage"], found["mae_interval"]) == (1, None)
    assert found["coverage_interval"][0] < 0.4
    assert accuracy(np.full(6, 12.0), np.full(6, 13.0), list("aaabbb"), 10)["sensitivity"]["interval"][0] < 0.4


def visits(people, seed, swing, heard):
    """Three each. The model misjudges each voice by an amount of its own, and hears a share of each swing."""
    random, outcomes = np.random.default_rng(seed), []
    for person in range(people):
        usual, offset = random.uniform(8, 19), random.normal(0, 4)
        for visit in random.permutation(3):
            moved = random.normal(0, swing)
            score = usual + offset + heard * moved + random.normal(0, 1)
            outcomes.append(Outcome(str(person), None, usual + moved, [score] * 2, visit=float(visit), seconds=15))
    return outcomes


def change_of(outcomes):
    return calibrate([PHQ9], [outcomes], "c")[0].change


def test_change_is_validated_only_if_it_beats_no_change():
    assert change_of(visits(15, 0, swing=4, heard=1)).validated
    assert "fewer than 15" in change_of(visits(14, 0, swing=4, heard=1)).evidence
    assert "not shown to beat no change" in change_of(visits(100, 0, swing=0, heard=1)).evidence
    assert sum(change_of(visits(15, seed, swing=4, heard=0)).validated for seed in range(60)) <= 2
    no_visits = change_of([own._replace(visit=None) for own in visits(50, 0, swing=4, heard=1)])
    assert (no_visits.validated, no_visits.interval(1, 60)) == (False, [-27, 27])


def test_the_interval_of_a_change_covers_new_people_and_cancels_their_own_offset():
    covered = []
    for seed in range(30):
        [calibration] = calibrate([PHQ9], [visits(30, seed, swing=4, heard=0.8)], "c")
        assert calibration.change.half_width(15) < calibration.half_width(15)
        for pair in differences(visits(20, 100 + seed, swing=4, heard=0.8)):
            low, high = calibration.change.interval(pair.scores[-1], pair.seconds)
            covered.append(low <= pair.label <= high)
    assert 0.89 <= np.mean(covered) <= 0.96


def test_a_pair_is_of_successive_visits_and_of_each_visits_longest_recording():
    def at(visit, score, seconds=20, **more):
        return Outcome("p", None, 2 * visit, [score, score], visit=visit, seconds=seconds, **more)

    pairs = differences([at(7, 9), at(1, 3), at(2, 99, seconds=11), at(2, 4), at(7, 12, channel="room")])
    found = [(pair.label, pair.scores[-1], pair.channel) for pair in pairs]
    assert found == [(2, 1, "as recorded"), (10, 5, "as recorded"), (10, 8, "room")]


def test_each_target_has_its_own_verdict_and_all_accept_the_same_audio():
    def outcomes(error):
        labels = np.random.default_rng(0).uniform(0, 21, 50)
        clean = [Outcome(str(n), None, label, [label + error * (-1) ** n] * 2) for n, label in enumerate(labels)]
        return clean + [own._replace(channel="telephone", flags=["narrowband"]) for own in clean]

    heard, unheard = calibrate([PHQ9, GAD7], [outcomes(1), outcomes(9)], "c")
    assert (heard.validated, unheard.validated) == (True, False)
    assert (heard.half_widths, unheard.half_widths) == ([pytest.approx(1)], [pytest.approx(9)])
    assert heard.accepted_flags == unheard.accepted_flags == ["narrowband"]
    assert (heard.interval(26.5, 60), unheard.interval(20, 60)) == ([25.5, 27], [11, 21])
