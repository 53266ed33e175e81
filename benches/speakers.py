"""How well two people are told apart: python -m benches.speakers [--count N] [--voice-model FILE]

No voice here was used to train the encoder or to choose a threshold. With --manifest FILE, it instead
writes the manifest that `madle train-voices` made the bundled encoder from.
"""

import argparse
import csv
import time
from pathlib import Path

import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from madle.audio.blocks import BlockCutter
from madle.audio.container import load_file
from madle.audio.grid import BLOCK_CELLS, BLOCK_SECONDS, CELL_SECONDS, MIN_SPEECH_SECONDS
from madle.listening.analyser import AnalyserState
from madle.listening.detector import SPEECH_ON
from madle.listening.pipeline import BATCH_BLOCKS, shared_analyser
from madle.speakers.rttm import joined_turns
from madle.training.tables import markdown
from tests.interviews import HELD_OUT, acted, actor, alone, conversations, heard, kept_and_leaked, tally
from tests.real import data
from tests.speech import RATE

TABLES = ("control/manifest.csv", "eatd/manifest.csv", "studio/voices.csv")
# Speakers of the train splits whom the encoder leaves out, so that thresholds can be chosen on them.
FOR_THRESHOLDS = [
    *(f"s{number:04}" for number in (36, 594, 1027, 1309, 2022, 2129, 2242, 2402, 2799, 8002, 9609, 9616, 9630, 9646)),
    *(f"t_{number}" for number in (1, 10, 13, 29, 40, 47, 55, 68, 79, 104)),
]


def recordings(split):
    """(path, speaker) of one split of all the corpora. Every actor who is not held out is a training speaker."""
    for table in map(data, TABLES):
        with table.open(encoding="utf-8") as file:
            for row in csv.DictReader(file):
                if row.get("split", "held out" if row["speaker"] in HELD_OUT else "train") == split:
                    yield table.parent / row["path"], row["speaker"]


def write_training_manifest(path):
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [(audio, speaker, "train", 0) for audio, speaker in recordings("train") if speaker not in FOR_THRESHOLDS]
        csv.writer(file).writerows([("path", "speaker", "split", "score"), *rows])


def speech_blocks(audio, voice_model):
    """The numbers of the blocks that hold speech, and those blocks."""
    cutter, state, blocks = BlockCutter(), AnalyserState(), []
    cutter.add(audio)
    while cutter.ready:
        [(more, state)] = shared_analyser(voice_model)([cutter.take(BATCH_BLOCKS)], [state])
        blocks += more
    return {number: block for number, block in enumerate(blocks) if max(block.speech) >= SPEECH_ON}


def two_means(talk, voice_model):
    """The plain method, with hindsight and the same prints. Gives the participant's and the interviewer's spans.

    Windows of 1.3 s go to the nearer of two means, which start at the sample and at the windows least like it.
    """

    def unit(vectors):
        return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)

    blocks = speech_blocks(talk.audio, voice_model)
    prints = np.array([block.print for block in blocks.values()])
    windows = unit(np.array([prints[max(0, place - 2) : place + 2].sum(0) for place in range(len(prints))]))
    asking = unit(sum(block.print for block in speech_blocks(talk.sample, voice_model).values()))
    answers = windows @ asking < np.quantile(windows @ asking, 0.25)
    for _ in range(20):
        answers = windows @ unit(windows[answers].sum(0)) > windows @ asking
        asking = unit(windows[~answers].sum(0))
    spans = {True: [], False: []}
    for (number, block), own in zip(blocks.items(), answers, strict=True):
        starts = number * BLOCK_SECONDS + np.arange(BLOCK_CELLS)[np.array(block.speech) >= SPEECH_ON] * CELL_SECONDS
        spans[bool(own)] += [[start, start + CELL_SECONDS] for start in starts.tolist()]
    return spans[True], spans[False]


