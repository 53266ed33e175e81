import csv
import json

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file as load_weights
from transformers import audio_utils

from madle.audio.grid import BLOCK, FrontEndConfig
from madle.audio.pcm import PcmDecoder
from madle.commands import command
from madle.corpora import read_corpus
from madle.corpora.hearing import hear_corpus_recording
from madle.errors import MadleError
from madle.listening.listener import Listener
from madle.listening.pipeline import listen
from madle.scoring import find_turns, score_file
from madle.speakers.attribution import HOLD, LONGEST_WAIT, MOST_PRINTS, Attribution
from madle.speakers.marks import Marks, as_lead
from madle.speakers.second_voice import SecondVoice
from madle.speakers.split import Print
from madle.speakers.voice_model import POVEY, VoiceModel, kaldi_filter_banks
from madle.speakers.voiceprint import VoiceEncoder
from madle.speakers.whose import Whose
from madle.stream.engine import Engine
from tests.interviews import HELD_OUT, acted, heard, kept_and_leaked, tally
from tests.processes import run
from tests.speech import (
    RATE,
    adult,
    attribution,
    control,
    conversation,
    encoded,
    in_room,
    overlap,
    s16,
    unseen_conversations,
    with_noise,
    write_manifest,
    write_wav,
)
from tests.streams import END, assert_same, exchange, whole_pass


