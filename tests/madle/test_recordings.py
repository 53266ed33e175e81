"""Recordings as recorders, networks and crashes leave them: each keeps all its audio, on its own clock."""

import io
import re
import struct
import subprocess
from itertools import product

import av
import numpy as np
import pytest
from scipy.signal import correlate

from madle.audio.container import decode, load_file, resampled
from madle.errors import MadleError
from tests.speech import RATE, adult, encoded, s16, write_wav

SECONDS = 12
CODECS = {
    "wav": "pcm_s16le",
    "flac": "flac",
    "ogg": "libopus",
    "webm": "libopus",
    "mp3": "libmp3lame",
    "adts": "aac",
    "mp4": "aac",
    "mpegts": "aac",
    "flv": "aac",
    "aiff": "pcm_s16be",
    "caf": "pcm_s16be",
}
PICTURE = ["-f", "lavfi", "-i", "color=s=32x32:r=25"]


class Pipe:
    """Gives its bytes in pieces of an odd size, and cannot seek."""

    def __init__(self, data, piece=1001):
        self._file, self._piece = io.BytesIO(data), piece

    def read(self, size):
        return self._file.read(min(size, self._piece))


@pytest.fixture(params=[io.BytesIO, Pipe], ids=["file", "pipe"])
def hear(request):
    def heard(data, **options):
        notes = []
        chunks = decode(request.param(data), notes=notes, live=request.param is Pipe, **options)
        return np.concatenate(list(resampled(chunks))), " ".join(notes)

    return heard


@pytest.fixture(scope="module")
def speech():
    return (np.frombuffer(s16(adult(0)[: SECONDS * RATE]), "<i2") / 32768).astype(np.float32)


@pytest.fixture
def ffmpeg(needs, tmp_path, speech):
    """Runs FFmpeg in a folder with own.wav and other.wav, and gives the bytes of its output."""
    write_wav(tmp_path / "own.wav", speech)
    write_wav(tmp_path / "other.wav", adult(1)[: SECONDS * RATE])

    def run(*arguments):
        subprocess.run([needs("ffmpeg"), "-v", "error", *map(str, arguments)], check=True, cwd=tmp_path)
        return (tmp_path / arguments[-1]).read_bytes()

    return run


def saved(samples, container, **options):
    return encoded(samples, container, CODECS[container], **options)


def assert_on_time(heard, speech, start=0, within=0.11):
    """The last 3 s of `speech` are heard when they were spoken, and the recording ends with them."""
    end = speech[-3 * RATE :]
    found = correlate(heard, end, "valid").argmax() / RATE
    assert found == pytest.approx(start + len(speech) / RATE - 3, abs=within)
    assert len(heard) / RATE == pytest.approx(start + len(speech) / RATE, abs=0.2 + within)


def remuxed(data, container, new_time):
    """`new_time` maps a packet's time to its new one, or to None to drop it."""
    result = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(result, "w", container) as output:
        stream = output.add_stream_from_template(source.streams.audio[0])
        for packet in source.demux():
            if packet.size and (time := new_time(float(packet.pts * packet.time_base))) is not None:
                packet.pts = packet.dts = round(time / packet.time_base)
                packet.stream = stream
                output.mux(packet)
    return result.getvalue()


@pytest.mark.parametrize("container", CODECS)
def test_a_clean_file_gets_no_note(container, hear, speech):
    heard, notes = hear(saved(speech, container))
    assert_on_time(heard, speech)
    assert notes == ""


@pytest.mark.parametrize("container", ["webm", "mpegts", "flv"])
def test_missing_packets_are_silence(container, hear, speech):
    data = remuxed(saved(speech, container), container, lambda time: None if 3 < time < 6 or 7 < time < 7.4 else time)
    heard, notes = hear(data)
    assert_on_time(heard, speech)
    assert not heard[round(3.5 * RATE) : round(5.5 * RATE)].any()
    assert "missing audio for silence, in 2 places from 3 s" in notes


def test_many_single_lost_packets_add_up_to_no_drift(hear, speech):
    data = remuxed(saved(speech, "webm"), "webm", lambda time: None if round(time * 50) % 8 == 7 and time < 8 else time)
    assert_on_time(hear(data)[0], speech)


