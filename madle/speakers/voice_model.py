"""A speaker model of WeSpeaker or 3D-Speaker in the bundled encoder's place: `--voice-model`.

Such a model takes 80 Kaldi filter banks, and needs more speech than one block. So a block's print is
that of the last second of unbroken speech.
"""

from pathlib import Path

import numpy as np

from madle.audio.blocks import NOTHING
from madle.audio.grid import HOP, MEL_WINDOW, SAMPLE_RATE, Floats
from madle.errors import MadleError
from madle.support.files import ASSETS

BANDS, FFT_SIZE, LOWEST_HZ, PRE_EMPHASIS = 80, 512, 20, 0.97
WINDOW_SAMPLES = 99 * HOP + MEL_WINDOW  # 100 frames
PAUSE_CELLS = 4  # so much silence in a block may end a turn
HAMMING, POVEY = np.hamming(MEL_WINDOW), np.hanning(MEL_WINDOW) ** 0.85
WANTED = "give an ONNX speaker model of WeSpeaker or 3D-Speaker, as a file or a hub id"


def _kaldi_triangles() -> Floats:
    """[257, 80]: triangles of equal height, evenly spaced on Kaldi's Mel scale."""
    mels = np.log1p(np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE) / 700)
    edges = np.linspace(np.log1p(LOWEST_HZ / 700), mels[-1], BANDS + 2)
    return np.array([np.interp(mels, edges[band : band + 3], [0, 1, 0]) for band in range(BANDS)], np.float32).T


TRIANGLES = _kaldi_triangles()


def kaldi_filter_banks(samples: Floats, window: np.typing.ArrayLike) -> Floats:
    """[frames, 80], as Kaldi computes them from 16-bit samples without dither."""
    frames = np.lib.stride_tricks.sliding_window_view(samples * 32768, MEL_WINDOW)[::HOP]
    frames = frames - frames.mean(1, keepdims=True)
    frames = frames - PRE_EMPHASIS * np.column_stack([frames[:, 0], frames[:, :-1]])
    power = np.abs(np.fft.rfft(frames * window, FFT_SIZE)).astype(np.float32) ** 2
    banks: Floats = np.log(np.maximum(power @ TRIANGLES, np.finfo(np.float32).eps))
    return banks


def find_voice_model(name: str | Path) -> Path:
    """A file, or the ONNX file in a repository of the Hugging Face hub, which is downloaded once."""
    if Path(name).is_file():
        return Path(name)
    if Path(name).suffix.lower() == ".onnx" or str(name).count("/") != 1 or Path(name).exists():
        raise MadleError(f"there is no file {name}; {WANTED}")
    from huggingface_hub import snapshot_download

    try:
        found = sorted(Path(snapshot_download(str(name), allow_patterns="*.onnx")).rglob("*.onnx"))
    except Exception as error:  # the hub's client raises those of its HTTP library too
        raise MadleError(f"cannot download {name} ({type(error).__name__}); check the id, or give a file") from None
    if len(found) != 1:
        choice = f"give one of them as a file: {', '.join(map(str, found))}" if found else WANTED
        raise MadleError(f"{name} holds {len(found)} ONNX files; {choice}")
    return found[0]


def _varied_speech() -> list[Floats]:
    """Windows of the demonstration's voice, each at another speed, and so like another person's."""
    import soxr

    from madle.audio.container import load_file

    speeds = np.geomspace(0.6, 1.4, 20)
    parts = np.array_split(load_file(ASSETS / "demo.opus"), len(speeds))
    return [soxr.resample(part, SAMPLE_RATE * speed, SAMPLE_RATE) for part, speed in zip(parts, speeds, strict=True)]


class VoiceModel:
    def __init__(self, name: str | Path) -> None:
        import onnxruntime

        path, options = find_voice_model(name), onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        varied = _varied_speech()
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            self._input = self._session.get_inputs()[0].name
            self._window = HAMMING if self._input == "feats" else POVEY  # WeSpeaker's, or 3D-Speaker's
            trials = np.array([self._embedding(speech) for speech in varied])
        except Exception:  # ONNX Runtime's errors share no other base
            raise MadleError(f"{name} is not a model that takes [batch, frames, 80] filter banks; {WANTED}") from None
        if not (16 <= trials.shape[1] <= 1024 and np.isfinite(trials).all()):
            raise MadleError(f"{name} does not give one embedding for a stretch of speech; {WANTED}")
        common = trials.sum(0)
        self._common: Floats = common / (np.linalg.norm(common) + np.float32(1e-12))

    def print(self, speech: Floats) -> Floats:
        """Embeddings of so little speech have much in common, which would make everyone seem alike. It is taken out."""
        embedding = self._embedding(speech)
        own: Floats = embedding - (embedding @ self._common) * self._common
        return own

    def _embedding(self, speech: Floats) -> Floats:
        """Speech that is shorter than the window is repeated."""
        banks = kaldi_filter_banks(np.resize(speech, WINDOW_SAMPLES), self._window)
        embedding: Floats = self._session.run(None, {self._input: (banks - banks.mean(0))[None]})[-1].ravel()
        return embedding


def with_block(recent: Floats, cells: Floats, spoken: list[bool]) -> tuple[Floats, Floats]:
    """The window that ends with a block's speech, and what of it the next block may use. `cells` is [8, 640]."""
    before = NOTHING if not any(spoken[:PAUSE_CELLS]) else recent
    window = np.concatenate([before, cells[spoken].ravel()])[-WINDOW_SAMPLES:]
    return window, window if any(spoken[-PAUSE_CELLS:]) else NOTHING