def madle(*arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def assert_told_apart(talk, speech, interviewer_speech):
    kept, leaked = kept_and_leaked([tally(talk, speech, interviewer_speech)])
    assert kept > 0.9
    assert leaked < 0.08


def streamed(engine, data, rate=RATE, decoder=None, **options):
    """In packets that end anywhere, with a step after each."""
    stream, messages = engine.open(rate, decoder or PcmDecoder("s16le", 1, 0), **options), []
    for start in range(0, len(data), 30_001):
        stream.push_bytes(data[start : start + 30_001])
        messages += engine.drain()
    stream.end()
    return [message for _, message in messages + engine.drain()]


@pytest.fixture(scope="module")
def engine(bundled):
    return Engine(bundled, max_streams=1)


@pytest.fixture(scope="module")
def talk_file(talk, tmp_path_factory):
    return write_wav(tmp_path_factory.mktemp("talk") / "my talk.wav", talk.audio)


@pytest.fixture(scope="module")
def talk():
    talk = conversation(adult(0), adult(40)[: 35 * RATE], seed=1)
    assert talk.turns[0][2] == "interviewer"
    return talk


def test_a_sample_of_the_interviewer_keeps_the_interviewer_out(bundled):
    kept, leaked = attribution(bundled, unseen_conversations(6))
    assert kept >= 0.9
    assert leaked <= 0.05


def test_a_second_voice_withholds_the_number_and_names_the_cure(bundled, talk):
    messages = whole_pass(bundled, talk.audio, history=True)
    final = messages[-1]
    assert (final["phq8"], final["interval"], final["voice"]) == (None, None, None)
    assert all(cure in final["reason"] for cure in ("--first", "--interviewer", "--channel"))
    assert not [m for m in messages if m["type"] == "estimate" and "multiple_voices" in m["quality"]]


def test_a_second_voice_in_the_participants_marked_speech_keeps_the_number_but_is_flagged(bundled):
    announced = np.concatenate([adult(0)[: 35 * RATE], adult(1)[: 20 * RATE], adult(0)[35 * RATE :]])
    final = whole_pass(bundled, announced, [(0, "participant")])[-1]
    assert final["phq8"] is not None
    assert (final["quality"], final["withheld"], final["severity"]) == (["multiple_voices"], None, None)


def test_one_voice_for_a_long_time_is_not_taken_for_two(bundled, demo):
    messages = whole_pass(bundled, np.tile(demo, 4), history=True)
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


def test_held_out_actors_in_one_room_are_told_apart():
    talks = [acted(HELD_OUT, number)[0] for number in range(8)]
    endings = [heard(talk.audio, talk.sample).ending for talk in talks]
    kept, leaked = kept_and_leaked([tally(talk, *ending[:2]) for talk, ending in zip(talks, endings, strict=True)])
    assert kept > 0.9
    assert leaked < 0.08


def test_who_speaks_first_serves_in_place_of_a_sample(talk):
    asked, answered = (heard(talk.audio, first=who) for who in ("interviewer", "participant"))
    assert (asked.quality, answered.quality) == ([], [])
    assert_told_apart(talk, asked.ending.speech, asked.ending.interviewer_speech)
    assert answered.ending.speech == asked.ending.interviewer_speech


def test_a_long_introduction_does_not_count():
    opening = 50 * RATE
    audio = in_room(np.concatenate([adult(0)[:opening], adult(1)[: 20 * RATE]]))
    last = heard(audio, first="interviewer")
    assert last.withheld is None
    assert overlap(last.ending.speech, [(0, 50)]) < 1
    assert last.speech_seconds > 12


def test_a_strangers_sample_gives_no_number(bundled, talk, talk_file, tmp_path):
    stranger = write_wav(tmp_path / "stranger.wav", in_room(adult(2)[: 10 * RATE], 1))
    [final] = score_file(talk_file, bundled, interviewer=stranger)
    assert (final["phq8"], final["voice"], final["quality"]) == (None, None, ["unclear_speakers"])
    assert "--first" in final["reason"]


def test_one_voice_is_not_made_into_two_people():
    sample, rest = np.split(in_room(adult(0)[: 40 * RATE]), [10 * RATE])
    assert heard(rest, first="interviewer").withheld == "unclear_speakers"
    assert heard(rest, first="participant").withheld == "unclear_speakers"
    assert heard(rest, sample).withheld == "unclear_speakers"


def test_a_participant_who_speaks_alone_after_the_sample_counts():
    sample, rest = np.split(in_room(np.concatenate([adult(0)[: 10 * RATE], adult(1)[: 30 * RATE]])), [10 * RATE])
    last = heard(rest, sample)
    assert last.withheld is None
    assert sum(end - start for start, end in last.ending.interviewer_speech) < 1


def test_a_sampled_participant_who_speaks_on_alone_is_not_held_back_for_long():
    marks = Marks([(0, "participant"), (10, "auto")])
    *_, live, last = (update for update in listen([adult(1)], Listener(FrontEndConfig(), marks)) if not update.segment)
    assert last.withheld is None
    assert live.speech_seconds > last.speech_seconds - 14


def test_held_speech_comes_out_a_segment_a_block_and_as_from_a_file(bundled, engine, talk, talk_file):
    updates = listen([talk.audio], Listener(FrontEndConfig(), Marks(first="participant")))
    times = [update.audio_seconds for update in updates if update.segment]
    assert np.diff(times[:3]) == pytest.approx([0.32, 0.32])
    assert len(set(times)) >= len(times) - 1  # the end may release one more
    expected = score_file(talk_file, bundled, first="interviewer", history=True)
    assert_same(streamed(engine, s16(talk.audio), first="interviewer"), expected)


def test_hours_of_speech_take_bounded_memory_and_keep_the_rarer_voice():
    random = np.random.default_rng(0)
    voices = random.standard_normal((2, 32))
    attribution, watch, right, most = Attribution("interviewer"), SecondVoice(), 0, 0
    speakers = [0] * 20 + ([1] * 20 + [0] * 20) * 3 + [1] * 3000 + [0] * 20 + [1] * 20
    for speaker in speakers:
        block = Print.of((voices[speaker] + random.standard_normal(32)).astype(np.float32), 1.0, False)
        attribution.add(block)
        watch.add(block, 8)
        while attribution._waiting and not attribution.holding:
            right += attribution.decide() == speakers[attribution._count - len(attribution._waiting) - 1]
        most = max(most, len(attribution._heard), len(watch._selected), len(watch._latest))
    assert right >= len(speakers) - 8
    assert most <= MOST_PRINTS + HOLD + LONGEST_WAIT
    assert not attribution.unclear


def watched(speakers, distance, marks=()):
    """The flags after blocks of speakers 0 and 1, whose mean prints are `distance` apart, and the share printed."""
    random, whose, printed = np.random.default_rng(0), Whose(Marks(marks), None, 0), 0
    voices = np.zeros((2, 64))
    voices[0, 0], voices[1, :2] = 1, (1 - distance, np.sqrt(1 - (1 - distance) ** 2))
    for speaker in speakers:
        [wanted] = whose.wants_prints(1)
        voiceprint = (voices[speaker] + random.normal(0, 0.16, 64)).astype(np.float32)
        whose.add(None, [True] * 8, voiceprint if wanted else None)
        list(whose.decided())
        printed += wanted
    whose.end()
    return whose.flags(), printed / len(speakers)


MINUTE = 188  # blocks
EXCHANGE = [0] * 10 + [1] * 17
ONE, IN_DOUBT, TWO = ([], None), (["multiple_voices"], None), (["multiple_voices"], "multiple_voices")


@pytest.mark.parametrize("minutes", [1, 3, 10, 40])
def test_length_changes_nothing_in_the_check_for_a_second_voice(minutes):
    def flags(pattern):
        return watched(np.resize(pattern, minutes * MINUTE), distance=0.22)[0]

    assert flags(EXCHANGE) == TWO
    assert flags([0] * 110 + [1] * 70) == ONE  # as unlike, but as a voice that shifts now and then


@pytest.mark.parametrize(("distance", "expected"), [(0.2, ONE), (0.45, IN_DOUBT), (0.9, TWO)])
def test_a_lone_change_of_voice_withholds_the_number_only_if_a_moved_microphone_cannot_explain_it(distance, expected):
    assert watched([0] * 120 + [1] * 80, distance)[0] == expected


def test_a_conversation_that_begins_late_is_found_and_an_early_word_with_someone_is_outgrown():
    assert watched([0] * 2 * MINUTE + EXCHANGE * 70, distance=0.35)[0] == TWO
    assert watched(EXCHANGE * 4 + [1] * 10 * MINUTE, distance=0.35)[0] == ONE


@pytest.mark.parametrize("before", [50, 200, 333])
def test_marked_speech_takes_few_prints_and_still_shows_an_announcement(before):
    speakers = [0] * before + [1] * 45 + [0] * (400 - before)
    flags, printed = watched(speakers, distance=0.9, marks=[(0, "participant")])
    assert flags == IN_DOUBT
    assert printed < 0.32


@pytest.fixture(scope="module")
def call():
    """Stereo, with the participant on channel 1."""
    turns = [(start, start + 6, "participant" if start % 12 else "interviewer") for start in range(0, 48, 6)]
    sides = np.zeros((48 * RATE, 2), np.float32)
    for start, end, who in turns:
        side, place = int(who == "participant"), slice(start * RATE, end * RATE)
        sides[place, side] = adult(3 * side)[place]  # one reader, so that the voices alone would not tell
    return with_noise(sides.ravel(), 50).reshape(-1, 2), turns


def test_the_other_channel_of_a_call_is_the_interviewers_speech_and_no_pause(bundled, engine, call, tmp_path):
    sides, turns = call
    (path := tmp_path / "call.wav").write_bytes(encoded(sides, "wav", "pcm_s16le"))
    messages = score_file(path, bundled, channel=1, history=True)
    marked = whole_pass(bundled, sides.sum(1), [(start, who) for start, _, who in turns])[-1]
    final = messages[-1]
    assert final["voice"]["mean_pause_seconds"] == pytest.approx(marked["voice"]["mean_pause_seconds"], abs=0.1)
    assert overlap(final["interviewer_speech"], turns[::2]) > 0.8 * overlap(marked["interviewer_speech"], turns[::2])
    assert overlap(final["interviewer_speech"], turns[1::2]) < 0.5
    assert_same(streamed(engine, s16(sides), decoder=PcmDecoder("s16le", 2, 1)), messages)


def test_the_monitor_and_the_server_hear_a_call_as_score_does(bundled, server, call, tmp_path):
    (path := tmp_path / "call.flac").write_bytes(encoded(call[0][: 24 * RATE], "flac", "flac", rate=48000))
    expected = score_file(path, bundled, channel=1)
    assert expected[0]["interviewer_speech"]
    served, _ = exchange(server.url, {"type": "start", "encoding": "container", "channel": 1}, path.read_bytes(), END)
    assert_same(served[-1:], expected)
    watched = run("madle-stream", "--file", path, "--channel", 1, "--fast", "--json", "--url", server.url).stdout
    final = json.loads(watched.splitlines()[-1])
    assert final["voice"] == pytest.approx(expected[0]["voice"], abs=0.05)
    assert overlap(final["interviewer_speech"], expected[0]["interviewer_speech"]) > 8


@pytest.mark.parametrize("solo", [False, True])
def test_a_call_is_never_mixed_into_one_score(bundled, call, tmp_path, solo):
    (path := tmp_path / "call.flac").write_bytes(encoded(call[0], "flac", "flac", rate=44100))
    [final] = score_file(path, bundled, solo=solo)
    assert (final["phq8"], final["withheld"]) == (None, "multiple_voices")


def test_one_person_on_two_channels_is_as_on_one(bundled, tmp_path):
    alone = adult(0)[: 20 * RATE]
    [mono] = score_file(write_wav(tmp_path / "mono.wav", alone), bundled)
    stereo = write_wav(tmp_path / "stereo.wav", np.column_stack([alone, 2 * alone]))
    for channel in (0, "mix"):
        [final] = score_file(stereo, bundled, channel=channel)
        assert (final["quality"], final["interviewer_speech"]) == ([], [])
        assert final["speech_seconds"] == pytest.approx(mono["speech_seconds"], abs=0.2)


def test_turns_are_written_as_pyannote_and_madle_read_them(bundled, talk, talk_file, tmp_path):
    from pyannote.database.util import load_rttm

    madle("turns", talk_file, "--first", "interviewer", "--out", tmp_path / "named.rttm")
    found = load_rttm(tmp_path / "named.rttm")["my_talk"]
    assert_told_apart(talk, *(list(found.label_timeline(who)) for who in ("participant", "interviewer")))
    [final] = score_file(talk_file, bundled, turns=tmp_path / "named.rttm")
    assert_told_apart(talk, final["speech"], final["interviewer_speech"])
    assert {who for *_, who in find_turns(talk_file)[0]} == {"speaker1", "speaker2"}


@pytest.mark.parametrize("column", ["first", "interviewer", "turns"])
def test_a_manifest_separates_voices_as_score_does(talk, talk_file, tmp_path, column):
    """E-DAIC's transcript names nobody. This one leaves out the last turn."""
    write_wav(tmp_path / "sample.wav", talk.sample)
    rows = "".join(f"{start},{end},words,0.9\n" for start, end, _ in talk.turns[:-1])
    (tmp_path / "300_Transcript.csv").write_text(f"Start_Time,End_Time,Text,Confidence\n{rows}")
    value = {"first": "interviewer", "interviewer": "sample.wav", "turns": "300_Transcript.csv"}[column]
    with (tmp_path / "manifest.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("path", "score", "speaker", column), (talk_file, 3, "a", value)])
    [recording] = read_corpus(tmp_path / "manifest.csv").recordings
    *_, last = hear_corpus_recording(recording, FrontEndConfig(), [])
    assert last.withheld is None
    assert_told_apart(talk._replace(turns=talk.turns[:-1]), last.ending.speech, last.ending.interviewer_speech)
    assert column != "turns" or overlap(last.ending.speech, talk.turns[-1:]) == 0


def test_solo_in_a_manifest_brings_in_a_recording_that_seems_to_hold_two_voices(talk_file, tmp_path):
    (tmp_path / "manifest.csv").write_text(f"path,score,speaker,solo\n{talk_file},3,a,Yes\n{talk_file},3,b,no\n")
    recordings = read_corpus(tmp_path / "manifest.csv").recordings
    lasts = [list(hear_corpus_recording(recording, FrontEndConfig(), []))[-1] for recording in recordings]
    assert [last.withheld for last in lasts] == [None, "multiple_voices"]


def test_the_filter_banks_are_kaldis(demo):
    samples = demo[RATE : 2 * RATE]
    triangles = audio_utils.mel_filter_bank(257, 80, 20, 8000, RATE, mel_scale="kaldi", triangularize_in_mel_space=True)
    expected = audio_utils.spectrogram(
        samples * 32768,
        audio_utils.window_function(400, "povey", periodic=False),
        400,
        160,
        fft_length=512,
        power=2,
        center=False,
        preemphasis=0.97,
        mel_filters=triangles,
        mel_floor=1.2e-7,
        log_mel="log",
        remove_dc_offset=True,
    )
    np.testing.assert_allclose(kaldi_filter_banks(samples, POVEY), expected.T, atol=0.01)


class Covariances(torch.nn.Module):
    """A speaker model with WeSpeaker's inputs and outputs: how neighbouring bands vary together."""

    def forward(self, feats):
        ripple = feats[:, :, 1:] - feats[:, :, :-1]
        return torch.cat([(ripple[:, :, :24] * ripple[:, :, lag : lag + 24]).mean(1) for lag in range(2, 9)], 1)


@pytest.mark.filterwarnings("ignore")
def test_a_voice_model_takes_the_encoders_place_in_files_and_streams(bundled, talk, talk_file, tmp_path):
    path, axes = tmp_path / "model.onnx", {"feats": {0: "B", 1: "T"}}
    torch.onnx.export(Covariances(), torch.ones(1, 9, 80), path, dynamo=False, input_names=["feats"], dynamic_axes=axes)
    messages = score_file(talk_file, bundled, first="interviewer", voice_model=path, history=True)
    kept, leaked = kept_and_leaked([tally(talk, messages[-1]["speech"], messages[-1]["interviewer_speech"])])
    assert kept > 0.8
    assert leaked < 0.2
    assert messages[-1]["speech"] != score_file(talk_file, bundled, first="interviewer")[0]["speech"]
    own_engine = Engine(bundled, max_streams=1, voice_model=path)
    assert_same(streamed(own_engine, s16(talk.audio), first="interviewer"), messages)


def test_what_is_no_voice_model_is_refused_by_name(talk_file, tmp_path):
    with pytest.raises(MadleError, match=r"there is no file .*missing\.onnx"):
        VoiceModel(tmp_path / "missing.onnx")
    with pytest.raises(MadleError, match="is not a model that takes"):
        VoiceModel(talk_file)


def test_the_speaker_encoder_trains_by_its_command(tmp_path):
    manifest = write_manifest(tmp_path, control("train")[:2])
    madle("train-voices", manifest, "--steps", 2, "--out", tmp_path / "voices.safetensors")
    assert load_weights(tmp_path / "voices.safetensors")["steps.1.num_batches_tracked"] == 2
    prints = VoiceEncoder.load(tmp_path / "voices.safetensors")(torch.rand(2, 32, 80), torch.ones(2, 8))
    assert prints.isfinite().all()
