"""Make up a small study for docs/study.md: python examples/make_study.py FOLDER

Every "person" is the bundled demonstration voice through a filter of their own. The higher a visit's PHQ-9, the
slower and duller the voice, so that score can be heard. GAD-7 is drawn at random, and cannot. No one's real
scores are here, and a model of them says nothing about depression.
"""

import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import soxr
from openpyxl import Workbook
from scipy.io import wavfile
from scipy.signal import lfilter

from madle.audio.container import load_file
from madle.support.files import ASSETS

RATE, SECONDS, VISITS = 16_000, 16, 3
EXPORTS = {"export.xlsx": {"Leeds": range(1, 21), "Porto": range(21, 41)}, "later.xlsx": {"Oslo": range(41, 51)}}
SPEECH = load_file(ASSETS / "demo.opus")


def recording(phq9: int, timbre: np.ndarray, random: np.random.Generator) -> np.ndarray:
    lowness = phq9 / 13.5 - 1 + random.normal(0, 0.1)
    start = random.integers(len(SPEECH) - 20 * RATE)
    slowed = soxr.resample(SPEECH[start : start + 20 * RATE], RATE, RATE * (1 + 0.12 * lowness))[: SECONDS * RATE]
    samples = lfilter(np.convolve(timbre, [1, 0.6 * lowness]), 1, slowed)
    return (samples * (1600 / samples.std()) + random.normal(0, 8, len(samples))).astype(np.int16)


def rows_of(person: int, site: str, folder: Path) -> list[list]:
    random = np.random.default_rng(person)
    timbre, usual, rows = np.r_[1, random.normal(0, 0.08, 6)], random.uniform(3, 24), []
    for visit in range(VISITS):
        phq9 = int(np.clip(round(usual + random.normal(0, 5)), 0, 27))
        name = f"audio/{person:03d}_{visit + 1}.wav"
        wavfile.write(folder / name, RATE, recording(phq9, timbre, random))
        day = date(2026, 1, 5) + timedelta(person + 28 * visit)
        scores = [None if random.random() < 0.08 else score for score in (phq9, int(random.integers(22)))]
        rows.append([f"{person:03d}", site, day, name, *scores])
    return rows


def main(folder: Path) -> None:
    (folder / "audio").mkdir(parents=True)
    for name, sites in EXPORTS.items():
        sheet = (workbook := Workbook()).active
        sheet.append(["Mood study: made-up data"])
        sheet.append(["record_id", "Site", "Visit date", "Interview", "PHQ-9 total", "Anxiety"])
        for site, people in sites.items():
            for person in people:
                for row in rows_of(person, site, folder):
                    sheet.append(row)
        workbook.save(folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
