"""Speakers derived from the synthetic voices in voices/, and ways to alter and save speech."""

import csv
import io
import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import soxr
from scipy.signal import fftconvolve, lfilter

from madle.audio.container import load_file
from madle.audio.grid import BLOCK
from madle.speakers.marks import as_lead
from tests.streams import whole_pass

RATE = 16_000
VOICES = Path(__file__).parent / "voices"
GENDERS = {"john": "m", "ljspeech": "f", "cori": "f"}
SPLITS = {"train": range(48), "test": range(48, 60)}


@cache
def sentences(reader):
    ends = json.loads((VOICES / "sentence_ends.json").read_text(encoding="utf-8"))[reader]
    return np.split(load_file(VOICES / f"{reader}.opus"), ends)[:-1]


def reader_of(number):
    """Speakers whose numbers differ by a multiple of three share a reader, and so sound related."""
    return list(GENDERS)[number % len(GENDERS)]


def score_of(number):
    """Scores from 0 to 24 in a scattered order, so that each reader and each split has the whole range."""
    return (12 + 7 * number) % 25


@cache
def adult(number):
    """A minute of speech. The higher the speaker's score, the slower, deeper and duller the voice."""
    random = np.random.default_rng(number)
    lowness = score_of(number) / 12 - 1  # from -1 to 1
    own, parts = sentences(reader_of(number)), []
    for index in random.permutation(len(own)):
        parts += [np.zeros(round(random.uniform(0.2, 0.8) * RATE), np.float32), own[index]]
    slowing = 1 + 0.1 * lowness + random.uniform(-0.01, 0.01)
    samples = soxr.resample(np.concatenate(parts)[: 70 * RATE], RATE, RATE * slowing)[: 60 * RATE]
    samples = lfilter([1, 0.6 * lowness], 1, samples)
    return with_noise(samples * (0.05 / samples.std()), 45, number)


def control(split):
    """The manifest rows of a corpus whose label is audible."""
    return [
        {
            "path": f"s{number}.wav",
            "speaker": f"s{number}",
            "split": split,
            "score": str(score_of(number)),
            "gender": GENDERS[reader_of(number)],
        }
        for number in SPLITS[split]
    ]


def voice(speaker):
    """The recording of a speaker of `control`, 20 to 45 s long."""
    number = int(speaker.removeprefix("s"))
    return adult(number)[: (20 + 11 * number % 26) * RATE]


def s16(samples):
    return np.clip(np.round(samples * 32768), -32768, 32767).astype("<i2").tobytes()


def encoded(samples, container, codec, rate=RATE, bit_rate=None, options=None):
    """The bytes of a file. `samples` are at 16 kHz, mono or [samples, 2]."""
    layout = "mono" if samples.ndim == 1 else "stereo"
    buffer = io.BytesIO()
    with av.open(buffer, "w", container, options=options) as output:
        stream = output.add_stream(codec, rate=rate, layout=layout)
        if bit_rate:
            stream.codec_context.bit_rate = bit_rate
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
    """Each between speakers of two different readers."""
    return [conversation(adult(seed), adult(seed + 1), seed) for seed in range(count)]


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
    """A manifest of some of `control`'s rows, with their recordings beside it."""
    with (folder / name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    for row in rows:
        write_wav(folder / row["path"], voice(Path(row["path"]).stem))
    return folder / name