def error_rate(talks, answers):
    """The diarization error rate and its share of confusion, with a collar of 0.25 s each side and no overlaps."""

    def annotation(turns):
        result = Annotation()
        for track, (start, end, who) in enumerate(turns):
            result[Segment(start, end), track] = who
        return result

    metric = DiarizationErrorRate(collar=0.5, skip_overlap=True)
    for talk, (speech, other) in zip(talks, answers, strict=True):
        found = joined_turns({"participant": speech, "interviewer": other})
        metric(annotation(talk.turns), annotation(found), uem=Timeline([Segment(0, len(talk.audio) / RATE)]))
    return f"{abs(metric):.1%} ({metric['confusion'] / metric['total']:.1%})"


def method_row(name, talks, updates=None, answers=None):
    answers = answers or [(update.ending.speech, update.ending.interviewer_speech) for update in updates]
    tallies = np.array([tally(talk, *answer) for talk, answer in zip(talks, answers, strict=True)])
    kept, leaked = np.array([kept_and_leaked([own]) for own in tallies]).T
    numbered = np.array([sum(end - start for start, end in speech) >= MIN_SPEECH_SECONDS for speech, _ in answers])
    withheld = np.array([bool(update.withheld) for update in updates] if updates else [False] * len(talks))
    numbered &= ~withheld
    wrong = numbered & ((kept < 0.6) | (leaked > 0.25))
    pooled = (f"{share:.1%}" for share in kept_and_leaked(tallies))
    return [
        name,
        *pooled,
        error_rate(talks, answers),
        f"{numbered.sum()} of {len(talks)}",
        str(withheld.sum()),
        str(wrong.sum()),
    ]


def method_rows(name, talks, voice_model):
    sampled = [heard(talk.audio, talk.sample, voice_model=voice_model) for talk in talks]
    yield method_row(f"{name}, with a sample", talks, sampled)
    told = [heard(talk.audio, first=talk.turns[0][2], voice_model=voice_model) for talk in talks]
    yield method_row(f"{name}, with `--first`", talks, told)
    yield method_row(f"{name}, two means", talks, answers=[two_means(talk, voice_model) for talk in talks])


def refusal_rows(interviews, voice_model):
    def row(name, cases):
        withheld = [bool(heard(*case, voice_model=voice_model).withheld) for case in cases]
        return [name, f"{sum(withheld)} of {len(withheld)} ({np.mean(withheld):.1%})"]

    yield row("Two unmarked voices", ((talk.audio,) for talk, _ in interviews))
    yield row("A stranger's sample", ((talk.audio, stranger) for talk, stranger in interviews))
    yield row("One voice: test speakers", ((load_file(path),) for path, _ in recordings("test")))
    random = np.random.default_rng(0)
    moody = (alone(actor(name, "participant", random), number) for number, name in enumerate(HELD_OUT * 2))
    yield row("One voice: an actor in six moods", ((audio,) for audio in moody))


def cost_rows(talks, voice_model):
    for name, first in (("Watching for a second voice", None), ("Separating two voices", "interviewer")):
        began = time.process_time()
        seconds = sum(heard(talk.audio, first=first, voice_model=voice_model).audio_seconds for talk in talks)
        yield [name, f"{1000 * (time.process_time() - began) / seconds:.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--voice-model")
    parser.add_argument("--manifest", type=Path)
    given = parser.parse_args()
    if given.manifest:
        return write_training_manifest(given.manifest)

    interviews = [acted(HELD_OUT, number) for number in range(given.count)]
    talks, real = [talk for talk, _ in interviews], [talk for _, talk in conversations()]
    rows = [*method_rows("Interviews", talks, given.voice_model), *method_rows("Real", real, given.voice_model)]
    header = ["", "Kept", "Leaked", "Error rate (confusion)", "Got a number", "Withheld", "From a bad split"]
    print(markdown([header, *rows]), flush=True)
    print(markdown([["Case", "Number withheld"], *refusal_rows(interviews, given.voice_model)]))
    print(markdown([["Front end", "ms of CPU a second"], *cost_rows(talks[:8], given.voice_model)]))


if __name__ == "__main__":
    main()