def test_uneven_timestamps_change_no_sample(hear, speech):
    data = saved(speech, "webm")
    uneven = remuxed(data, "webm", lambda time: time + 0.04 * (1 - np.cos(5 * time)))
    np.testing.assert_array_equal(hear(uneven)[0], hear(data)[0])


@pytest.mark.parametrize("container", ["webm", "mpegts", "flv", "mp4"])
def test_the_clock_may_start_anywhere(container, hear, speech):
    heard, notes = hear(remuxed(saved(speech, container), container, lambda time: time + 20_000))
    assert_on_time(heard, speech, within=0.15)
    assert notes == ""


def test_a_clock_that_is_set_anew_adds_no_silence(hear, speech):
    heard, notes = hear(remuxed(saved(speech, "webm"), "webm", lambda time: time + 20_000 * (time > 5)))
    assert_on_time(heard, speech)
    assert "start anew at 5 s" in notes


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv", "mpg"])
def test_sound_that_starts_after_the_picture(suffix, hear, speech, ffmpeg):
    heard, notes = hear(ffmpeg(*PICTURE, "-itsoffset", 7, "-i", "own.wav", "-t", 19, "-ar", 44100, f"late.{suffix}"))
    assert_on_time(heard, speech, start=7)
    assert "the sound starts 7.0 s into" in notes


@pytest.mark.parametrize("container", ["flac", "ogg", "webm", "mp3", "adts", "mp4", "mpegts"])
@pytest.mark.parametrize("size", [2048, 8192])
def test_damage_midway_is_noted_and_keeps_the_time(container, size, hear, speech):
    data = saved(speech, container, bit_rate=96_000)
    start = len(data) // 5
    heard, notes = hear(data[:start] + bytes(size) + data[start + size :])
    assert_on_time(heard, speech, within=0.15)
    assert "damaged" in notes


@pytest.mark.parametrize("container", CODECS)
def test_joined_files_are_heard_to_the_end(container, hear, speech):
    heard, notes = hear(saved(speech[: 5 * RATE], container) + saved(speech[5 * RATE :], container))
    assert_on_time(heard, speech, within=0.25)
    assert "damaged" not in notes


def test_joined_recordings_of_a_browser(hear, speech):
    options = {"movflags": "empty_moov", "frag_duration": "1000000"}
    heard, _ = hear(b"".join(saved(part, "mp4", options=options) for part in np.split(speech, 2)))
    assert_on_time(heard, speech, within=0.25)


def test_a_picture_between_joined_mp3_files_takes_no_time(hear, speech):
    picture = np.random.default_rng(0).bytes(2**16)
    tag = b"ID3\3\0\0" + bytes([0, 4, 0, 0]) + picture
    first, second = (saved(part, "mp3", options={"id3v2_version": "0"}) for part in np.split(speech, 2))
    heard, _ = hear(first + tag + second)
    assert_on_time(heard, speech, within=0.3)


@pytest.mark.parametrize("container", ["wav", "mp3", "adts", "flac", "ogg", "webm", "flv", "mpegts", "mp4"])
def test_the_rate_and_the_channels_may_change(container, hear, speech):
    first, second = np.split(speech, 2)
    heard, _ = hear(saved(first, container, rate=24000) + saved(np.stack([second, second], 1), container, rate=48000))
    assert_on_time(heard, speech, within=0.15)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("mp3", "wav"),
        ("mp4", "wav"),
        ("aiff", "ogg"),
        *product(["wav", "flac", "mp4", "webm", "mpegts"], ["mp3", "ogg"]),
    ],
)
def test_a_file_of_another_format_is_not_dropped_without_a_word(first, second, hear, speech):
    try:
        _, said = hear(saved(speech, first) + saved(speech, second, bit_rate=96_000))
    except MadleError as error:
        said = str(error)
    assert re.search("left unread|too damaged to read after 12 s|different formats", said)


def wav_header(size):
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16)
    return (
        struct.pack("<4sI4s", b"RIFF", min(size + 36, 2**32 - 1), b"WAVE") + form + struct.pack("<4sI", b"data", size)
    )


@pytest.mark.parametrize("stated", [3200, 0, 2**32 - 1, 10**6])
def test_a_header_before_every_piece_of_a_stream(stated, hear, speech):
    data = b"".join(wav_header(stated) + s16(piece) for piece in np.split(speech, 10 * SECONDS))
    np.testing.assert_array_equal(hear(data)[0], speech)


