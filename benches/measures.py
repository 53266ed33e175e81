"""The tables of docs/measures.md: `python -m benches.measures [praat|syllables|turns]`. It needs MADLE_DATA.

Settings were chosen on the training splits and on actors 1 to 8, so none of those is used here.
"""

import csv
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from madle.audio.container import load_file
from madle.measures.recording import measure_file
from madle.measures.sound import LEAST_VOICED_SHARE
from madle.measures.timing import Speech, turn_measures
from tests import interviews
from tests.praat import praat_measures
from tests.real import data
from tests.speech import RATE, write_wav

EXCERPT_SECONDS = 25
LEAST_SPEECH_SECONDS = 8
SENTENCE_SYLLABLES = 7  # "Kids are talking by the door", and "Dogs are sitting by the door"


def rows_of(name):
    with data(name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def against_praat(corpus, folder):
    """Our measures and Praat's for each speaker, and the CPU time of each. Praat is told where the speech is."""
    ours, theirs, seconds = [], [], np.zeros(2)
    for row in rows_of(f"{corpus}/manifest.csv"):
        if row["split"] != "test":
            continue
        samples = load_file(data(f"{corpus}/{row['path']}"))[: EXCERPT_SECONDS * RATE]
        path = write_wav(folder / "excerpt.wav", samples)
        speech = interviews.heard(samples).ending.speech
        if sum(end - start for start, end in speech) < LEAST_SPEECH_SECONDS:
            continue
        times = [time.process_time()]
        ours.append(measure_file(path, solo=True)["measures"])
        times.append(time.process_time())
        theirs.append(praat_measures(samples, speech))
        seconds += np.diff([*times, time.process_time()])
    return ours, theirs, seconds


def praat(folder):
    for corpus in ("control", "eatd"):
        ours, theirs, (our_seconds, their_seconds) = against_praat(corpus, folder)
        print(f"{corpus}: {len(ours)} speakers, {their_seconds / our_seconds:.0f} times as fast as Praat")
        compare_all(ours, theirs)
        kept = [place for place, own in enumerate(theirs) if own["voiced_share"] >= LEAST_VOICED_SHARE]
        if len(kept) < len(theirs):
            print("Without those whose voice Praat takes for silence, beside a knock on the microphone:")
            compare_all([ours[place] for place in kept], [theirs[place] for place in kept])


def syllables(folder):
    counted, known, seconds = [], [], []
    for row in rows_of("studio/voices.csv"):
        if row["speaker"] in interviews.HELD_OUT:
            measures = measure_file(data(f"studio/{row['path']}"), solo=True)["measures"]
            counted.append(measures["articulation_rate"])
            known.append(SENTENCE_SYLLABLES * (len(row["cuts"].split()) + 1))
            seconds.append(measures["speaking_seconds"])
    compare("articulation_rate", counted, np.divide(known, seconds))


def turns(folder):
    """Voices dealt out to real consultations' turns, in rooms with noise, on one microphone."""
    pairs = {"interviewer": [], "turns": []}
    for number in range(40):
        talk, _ = interviews.acted(interviews.HELD_OUT, number, seconds=240)
        audio, transcript = write_wav(folder / "talk.wav", talk.audio), folder / "turns.csv"
        transcript.write_text("start,end,speaker\n" + "".join("{},{},{}\n".format(*turn) for turn in talk.turns))
        for way, path in (("interviewer", write_wav(folder / "sample.wav", talk.sample)), ("turns", transcript)):
            pairs[way].append((measure_file(audio, **{way: path})["measures"], turn_measures(as_heard(talk.turns))))
    for way, own in pairs.items():
        print(f"With --{way}:")
        compare_all(*zip(*own, strict=True))


def as_heard(turns):
    """The true turns. While two overlap, the later has the floor."""
    speeches = []
    for start, end in pairwise(sorted({edge for turn in turns for edge in turn[:2]})):
        if speaking := [who for first, last, who in turns if first <= start and end <= last]:
            own = Speech(start, end, speaking[-1] == "participant")
            if speeches and (speeches[-1].end, speeches[-1].is_participant) == (start, own.is_participant):
                own = own._replace(start=speeches.pop().start)
            speeches.append(own)
    return speeches


def compare_all(ours, theirs):
    for name in theirs[0]:
        compare(name, [own[name] for own in ours], [own[name] for own in theirs])


def compare(name, ours, theirs):
    ours, theirs = np.array([pair for pair in zip(ours, theirs, strict=True) if None not in pair]).T
    differences = np.subtract(ours, theirs)
    print(
        f"  {name:28} n = {len(ours)}, r = {np.corrcoef(ours, theirs)[0, 1]:.3f}, reference {np.mean(theirs):.2f}, "
        f"mean difference {differences.mean():+.2f}, mean absolute difference {np.abs(differences).mean():.2f}",
        flush=True,
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for table in (praat, syllables, turns):
            if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
                table(Path(scratch))
