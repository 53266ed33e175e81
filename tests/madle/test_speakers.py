import numpy as np
import pytest

from madle.audio.grid import BLOCK
from madle.errors import MadleError
from madle.speakers.marks import Marks, as_lead
from tests.speech import RATE, adult, attribution, conversation, overlap, unseen_conversations
from tests.streams import whole_pass


@pytest.fixture(scope="module")
def talk():
    return conversation(adult(0), adult(40))


def test_a_sample_of_the_interviewer_keeps_the_interviewer_out(bundled):
    kept, leaked = attribution(bundled, unseen_conversations(20))
    assert kept >= 0.9
    assert leaked <= 0.05


def test_a_second_voice_withholds_the_number_and_names_the_cure(bundled, talk):
    messages = whole_pass(bundled, talk.audio, history=True)
    final = messages[-1]
    assert (final["phq8"], final["interval"], final["voice"]) == (None, None, None)
    assert "--interviewer" in final["reason"]
    assert not [m for m in messages if m["type"] == "estimate" and "multiple_voices" in m["quality"]]
    assert whole_pass(bundled, talk.audio, [(0, "participant")])[-1]["phq8"] is not None


def test_one_voice_for_a_long_time_is_not_taken_for_two(bundled, demo):
    messages = whole_pass(bundled, np.tile(demo, 8), history=True)
    assert not [message for message in messages if "multiple_voices" in message["quality"]]


def test_speech_marked_interviewer_never_counts(bundled, talk):
    final = whole_pass(bundled, talk.audio, [(start, who) for start, _, who in talk.turns])[-1]
    assert overlap(final["speech"], [turn for turn in talk.turns if turn[2] == "interviewer"]) == 0
    assert final["speech_seconds"] > 10


def test_a_sample_of_the_participant_serves_too(bundled, talk):
    marks = [(0, "participant"), (10, "auto")]
    final = whole_pass(bundled, np.concatenate([talk.sample, talk.audio]), marks)[-1]
    sampled, other = (
        [(a + 10, b + 10) for a, b, who in talk.turns if who == own] for own in ("interviewer", "participant")
    )
    assert overlap(final["speech"], sampled) > 10 * overlap(final["speech"], other)


def test_a_silent_sample_gives_a_reason_and_counts_nobody(bundled, demo):
    lead = as_lead(np.zeros(5 * RATE, np.float32))
    marks = [(0, "interviewer"), (len(lead) / RATE, "auto")]
    final = whole_pass(bundled, np.concatenate([lead, demo]), marks, lead_blocks=len(lead) // BLOCK)[-1]
    assert (final["phq8"], final["speech"]) == (None, [])
    assert "voice sample" in final["reason"]


def test_an_estimate_needs_no_audio_after_its_time(bundled, talk):
    marks, samples = [(0, "interviewer"), (10, "auto")], np.concatenate([talk.sample, talk.audio])
    estimate = next(m for m in whole_pass(bundled, samples, marks, True) if m["type"] == "estimate")
    cut = whole_pass(bundled, samples[: round(estimate["audio_seconds"] * RATE)], marks, True)
    same_time = next(m for m in cut if m["type"] == "estimate")
    assert same_time["audio_seconds"] == estimate["audio_seconds"]
    assert same_time["phq8"] == pytest.approx(estimate["phq8"], abs=0.011)


@pytest.mark.parametrize("marks", [[(0, "auto")], [(5, "participant"), (4, "interviewer")], [(0, "nobody")]])
def test_senseless_marks_are_refused(marks):
    with pytest.raises(MadleError):
        Marks(marks)
