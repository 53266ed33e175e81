import itertools
from importlib.metadata import distribution

import numpy as np
import pytest
import soxr
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from madle.audio.blocks import BlockCutter, Resampler
from madle.audio.grid import BLOCK, FrontEndConfig
from madle.audio.pcm import PcmDecoder
from madle.errors import MadleError
from madle.listening.detector import TARGET_RMS, Detector
from madle.listening.listener import Listener
from madle.listening.pipeline import listen
from madle.listening.spectra import FILTER_BANK, frame_power
from madle.speakers.marks import Marks
from tests import real
from tests.speech import FAULTS, RATE, control, encoded, in_room, planted, s16, voice


def heard(samples, marks=()):
    """The segments, and the last update."""
    updates = list(listen([samples], Listener(FrontEndConfig(), Marks(marks))))
    return np.array([update.segment.log_mel() for update in updates if update.segment]), updates[-1]


def live_flags(samples):
    """Just before the end."""
    return list(listen([samples], Listener(FrontEndConfig(), Marks())))[-2].quality


def test_mel_power_equals_librosa(demo):
    import librosa

    expected = librosa.feature.melspectrogram(
        y=demo[:48000], sr=RATE, n_fft=400, hop_length=160, n_mels=80, fmin=50, fmax=7600, center=False
    )
    found = frame_power(torch.from_numpy(demo[:48000])) @ FILTER_BANK.T
    np.testing.assert_allclose(found.T, expected, rtol=1e-3, atol=1e-9)


def test_the_detector_equals_stock_silero(demo):
    import onnxruntime

    stock = onnxruntime.InferenceSession(str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")))
    padded, state, expected = np.pad(demo[: 30 * BLOCK], (64, 0)), np.zeros((2, 1, 128), np.float32), []
    for start in range(0, 30 * BLOCK, 512):
        probability, state = stock.run(
            None, {"input": padded[None, start : start + 576], "state": state, "sr": np.array(RATE)}
        )
        expected.append(probability.item())
    cutter = BlockCutter()
    cutter.add(demo)
    detector, blocks = Detector().requires_grad_(False), torch.from_numpy(np.array([cutter.take(30)]))
    found, _ = detector.steps(detector.spectra(blocks), torch.full((1, 30), TARGET_RMS), torch.zeros(1, 2, 128))
    assert min(expected) < 0.1 < 0.9 < max(expected)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-4)


@pytest.mark.parametrize("change", [lambda x: x / 4, lambda x: x / 100, lambda x: x + np.float32(0.1)])
def test_gain_and_a_constant_offset_change_nothing(demo, change):
    found, expected = heard(change(demo[: 20 * RATE]))[0], heard(demo[: 20 * RATE])[0]
    assert found.shape == expected.shape
    assert abs(found - expected).mean() < 0.01


@settings(max_examples=25)
@given(st.sampled_from([8000, 11025, 44100, 48000, 192000]), st.lists(st.integers(0, 20000), max_size=12))
def test_resampling_in_pieces_equals_one_shot(rate, cuts):
    samples, resample = np.random.default_rng(0).standard_normal(20000).astype(np.float32), Resampler(rate)
    pieces = [resample(piece) for piece in np.split(samples, sorted(cuts))]
    np.testing.assert_array_equal(np.concatenate([*pieces, resample.flush()]), soxr.resample(samples, rate, RATE))


@given(
    st.sampled_from(["s16le", "f32le", "mulaw", "alaw"]),
    st.integers(1, 8),
    st.sampled_from(["mix", 0]),
    st.lists(st.integers(0, 800), max_size=10),
)
def test_bytes_may_be_cut_anywhere(encoding, channels, channel, cuts):
    data = np.linspace(-1, 1, 200, dtype="<f4").tobytes()
    decode, edges = PcmDecoder(encoding, channels, channel), [0, *sorted(cuts), 800]
    pieces = [decode(data[start:end]) for start, end in itertools.pairwise(edges)]
    np.testing.assert_array_equal(np.concatenate(pieces), PcmDecoder(encoding, channels, channel)(data))


@pytest.mark.parametrize("law", ["mulaw", "alaw"])
def test_g711_equals_ffmpeg(law):
    import av

    codec = av.CodecContext.create(f"pcm_{law}", "r")
    codec.sample_rate, codec.layout = 8000, "mono"
    expected = codec.decode(av.Packet(bytes(range(256))))[0].to_ndarray()[0] / 32768
    np.testing.assert_array_equal(PcmDecoder(law, 1, 0)(bytes(range(256))), expected)


