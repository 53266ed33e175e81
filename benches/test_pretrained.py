"""The pretrained encoder on a file, beside `transformers`. Both run on one thread, and are timed by their CPU."""

import os
import sys
import time

import numpy as np
import torch

from madle.audio.container import load_file
from madle.checkpoint import Checkpoint
from madle.scoring import score_file
from tests.processes import ROOT
from tests.real import control, voice
from tests.speech import RATE, write_wav

SECONDS = 240


def test_a_file_beside_transformers(benchmark, report, pretrained_file, tmp_path, monkeypatch):
    """Ours goes on to find the speech, check the voices and score. Theirs stops at the encoder's states."""
    # transformers would take our folder `kernels` for its own package of that name.
    monkeypatch.setattr(sys, "path", [path for path in sys.path if os.path.abspath(path) != str(ROOT)])
    from transformers import WhisperFeatureExtractor, WhisperModel

    speech = np.concatenate([voice(row["speaker"]) for row in control("test")[:6]])
    path, model = write_wav(tmp_path / "speech.wav", speech[: SECONDS * RATE]), Checkpoint.load(pretrained_file)
    extract, encoder = WhisperFeatureExtractor(), WhisperModel.from_pretrained("openai/whisper-tiny").encoder

    @torch.inference_mode()
    def theirs():
        for window in load_file(path).reshape(-1, 30 * RATE):
            encoder(extract(window, sampling_rate=RATE, return_tensors="pt").input_features, output_hidden_states=True)

    def ours():
        return score_file(path, model, solo=True)[-1]

    def cpu_seconds(work):
        start = time.process_time()
        work()
        return time.process_time() - start

    share = benchmark.pedantic(ours, rounds=1)["speech_seconds"] / SECONDS
    own, other = 1000 / SECONDS * np.median([[cpu_seconds(ours), cpu_seconds(theirs)] for _ in range(3)], 0)
    figure = f"{other / own:.1f} times as fast: {own:.1f} ms a second against {other:.1f}, with {share:.0%} speech"
    report("Whisper-tiny on a file, against `transformers`", figure, "3 times")
