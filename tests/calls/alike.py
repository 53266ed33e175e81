"""How near a call's result must be to that of its recording, where a platform gives no timestamps."""

import pytest

from tests.speech import overlap


def assert_alike(final, expected):
    assert (final["type"], final["cut_short"], final["quality"]) == ("final", None, expected["quality"])
    assert final["phq8"] == pytest.approx(expected["phq8"], abs=0.1)
    assert final["speech_seconds"] == pytest.approx(expected["speech_seconds"], abs=0.1)
    assert final["voice"]["pause_share"] == pytest.approx(expected["voice"]["pause_share"], abs=0.02)
    for spans in ("speech", "interviewer_speech"):
        assert overlap(final[spans], expected[spans]) > 0.85 * overlap(expected[spans], expected[spans])
