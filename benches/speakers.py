"""How well two people are told apart: python -m benches.speakers [--count N] [--voice-model FILE]

No voice here was used to train the encoder or to choose a threshold. With --alone FILE..., it instead counts
false alarms in pieces of long recordings of one voice. With --manifest FILE, it writes the manifest that
`madle train-voices` made the bundled encoder from.
"""

import argparse
import csv
import time
from functools import partial
from itertools import pairwise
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
from tests.interviews import HELD_OUT, acted, actor, alone, conversations, heard, interview, kept_and_leaked, tally
from tests.real import data
from tests.speech import RATE

TABLES = ("control/manifest.csv", "eatd/manifest.csv", "studio/voices.csv")
SPEAKER_FLAGS = {"multiple_voices", "unclear_speakers"}
FLAG_HEADER = ["Case", "Number withheld", "Flagged"]
FIRST_SEED = 3000  # take new seeds for final figures whenever a rule has changed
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


def flag_row(name, updates):
    """How many recordings lose their number, and how many get a flag about speakers, and so no severity."""
    verdicts = [(update.withheld is not None, not SPEAKER_FLAGS.isdisjoint(update.quality)) for update in updates]
    return [name, *(f"{sum(own)} of {len(own)} ({np.mean(own):.1%})" for own in zip(*verdicts, strict=True))]


def unseen_interviews(prefix, count):
    """Between test speakers of one corpus, each with at least 40 s. Each brings their own microphone's sound."""
    voices = [load_file(path) for path, speaker in recordings("test") if speaker.startswith(prefix)]
    voices, random = [voice for voice in voices if len(voice) >= 40 * RATE], np.random.default_rng(0)
    for number in range(FIRST_SEED, FIRST_SEED + count):
        yield interview(*(voices[index] for index in random.choice(len(voices), 2, replace=False)), number)


def announced(voices, seconds):
    """Each voice, with so many seconds of the next one's in its middle."""
    for voice, other in pairwise(voices):
        yield np.insert(voice, len(voice) // 2, other[: seconds * RATE] * (voice.std() / other.std()))


def two_voice_rows(interviews, hear):
    yield flag_row("Two unmarked voices: actors", (hear(talk.audio) for talk, _ in interviews))
    for corpus, prefix in (("speechocean762", "s"), ("EATD", "v")):
        talks = unseen_interviews(prefix, len(interviews) // 2)
        yield flag_row(f"Two unmarked voices: {corpus}", (hear(talk.audio) for talk in talks))
    real = [talk for _, talk in conversations()][::2]
    yield flag_row("Two unmarked voices: real clips", (hear(talk.audio) for talk in real))
    yield flag_row("Two actors under `--solo`", (hear(talk.audio, solo=True) for talk, _ in interviews))
    yield flag_row("A stranger's sample", (hear(talk.audio, stranger) for talk, stranger in interviews))


def one_voice_rows(hear):
    voices = [load_file(path) for path, _ in recordings("test")]
    yield flag_row("One voice: test speakers", map(hear, voices))
    yield flag_row("The same under `--solo`", (hear(voice, solo=True) for voice in voices))
    long, short = ([voice for voice in voices if (len(voice) >= 60 * RATE) == own] for own in (True, False))
    yield flag_row("Those of a minute or more", map(hear, long))
    for name, chosen in (("Those", long), ("The shorter ones", short)):
        yield flag_row(f"{name}, repeated for 10 minutes", (hear(np.resize(voice, 600 * RATE)) for voice in chosen))
    random = np.random.default_rng(FIRST_SEED)
    moody = (alone(actor(name, "participant", random), number) for number, name in enumerate(HELD_OUT * 3))
    yield flag_row("One voice: an actor in six moods", map(hear, moody))
    for seconds in (12, 20):
        cases = announced(long[:41], seconds)
        yield flag_row(f"{seconds} s of another voice under `--solo`", (hear(audio, solo=True) for audio in cases))


def length_rows(paths, hear):
    voices = [load_file(path) for path in paths]
    for minutes in (1, 2, 5, 10):
        size = 60 * minutes * RATE
        pieces = (voice[end - size : end] for voice in voices for end in range(size, len(voice), size))
        yield flag_row(f"One voice for {minutes} min", map(hear, pieces))


def cost_rows(talks, hear):
    for name, told in (("Marked", {"solo": True}), ("Unmarked", {}), ("Separated", {"first": "interviewer"})):
        began = time.process_time()
        seconds = sum(hear(talk.audio, **told).audio_seconds for talk in talks)
        yield [name, f"{1000 * (time.process_time() - began) / seconds:.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=80)
    parser.add_argument("--voice-model")
    parser.add_argument("--alone", type=Path, nargs="+")
    parser.add_argument("--manifest", type=Path)
    given = parser.parse_args()
    if given.manifest:
        return write_training_manifest(given.manifest)
    hear = partial(heard, voice_model=given.voice_model)
    if given.alone:
        return print(markdown([FLAG_HEADER, *length_rows(given.alone, hear)]))

    # The cast is rotated, or each actor would always ask from the same seat.
    numbers = range(FIRST_SEED, FIRST_SEED + given.count)
    interviews = [acted(np.roll(HELD_OUT, number // len(HELD_OUT)).tolist(), number) for number in numbers]
    talks, real = [talk for talk, _ in interviews], [talk for _, talk in conversations()]
    rows = [*method_rows("Interviews", talks, given.voice_model), *method_rows("Real", real, given.voice_model)]
    header = ["", "Kept", "Leaked", "Error rate (confusion)", "Got a number", "Withheld", "From a bad split"]
    print(markdown([header, *rows]), flush=True)
    print(markdown([FLAG_HEADER, *two_voice_rows(interviews, hear), *one_voice_rows(hear)]))
    print(markdown([["Front end", "ms of CPU a second"], *cost_rows(talks[:8], hear)]))


if __name__ == "__main__":
    main()
