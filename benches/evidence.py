"""How right the results are, on test speakers: python -m benches.evidence [CONTROL_MODEL [MANIFEST]]

Without a model it checks the quality flags and the pitch. With one that was trained on the control corpus (and its
manifest's name), it shows what other channels, other languages and long interviews do to its results.
"""

import csv
import io
import sys

import numpy as np
import parselmouth
import torch
from scipy import signal

from madle.audio.container import decode, load_file, resampled
from madle.checkpoint import Checkpoint
from madle.training.tables import markdown
from tests.real import control, data, voice
from tests.speech import FAULTS, GENDERS, RATE, encoded, planted, sentences, with_noise
from tests.streams import whole_pass

SOLO = [(0, "participant")]
# The other rooms and noises, and EATD's train split, were used in choosing the recipe.
ROOMS = ("living_room", "office_front", "office_right")
NOISES = [f"{kind}_{number}" for number in (2, 3) for kind in ("rain", "clock", "fire", "helicopter")]


def share(cases):
    return f"{sum(cases)} of {len(cases)}" + (f" ({np.mean(cases):.0%})" if cases else "")


def front_end(model, voices):
    yield ["Measure", "Result"]
    yield ["Any flag on clean recordings", share([bool(whole_pass(model, x, SOLO)[-1]["quality"]) for x in voices])]
    for flag in FAULTS:
        before_the_end = [whole_pass(model, planted(flag, x), SOLO, history=True)[-2] for x in voices]
        yield [f"`{flag}` when planted", share([flag in message["quality"] for message in before_the_end])]

    def is_praats(samples):
        praat = parselmouth.Sound(samples.astype(float), RATE).to_pitch().selected_array["frequency"]
        ours = whole_pass(model, samples, SOLO)[-1]["voice"]["median_pitch_hz"]
        return abs(12 * np.log2(ours / np.median(praat[praat > 0]))) <= 0.5

    yield ["Median pitch within half a semitone of Praat's", share(list(map(is_praats, voices)))]


def through(samples, *format):
    return np.concatenate(list(resampled(decode(io.BytesIO(encoded(samples, *format))))))


def in_measured_room(samples, number):
    response = load_file(data(f"rooms/{ROOMS[number % len(ROOMS)]}.flac"))
    heard = signal.fftconvolve(samples, response[max(0, abs(response).argmax() - 20) :])[: len(samples)]
    noise = np.resize(load_file(data(f"noise/{NOISES[number % len(NOISES)]}.flac")), len(heard))
    return 0.04 * (heard / heard.std() + 0.1 * noise / noise.std())


HIGH_PASS = signal.butter(4, 300, "highpass", fs=RATE, output="sos")
CHANGES = {
    "Gain of -12 dB, in 16 bits": lambda x, _: through(x / 4, "wav", "pcm_s16le"),
    "Telephone: mu-law at 8 kHz": lambda x, _: through(x, "wav", "pcm_mulaw", 8000),
    "High-pass at 300 Hz": lambda x, _: signal.sosfilt(HIGH_PASS, x),
    "A measured room, real noise at 20 dB": in_measured_room,
    "White noise at 20 dB": lambda x, number: with_noise(x, 20, number),
}


def final(model, samples):
    return whole_pass(model, samples.astype(np.float32), SOLO)[-1]


def summary(finals, before, labels):
    """Severities are counted where there is enough speech for one, and coverage where one is named."""
    scores = np.array([own["phq8"] for own in finals])
    long_enough = [own for own in finals if own["speech_seconds"] >= 30]
    named = [(own["interval"], label) for own, label in zip(finals, labels, strict=True) if own["severity"]]
    return [
        f"{abs(scores - labels).mean():.2f}",
        f"{abs(scores - [own['phq8'] for own in before]).mean():.2f}",
        share(["unfamiliar" in own["quality"] for own in finals]),
        share([own["severity"] is not None for own in long_enough]),
        share([low <= label <= high for (low, high), label in named]),
        f"{np.mean([high - low for (low, high), _ in named] or np.nan):.1f}",
    ]


def robustness(model, voices, labels):
    yield ["Audio", "MAE", "Mean shift", "Unfamiliar", "Severity named", "Covered", "Width"]
    clean = [final(model, samples) for samples in voices]
    yield ["As recorded", *summary(clean, clean, labels)]
    for name, change in CHANGES.items():
        yield [name, *summary([final(model, change(x, number)) for number, x in enumerate(voices)], clean, labels)]

    # Nobody here speaks for ten minutes, so every second speaker's recording is repeated.
    long = [np.resize(samples, 600 * RATE) for samples in voices[::2]]
    first = [final(model, samples[: 60 * RATE]) for samples in long]
    yield ["The first minute", *summary(first, first, labels[::2])]
    yield ["Ten minutes", *summary([final(model, samples) for samples in long], first, labels[::2])]


def strangers(model):
    with data("eatd/manifest.csv").open(encoding="utf-8") as file:
        mandarin = [data("eatd") / row["path"] for row in csv.DictReader(file) if row["split"] == "test"]
    groups = {
        "Mandarin (EATD)": (load_file(path)[: 120 * RATE] for path in mandarin),
        "Meetings (AMI), twice over": (np.tile(load_file(path), 2) for path in sorted(data("meetings").glob("*.flac"))),
        "Synthetic voices": (np.concatenate(sentences(reader)) for reader in GENDERS),
    }
    yield ["Other speech", "Unfamiliar", "Severity named"]
    for name, recordings in groups.items():
        finals = [own for own in (final(model, samples) for samples in recordings) if own["phq8"] is not None]
        named = [own["severity"] is not None for own in finals if own["speech_seconds"] >= 30]
        yield [name, share(["unfamiliar" in own["quality"] for own in finals]), share(named)]


def main(model_file=None, manifest="manifest.csv"):
    torch.set_num_threads(1)
    speakers = [row["speaker"] for row in control("test")]
    voices, model = list(map(voice, speakers)), Checkpoint.load(model_file)
    with data(f"control/{manifest}").open(encoding="utf-8") as file:
        label_of = {row["speaker"]: float(row["score"]) for row in csv.DictReader(file)}
    labels = np.array([label_of[speaker] for speaker in speakers])
    for table in (robustness(model, voices, labels), strangers(model)) if model_file else (front_end(model, voices),):
        print(markdown(list(table)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
