"""Real speech, from the folder that MADLE_DATA names. It is for measurements: a test that asks for it may skip."""

import csv
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from madle.audio.container import load_file
from tests.speech import conversation

DATA = Path(os.environ.get("MADLE_DATA") or Path(__file__).parents[2] / "shared" / "data")


def data(name):
    if not (DATA / name).exists():
        pytest.skip(f"needs real speech; set MADLE_DATA to the folder that holds {name}")
    return DATA / name


def control(split, adults=False):
    """The control corpus's manifest rows."""
    with data("control/manifest.csv").open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row["split"] == split and (not adults or int(row["age"]) >= 18)]


@cache
def voice(speaker):
    return load_file(data(f"control/{speaker}.opus"))


def unseen_conversations(count):
    """Between adults of the test split, whom the speaker encoder never met."""
    speakers, random = [row["speaker"] for row in control("test", adults=True)], np.random.default_rng(0)
    return [conversation(*map(voice, random.choice(speakers, 2, replace=False)), seed) for seed in range(count)]
