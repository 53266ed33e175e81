import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import find_peaks, lfilter

from madle.listening.measures import PitchHistogram
from madle.listening.recording import Speakers
from madle.measures.frames import FrameMeter
from madle.measures.names import DECIMALS
from madle.measures.recording import measure_file
from madle.measures.sound import peaks, sound_measures
from madle.measures.timing import find_pauses, in_order, pause_measures, turn_measures
from madle.scoring import hear_file, score_file
from tests.praat import praat_measures
from tests.speech import RATE, adult, conversation, planted, sentences, with_noise, write_wav

TURN_MEASURES = {"responses", "response_latency_seconds", "mean_turn_seconds", "talk_share"}
SYLLABLES = [16, 15, 14, 13, 17, 12, 10, 15, 12, 17]  # of the first sentences of tests/voices/text.txt
WAITS = [0.6, 1.4, 1.0, 2.2, 0.8]


def frames_of(*chunks):
    meter = FrameMeter()
    list(meter.passing(chunk.astype(np.float32) for chunk in chunks))
    return meter.frames()


def of_sound(samples):
    return sound_measures(frames_of(samples), [[0, len(samples) / RATE]], 0)


def vowel(hertz):
    """A pitch for each sample."""
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    return sum(np.sin(number * phase) / number for number in range(1, 16)) * 0.1


def trimmed(sentence):
    loud = np.flatnonzero(np.abs(sentence) > 0.03 * np.abs(sentence).max())
    return sentence[loud[0] : loud[-1]] * (0.05 / sentence.std())