def test_a_file_sent_as_raw_is_refused_even_byte_by_byte(demo):
    decode = PcmDecoder("s16le", 1, 0)
    with pytest.raises(MadleError, match="container"):
        for byte in encoded(demo[:100], "wav", "pcm_s16le"):
            decode(bytes([byte]))


def test_integers_declared_as_floats_and_nan_are_refused(demo):
    for data in (s16(demo[:RATE]), np.array([0, np.nan], "<f4").tobytes()):
        with pytest.raises(MadleError, match="encoding"):
            PcmDecoder("f32le", 1, 0)(data)


@pytest.mark.parametrize("flag", FAULTS)
def test_a_planted_fault_raises_its_flag(flag):
    flagged = [flag in live_flags(planted(flag, voice(row["speaker"]))) for row in control("train")[::9]]
    assert np.mean(flagged) >= 0.9


def test_clipping_is_found_after_a_later_gain(demo):
    assert "clipping" in heard(planted("clipping", demo) / 3)[1].quality


@pytest.mark.parametrize("flag", FAULTS)
def test_a_flag_clears_once_good_speech_outweighs_it(demo, flag):
    bad = planted(flag, demo[: 12 * RATE])
    assert flag in live_flags(bad)
    assert flag not in live_flags(np.concatenate([bad, demo]))


def assert_clean_and_as_praat(voices):
    import parselmouth

    flagged, close = [], []
    for samples in voices:
        last = heard(samples)[1]
        praat = parselmouth.Sound(samples.astype(float), RATE).to_pitch(time_step=0.03).selected_array["frequency"]
        close.append(abs(12 * np.log2(last.voice["median_pitch_hz"] / np.median(praat[praat > 0]))) <= 0.5)
        flagged.append(bool(last.quality))
    assert np.mean(flagged) <= 0.05
    assert np.mean(close) >= 0.95


def test_clean_voices_are_not_flagged_and_their_pitch_is_praats():
    assert_clean_and_as_praat([voice(row["speaker"]) for row in control("train")[:9]])


def test_pauses_are_measured_between_the_participants_own_speech(demo):
    phrase, silence = demo[round(4.2 * RATE) : round(6.6 * RATE)], np.zeros(2 * RATE, np.float32)
    samples = in_room(np.concatenate([phrase, silence] * 5))
    alone = heard(samples)[1].voice
    assert alone["mean_pause_seconds"] == pytest.approx(2, abs=0.25)
    assert alone["pause_share"] == pytest.approx(8 / 20, abs=0.05)
    in_turns = [(4.4 * turn, "interviewer" if turn % 2 else "participant") for turn in range(5)]
    taking_turns = heard(samples, in_turns)[1].voice
    assert taking_turns["mean_pause_seconds"] is None
    assert taking_turns["speaking_seconds"] == pytest.approx(alone["speaking_seconds"] * 3 / 5, abs=0.5)


def test_a_segment_gives_its_samples_its_stretches_and_their_pauses(demo):
    phrase, silence = demo[round(4.2 * RATE) : round(6.6 * RATE)], np.zeros(2 * RATE, np.float32)
    samples = in_room(np.concatenate([phrase, silence] * 4))
    updates = list(listen([samples], Listener(FrontEndConfig(), Marks([(8.8, "interviewer"), (13.2, "participant")]))))
    segments = [update.segment for update in updates if update.segment]
    for segment in segments:
        spoken = [samples[round(start * RATE) : round(end * RATE)] for start, end, _ in segment.stretches]
        np.testing.assert_allclose(segment.samples, np.concatenate(spoken), atol=2e-3)
    # Of three silences, only the first lies between two phrases of the participant.
    paused = [stretch for segment in segments for stretch in segment.stretches if stretch.pause > 1]
    assert [(stretch.start, stretch.pause) for stretch in paused] == [pytest.approx((4.4, 2), abs=0.25)]


def test_clean_real_voices_are_rarely_flagged_and_their_pitch_is_praats():
    assert_clean_and_as_praat([real.voice(row["speaker"]) for row in real.control("train")[::4]])
