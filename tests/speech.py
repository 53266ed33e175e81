"""Real speech for tests and benchmarks, from the folder that MADLE_DATA names, and ways to alter it."""

import csv
import io
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pytest
import soxr
from scipy.signal import fftconvolve

from madle.audio.container import load_file
from madle.audio.grid import BLOCK
from madle.speakers.marks import as_lead
from tests.streams import whole_pass

RATE = 16_000
DATA = Path(os.environ.get("MADLE_DATA") or Path(__file__).parents[2] / "shared" / "data")


def data(name):
    if not (DATA / name).exists():
        pytest.skip(f"needs the speech data; set MADLE_DATA to the folder that holds {name}")
    return DATA / name


def control(split, adults=False):
    """The control corpus's manifest rows."""
    with data("control/manifest.csv").open() as file:
        return [row for row in csv.DictReader(file) if row["split"] == split and (not adults or int(row["age"]) >= 18)]


@cache
def voice(speaker):
    return load_file(data(f"control/{speaker}.opus"))


def adult(number):
    return voice(control("train", adults=True)[number]["speaker"])


def s16(samples):
    return np.clip(np.round(samples * 32768), -32768, 32767).astype("<i2").tobytes()


def encoded(samples, container, codec, rate=RATE, bit_rate=None, options=None):
    """The bytes of a file. `samples` are at 16 kHz, mono or [samples, 2]."""
    layout = "mono" if samples.ndim == 1 else "stereo"
    buffer = io.BytesIO()
    with av.open(buffer, "w", container, options=options) as output:
        stream = output.add_stream(codec, rate=rate, layout=layout)
        if bit_rate:
            stream.bit_rate = bit_rate
        for start in range(0, len(samples), 4096):
            values = np.frombuffer(s16(samples[start : start + 4096]), "<i2")
            frame = av.AudioFrame.from_ndarray(values[None], "s16", layout)
            frame.sample_rate, frame.pts = RATE, start
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return buffer.getvalue()


def write_wav(path, samples):
    path.write_bytes(encoded(samples, "wav", "pcm_s16le"))
    return path


def with_noise(samples, snr_db, seed=0):
    """White noise, so far under the mean power of the whole recording."""
    noise = np.random.default_rng(seed).standard_normal(len(samples))
    return (samples + noise * samples.std() * 10 ** (-snr_db / 20)).astype(np.float32)


def in_room(samples, seed=0):
    """A room with a reverberation time of 0.4 s, as loud as half the direct sound, and faint noise."""
    time = np.arange(int(0.4 * RATE)) / RATE
    response = np.random.default_rng(seed).standard_normal(len(time)) * 10 ** (-3 * time / 0.4) * (time > 0.003)
    response *= np.sqrt(0.5 / (response @ response))
    response[0] = 1
    return with_noise(fftconvolve(samples, response)[: len(samples)], 40, seed)


FAULTS = {
    "clipping": lambda x: np.clip(x * (0.6 / x.std()), -1, 1),
    "noisy": lambda x: with_noise(x, 5),
    "narrowband": lambda x: soxr.resample(np.frombuffer(s16(soxr.resample(x, RATE, 8000)), "<i2") / 32768, 8000, RATE),
    "no_signal": lambda x: np.pad(x, (0, 4 * RATE)),
}


def planted(flag, samples):
    return FAULTS[flag](samples).astype(np.float32)


class Conversation(NamedTuple):
    sample: np.ndarray  # 10 s of the interviewer alone
    audio: np.ndarray
    turns: list  # (start, end, who)


def conversation(interviewer, participant, seed=0):
    """Two voices at one level in one room, in turns of 3 to 10 s with no pause, until either runs out."""
    random = np.random.default_rng(seed)
    left = {"interviewer": interviewer, "participant": participant}
    left = {who: samples * (0.04 / samples.std()) for who, samples in left.items()}
    parts, turns, now = [left["interviewer"][: 10 * RATE]], [], 0
    left["interviewer"] = left["interviewer"][10 * RATE :]
    who = random.choice(list(left))
    while (length := int(random.uniform(3, 10) * RATE)) <= len(left[who]):
        parts.append(left[who][:length])
        left[who] = left[who][length:]
        turns.append((now / RATE, (now + length) / RATE, str(who)))
        now, who = now + length, "participant" if who == "interviewer" else "interviewer"
    heard = in_room(np.concatenate(parts), seed)
    return Conversation(heard[: 10 * RATE], heard[10 * RATE :], turns)


def overlap(spans, others):
    return sum(max(0, min(a[1], b[1]) - max(a[0], b[0])) for a in spans for b in others)


def unseen_conversations(count):
    """Between adults of the test split, whom the speaker encoder never met."""
    speakers, random = [row["speaker"] for row in control("test", adults=True)], np.random.default_rng(0)
    return [conversation(*map(voice, random.choice(speakers, 2, replace=False)), seed) for seed in range(count)]


def attribution(model, conversations):
    """With the interviewer's sample alone: the shares of the participant's and the interviewer's speech that count."""
    counted, spoken = np.zeros(2), np.zeros(2)
    for sample, audio, turns in conversations:
        lead = as_lead(sample)
        marks = [(0, "interviewer"), (len(lead) / RATE, "auto")]
        final = whole_pass(model, np.concatenate([lead, audio]), marks, lead_blocks=len(lead) // BLOCK)[-1]
        for side, who in enumerate(("participant", "interviewer")):
            own = [turn for turn in turns if turn[2] == who]
            counted[side] += overlap(final["speech"], own)
            spoken[side] += overlap(final["speech"] + final["interviewer_speech"], own)
    return counted / spoken


def write_manifest(folder, rows, name="manifest.csv"):
    """A manifest of some of the control corpus's rows."""
    with (folder / name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"path": data("control") / row["path"]} for row in rows)
    return folder / name
