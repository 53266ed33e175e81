"""One recording in every format, as a file and as a live container."""

import json
import struct
import subprocess

import numpy as np
import pytest

from madle.errors import MadleError
from madle.scoring import score_file
from tests.processes import run, serving
from tests.speech import RATE, adult, encoded, planted, s16, write_wav
from tests.streams import END, START, exchange, whole_pass

# name: container, codec, rate, options. Those at 16 kHz are lossless.
FORMATS = {
    "plain.wav": ("wav", "pcm_s16le", RATE, None),
    "extensible-24.wav": ("wav", "pcm_s24le", RATE, None),
    "float.wav": ("wav", "pcm_f32le", RATE, None),
    "a.flac": ("flac", "flac", RATE, None),
    "44k.wav": ("wav", "pcm_s16le", 44100, None),
    "192k.flac": ("flac", "flac", 192000, None),
    "a.ogg": ("ogg", "libopus", 48000, None),
    "live.webm": ("webm", "libopus", 48000, {"live": "1"}),
    "a.mp3": ("mp3", "libmp3lame", 44100, None),
    "a.aiff": ("aiff", "pcm_s16be", RATE, None),
    "rf64.wav": ("wav", "pcm_s16le", RATE, {"rf64": "always"}),
    "index-at-end.m4a": ("ipod", "aac", 44100, None),
    "safari.mp4": ("mp4", "aac", 44100, {"movflags": "empty_moov", "frag_duration": "1000000"}),
    "a.flv": ("flv", "aac", 44100, None),
}


@pytest.fixture(scope="module")
def speech():
    return (np.frombuffer(s16(adult(3)), "<i2") / 32768).astype(np.float32)


@pytest.fixture(scope="module")
def expected(control_model, speech):
    return whole_pass(control_model, speech)[-1]


@pytest.fixture(scope="module")
def control_server(control_file):
    with serving("--model", control_file) as served:
        yield served


def assert_close(final, expected, lossless):
    assert final["speech_seconds"] == pytest.approx(expected["speech_seconds"], abs=0 if lossless else 3)
    assert final["phq8"] == pytest.approx(expected["phq8"], abs=0.05 if lossless else 1.0)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_result(name, speech, expected, control_model, control_server, tmp_path):
    container, codec, rate, options = FORMATS[name]
    (tmp_path / name).write_bytes(data := encoded(speech, container, codec, rate, options=options))
    assert_close(score_file(tmp_path / name, control_model)[-1], expected, rate == RATE)
    messages, code = exchange(control_server.url, {"type": "start", "encoding": "container"}, data, END)
    assert code == 1000
    assert_close(messages[-1], expected, rate == RATE)


@pytest.mark.parametrize(
    ("encoding", "rate", "channel"),
    [("f32le", 16000, 0), ("s16le", 48000, "mix"), ("mulaw", 8000, 1), ("alaw", 8000, 0)],
)
def test_every_raw_encoding(encoding, rate, channel, speech, expected, control_model, control_server):
    if rate == 8000:  # the label is partly in the treble, which a telephone loses
        expected = whole_pass(control_model, planted("narrowband", speech))[-1]
    data = encoded(np.stack([speech, speech], 1), encoding, f"pcm_{encoding}", rate)
    start = START | {"encoding": encoding, "sample_rate": rate, "channels": 2, "channel": channel}
    final = exchange(control_server.url, start, data, END)[0][-1]
    assert_close(final, expected, rate == RATE)
    assert ("narrowband" in final["quality"]) == (rate == 8000)


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF])
def test_a_piped_wav_of_unknown_size_with_latin_1_tags(size, speech, expected, control_file, control_server, tmp_path):
    header = struct.pack("<4sI4s4sIHHIIHH", b"RIFF", size, b"WAVE", b"fmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16)
    data = header + b"LIST\x10\0\0\0INFOIART\x04\0\0\0Zo\xeb\0" + struct.pack("<4sI", b"data", size) + s16(speech)
    (tmp_path / "a.wav").write_bytes(data)
    with subprocess.Popen(["cat", tmp_path / "a.wav"], stdout=subprocess.PIPE) as pipe:
        assert_close(
            json.loads(run("madle", "score", "-", "--json", "--model", control_file, stdin=pipe.stdout).stdout),
            expected,
            True,
        )
    assert_close(
        exchange(control_server.url, {"type": "start", "encoding": "container"}, data, END)[0][-1], expected, True
    )


def test_the_sound_track_of_a_video(speech, expected, control_model, tmp_path, needs):
    picture = ["-f", "lavfi", "-i", "color=s=32x32:r=1"]
    audio = ["-i", write_wav(tmp_path / "a.wav", speech)]
    subprocess.run([needs("ffmpeg"), "-v", "error", *picture, *audio, "-shortest", tmp_path / "a.mp4"], check=True)
    assert_close(score_file(tmp_path / "a.mp4", control_model)[-1], expected, False)


def test_stereo_with_a_dead_channel_or_in_opposite_phase(speech, expected, control_model, tmp_path):
    dead = write_wav(tmp_path / "dead.wav", np.stack([0 * speech, speech], 1))
    assert_close(score_file(dead, control_model)[-1], expected, True)
    opposed = write_wav(tmp_path / "opposed.wav", np.stack([speech, -speech], 1))
    assert "--channel" in score_file(opposed, control_model)[-1]["reason"]
    assert_close(score_file(opposed, control_model, channel=0)[-1], expected, True)
    with pytest.raises(MadleError, match="no channel 2"):
        score_file(opposed, control_model, channel=2)


@pytest.mark.parametrize("name", ["plain.wav", "a.flac", "a.ogg", "live.webm", "a.mp3"])
def test_a_recording_that_was_cut_off_is_scored_as_far_as_it_goes(name, demo, bundled, tmp_path):
    container, codec, rate, options = FORMATS[name]
    data = encoded(demo[: 40 * RATE], container, codec, rate, options=options)
    (tmp_path / name).write_bytes(data[: len(data) // 2 | 1])
    assert score_file(tmp_path / name, bundled)[-1]["audio_seconds"] == pytest.approx(20, abs=3)


def test_a_file_that_must_be_held_whole_has_a_limit(speech, control_server):
    data = encoded(speech, "ipod", "aac")
    messages, _ = exchange(control_server.url, {"type": "start", "encoding": "container"}, data, bytes(2**27), END)
    assert [message["type"] for message in messages if message.get("phq8") is not None] == []
    assert "128 MiB" in messages[-1]["message"]