def test_a_stale_wav_header(hear, speech):
    heard, notes = hear(wav_header(64000) + s16(speech))
    np.testing.assert_array_equal(heard, speech)
    assert "past the length" in notes


def test_a_stale_aiff_header_is_an_error(hear, speech):
    with pytest.raises(MadleError, match="states less audio"):
        hear(saved(speech[:RATE], "aiff") + (speech[RATE:] * 32768).astype(">i2").tobytes())


@pytest.mark.parametrize("trailer", [b"LIST\0\x20\0\0" + b"x" * 8192, b"ID3\3" + b"x" * 9000, bytes(100)], ids=len)
def test_what_follows_a_wavs_samples_is_not_sound(trailer, hear, speech):
    heard, notes = hear((saved(speech, "wav") + trailer) * 2)
    np.testing.assert_array_equal(heard, np.tile(speech, 2))
    assert notes == ""


def test_a_wav_that_was_cut_inside_a_sample_does_not_garble_the_next(hear, speech):
    heard, _ = hear(saved(speech, "wav")[:-1001] + saved(speech, "wav"))
    np.testing.assert_array_equal(heard[-len(speech) :], speech)


def test_two_tracks_are_listed_and_one_can_be_chosen(hear, speech, ffmpeg):
    both = ["-i", "other.wav", "-i", "own.wav", "-map", 0, "-map", 1, "-metadata:s:a:1", "title=Guest"]
    data = ffmpeg(*both, "-c:a", "flac", "two.mkv")
    with pytest.raises(MadleError, match=r"2 sound tracks \(0: .*; 1: 'Guest'.*--track"):
        hear(data)
    np.testing.assert_array_equal(hear(data, track=1)[0], speech)
    with pytest.raises(MadleError, match="no track 2"):
        hear(data, track=2)


def test_a_silent_track_is_no_choice(hear, speech, ffmpeg):
    silence = ["-f", "lavfi", "-i", "anullsrc"]
    heard, notes = hear(ffmpeg(*silence, "-i", "own.wav", "-map", 0, "-map", 1, "-t", SECONDS, "a.mp4"))
    assert_on_time(heard, speech)
    assert "heard track 1" in notes


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, 17])
def test_a_float_wav_with_an_impossible_value_is_refused(value, hear, speech):
    data = encoded(speech, "wav", "pcm_f32le")
    with pytest.raises(MadleError, match="NaN or values far outside"):
        hear(data[:-400] + np.float32(value).tobytes() + data[-396:])


def test_sphere(hear, speech):
    fields = "sample_n_bytes -i 2\nchannel_count -i 1\nsample_byte_format -s2 01\nsample_rate -i 16000\n"
    header = f"NIST_1A\n   1024\n{fields}end_head\n".encode().ljust(1024)
    np.testing.assert_array_equal(hear(header + s16(speech))[0], speech)


def test_telephone_formats(hear, speech, ffmpeg):
    assert_on_time(hear(ffmpeg("-i", "own.wav", "-ar", 8000, "call.gsm"))[0], speech)
    empty_frame = b"\x3c" + bytes(31)
    assert len(hear(b"#!AMR\n" + empty_frame * 100)[0]) == 2 * RATE


@pytest.mark.parametrize(
    "playlist",
    ["ffconcat version 1.0\nfile {}\n", "#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\n{}\n#EXT-X-ENDLIST\n"],
)
@pytest.mark.parametrize("name", ["list.wav", "list.m3u8"])
def test_a_playlist_opens_no_other_file(playlist, name, speech, tmp_path):
    (tmp_path / name).write_text(playlist.format(write_wav(tmp_path / "a.wav", speech)))
    with pytest.raises(MadleError, match="not audio"):
        load_file(tmp_path / name)


@pytest.mark.parametrize("container", CODECS)
def test_damage_anywhere_gives_audio_or_a_message(container, speech):
    clean, random = saved(speech[: 2 * RATE], container), np.random.default_rng(0)
    for start in [*range(0, 96, 12), *random.integers(len(clean), size=8)]:
        try:
            chunks = list(decode(Pipe(clean[:start] + random.bytes(8) + clean[start + 8 :])))
        except MadleError as error:
            assert error.code in ("bad_audio", "bad_format", "too_long")
        else:
            assert all(np.isfinite(chunk.samples).all() for chunk in chunks)
