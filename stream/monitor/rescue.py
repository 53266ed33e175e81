"""Saves the audio of an interview that did not get its whole result, if the user asks."""

import wave
from pathlib import Path

import numpy as np

from madle.audio.grid import SAMPLE_RATE, Floats
from madle.errors import MadleError
from madle.stream.monitor.output import tell
from madle.support.files import check_output, replacing


def save_audio(path: Path, chunks: list[Floats]) -> None:
    with replacing(path) as temporary, wave.open(str(temporary), "wb") as file:
        channels = max((chunk.shape[1] for chunk in chunks if chunk.ndim > 1), default=1)
        file.setparams((channels, 2, SAMPLE_RATE, 0, "NONE", "not compressed"))
        for chunk in chunks:
            file.writeframesraw(np.clip(np.round(chunk * 32768), -32768, 32767).astype(np.int16).tobytes())
    tell(f"The audio is in {path}. Score it with `madle score`.")


def offer_to_save(chunks: list[Floats], path: Path | None, may_ask: bool) -> None:
    """Saves to `path`. Without one, or if that fails, it asks until the audio is saved or declined."""
    while True:
        try:
            if path is None and may_ask:
                path = _ask()
            if path is not None:
                save_audio(path, chunks)
            return
        except (MadleError, OSError) as error:
            tell(f"The audio was not saved: {error}")
            path = None


def _ask() -> Path | None:
    """An empty line or a Ctrl-C asks again, so that one key too many discards nothing."""
    answer = ""
    while not answer:
        tell('The interview has no whole result. Name a WAV file to save its audio, or type "no" to discard it:')
        try:
            answer = input().strip()
        except KeyboardInterrupt:
            continue
        except (EOFError, OSError):
            return None
    if answer.lower() in ("n", "no"):
        return None
    path = Path(answer if answer.lower().endswith(".wav") else f"{answer}.wav").expanduser()
    if path.exists():
        raise MadleError(f"{path} exists; choose another name")
    check_output(path, force=False)
    return path