@pytest.fixture(scope="module")
def interview(tmp_path_factory):
    """Five questions, each answered in two sentences after a known wait. Gives its folder and the answers' lengths."""
    folder, asking, answering = tmp_path_factory.mktemp("interview"), sentences("john"), sentences("cori")
    parts, answers = [], []
    for number, wait in enumerate(WAITS):
        first, second = map(trimmed, answering[2 * number : 2 * number + 2])
        answer = np.concatenate([first, np.zeros(RATE * 3 // 2), second])
        parts += [("Interviewer", trimmed(asking[10 + number])), ("", np.zeros(round(wait * RATE)))]
        parts += [("Participant", answer), ("", np.zeros(RATE // 2))]
        answers.append(len(answer) / RATE)
    channels = [np.concatenate([part * (who == own) for who, part in parts]) for own in ("Interviewer", "Participant")]
    write_wav(folder / "call.wav", np.stack(channels, 1))
    write_wav(folder / "room.wav", with_noise(sum(channels), 45))
    write_wav(folder / "alone.wav", with_noise(channels[1], 45))
    ends = np.cumsum([len(part) / RATE for _, part in parts])
    rows = [f"{end - len(part) / RATE + 0.15},{end},{who}" for (who, part), end in zip(parts, ends, strict=True) if who]
    (folder / "late.csv").write_text("\n".join(["start,end,speaker", *rows]))
    return folder, answers


@pytest.mark.parametrize("way", ["channel", "voice", "a transcript that runs late"])
def test_an_interviews_known_timings_are_found(way, interview):
    folder, answers = interview
    who = {"channel": {"channel": 1}, "voice": {"first": "interviewer"}}.get(way, {"turns": folder / "late.csv"})
    measures = measure_file(folder / ("call.wav" if way == "channel" else "room.wav"), **who)["measures"]
    assert list(measures) == list(DECIMALS)
    assert None not in measures.values()
    assert measures["responses"] == len(WAITS)
    assert measures["response_latency_seconds"] == pytest.approx(np.median(WAITS), abs=0.2)
    assert measures["mean_turn_seconds"] == pytest.approx(np.mean(answers), abs=0.3)
    assert measures["long_pauses_per_minute"] == pytest.approx(60 / np.mean(answers), rel=0.05)
    assert measures["speech_rate"] == pytest.approx(sum(SYLLABLES) / sum(answers), rel=0.15)

    alone = measure_file(folder / "alone.wav", solo=True)["measures"]
    for name in ("median_pitch_hz", "pitch_range_semitones", "articulation_rate", "alpha_ratio_db"):
        assert measures[name] == pytest.approx(alone[name], rel=0.06), "the interviewer's voice got in"
    assert {name for name, value in alone.items() if value is None} == TURN_MEASURES


def test_the_live_measures_are_those_of_score(interview, bundled):
    path = interview[0] / "room.wav"
    final, measures = score_file(path, bundled, first="interviewer")[-1], measure_file(path, first="interviewer")
    assert final["voice"].items() <= measures["measures"].items()
    pauses = find_pauses(in_order(final["speech"], final["interviewer_speech"]))
    assert np.mean(pauses) == pytest.approx(final["voice"]["mean_pause_seconds"], abs=0.006)


def test_two_voices_give_no_numbers(tmp_path, bundled):
    features = measure_file(write_wav(tmp_path / "a.wav", conversation(adult(0), adult(1)).audio), bundled)
    assert (features["withheld"], features["embedding"]) == ("multiple_voices", None)
    assert set(features["measures"].values()) == {None}
    assert "--first" in features["reason"]


@pytest.mark.parametrize("seconds", [0, 5])
def test_silence_gives_a_reason_and_no_zeros(seconds, tmp_path, bundled):
    features = measure_file(write_wav(tmp_path / "a.wav", np.zeros(seconds * RATE + 1)), bundled)
    assert {name: value for name, value in features["measures"].items() if value is not None} == {"speaking_seconds": 0}
    assert features["reason"]
    assert features["embedding"] is None


def test_flags_are_carried_and_every_value_is_finite(tmp_path):
    features = measure_file(write_wav(tmp_path / "a.wav", planted("narrowband", adult(0)[: 15 * RATE])))
    assert features["quality"] == ["narrowband"]
    json.dumps(features, allow_nan=False)


def test_an_embedding_is_the_mean_summary_and_changes_no_measure(tmp_path, bundled):
    path = write_wav(tmp_path / "a.wav", adult(1)[: 50 * RATE])
    updates = hear_file(path, "mix", None, Speakers(), bundled.front_end, [])
    mel = torch.tensor(np.array([update.segment.log_mel() for update in updates if update.segment]))
    features = measure_file(path, bundled)
    assert features["embedding"] == pytest.approx(bundled.network.encoder.summary(mel).mean(0).tolist(), abs=1e-4)
    assert features["measures"] == measure_file(path)["measures"]


def test_turns_pass_over_a_backchannel_and_keep_a_short_answer():
    asking = [[0, 3], [7.5, 7.9], [12, 14], [16, 18]]
    answering = [[4, 7], [8.5, 11], [14.5, 14.8], [21, 22]]
    assert turn_measures(in_order(answering, asking)) == pytest.approx(
        {"responses": 3, "response_latency_seconds": 1, "mean_turn_seconds": 8.3 / 3, "talk_share": 6.8 / 14.2}
    )
    assert turn_measures(in_order(answering, [[7.5, 7.9]])) == {}


def test_pauses_lie_within_the_participants_own_speech():
    talk = in_order([[0, 2], [2.2, 4], [4.24, 6], [7, 9], [11, 12], [23, 24]], [[9.5, 10]])
    assert find_pauses(talk) == [0.24, 1.0]
    assert pause_measures([0.24, 1.0], 28.76) == pytest.approx(
        {"pauses_per_minute": 4, "long_pauses_per_minute": 2, "pause_variability_seconds": 0.76 / 2**0.5}
    )


@pytest.mark.parametrize("noise_db", [5, 15, 25])
def test_the_harmonics_to_noise_ratio_of_a_vowel_in_noise(noise_db):
    measures = of_sound(with_noise(vowel(np.full(2 * RATE, 147)), noise_db))
    assert measures["harmonics_to_noise_db"] == pytest.approx(noise_db, abs=1)


def test_a_glide_and_a_swell_have_their_known_spreads():
    rise = np.linspace(0, 1, 4 * RATE)
    measures = of_sound(vowel(100 * 2**rise) * 10 ** (rise - 1))
    assert measures["pitch_range_semitones"] == pytest.approx(0.8 * 12, abs=0.2)
    assert measures["loudness_variation_db"] == pytest.approx(0.5 * 20 / 1.349, abs=0.2)


def test_octave_errors_do_not_widen_the_live_spread():
    pitches, histogram = 200 * 2 ** (np.linspace(-2, 2, 700) / 12), PitchHistogram()
    histogram.add([*pitches, *np.full(300, 100)])
    assert histogram.summary()[1] == pytest.approx(2 / 1.349, abs=0.1)


def test_a_knock_on_the_microphone_changes_little():
    samples = adult(2)[: 12 * RATE] / 20
    knocked = samples.copy()
    knocked[RATE : RATE + 1600] += np.sin(np.arange(1600) * 0.02) * np.linspace(0.9, 0, 1600)
    assert of_sound(knocked) == pytest.approx(of_sound(samples), rel=0.15)


def test_a_whisper_has_no_rates_and_no_pitch():
    breath = np.random.default_rng(0).normal(0, 0.05, 8 * RATE) * np.sin(np.arange(8 * RATE) * 4 * np.pi / RATE)
    whisper = np.concatenate([breath, vowel(np.full(RATE * 3 // 2, 120))])
    assert set(of_sound(whisper)) == {"voiced_share", "cepstral_peak_prominence_db"}


def test_gain_and_chunking_change_nothing():
    samples = adult(2)[: 8 * RATE]
    assert of_sound(samples / 50) == pytest.approx(of_sound(samples), rel=0.01)
    whole, pieces = frames_of(samples), frames_of(*np.split(samples, [1, 700, 701, 50_001]))
    np.testing.assert_allclose(pieces["power"], whole["power"], rtol=1e-4)


@settings(max_examples=50)
@given(st.integers(0, 10_000))
def test_peaks_are_scipys(seed):
    levels = lfilter([1], [1, -0.8], np.random.default_rng(seed).normal(0, 2, 200)).astype(np.float32)
    assert peaks(levels, 4.0) == find_peaks(levels, prominence=4.0)[0].tolist()


def test_the_sound_measures_follow_praats():
    voices = [with_noise(adult(number)[: 4 * RATE], 12 + 5 * number) for number in range(6)]
    ours = [of_sound(samples) for samples in voices]
    theirs = [praat_measures(samples, [[0, len(samples) / RATE]]) for samples in voices]
    for name in ours[0].keys() & theirs[0].keys():
        assert np.corrcoef([own[name] for own in ours], [own[name] for own in theirs])[0, 1] > 0.9, name
