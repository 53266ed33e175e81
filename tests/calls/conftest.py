import numpy as np
import pytest

from madle.scoring import score_file
from tests.speech import RATE, adult, encoded


@pytest.fixture(scope="session")
def tracks():
    """[samples, 2] at 16 kHz: 32 s in which a participant and an interviewer take turns."""
    voices, both = (adult(3), adult(4)), np.zeros((32 * RATE, 2), np.float32)
    for channel, start, end in [(1, 0, 3), (0, 3, 11), (1, 11, 13), (0, 13, 22), (1, 22, 24), (0, 24, 32)]:
        both[start * RATE : end * RATE, channel] = voices[channel][start * RATE : end * RATE]
    return both


@pytest.fixture(scope="session")
def recorded(tracks, bundled, tmp_path_factory):
    """The call at some rate, as [samples, 2] of a platform's samples, and `madle score --channel 0` of those."""

    def record(rate, codec="pcm_s16le"):
        file = tmp_path_factory.mktemp("call") / "call.wav"
        file.write_bytes(data := encoded(tracks, "wav", codec, rate))
        samples = np.frombuffer(data[data.index(b"data") + 8 :], "u1" if codec == "pcm_mulaw" else "<i2")
        final = score_file(file, bundled, channel=0)[-1]
        assert final["phq8"] is not None
        assert len(final["interviewer_speech"]) >= 3
        return samples.reshape(-1, 2), final

    return record
