"""Change between visits on real voices: python -m benches.change FOLDER

Each actor of `studio/` has six "visits", in acted moods and in a random order. All three labels are model-labelled.
"""

import csv
import sys
from pathlib import Path

import numpy as np

from tests.processes import BIN, running
from tests.real import data

# How subdued each mood is. It changes within a person, and can be heard.
SUBDUED = {"sad": 20, "calm": 16, "neutral": 12, "disgusted": 9, "happy": 5, "angry_strong": 1}


def visits():
    random = np.random.default_rng(0)
    with data("studio/voices.csv").open(encoding="utf-8") as file:
        recordings = [row for row in csv.DictReader(file) if row["mood"] in SUBDUED]
    for actor in sorted({row["speaker"] for row in recordings}):
        own = [row for row in recordings if row["speaker"] == actor]
        trait = 10 * (own[0]["gender"] == "f") + random.integers(11)  # partly audible, and the same at every visit
        for visit, place in enumerate(random.permutation(len(own)), 1):
            labels = {"subdued": SUBDUED[own[place]["mood"]], "trait": trait, "noise": random.integers(21)}
            yield {
                "path": data(f"studio/{own[place]['path']}"),
                "speaker": actor,
                "visit": visit,
                "solo": "yes",
                **labels,
            }


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    rows = list(visits())
    with (folder / "moods.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    targets = [f"--target={name}" for name in ("subdued", "trait", "noise")]
    outputs = ["--out", folder / "moods.safetensors", "--report", folder / "moods.html", "--force"]
    with running([BIN / "madle", "train", folder / "moods.csv", *targets, *outputs, "--set=longest_crop=20"]) as train:
        sys.exit(train.wait())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
