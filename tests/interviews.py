"""Interviews on one microphone, put together from real parts: voices, turn timings, rooms and noise."""

import csv
from collections import defaultdict, deque
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.signal import oaconvolve

from madle.audio.container import load_file
from madle.audio.grid import BLOCK, FrontEndConfig
from madle.listening.listener import Listener
from madle.listening.pipeline import listen, shared_analyser
from madle.speakers.marks import Marks, as_lead
from tests.real import data
from tests.speech import RATE

# No training and no choice of a threshold may use these actors.
HELD_OUT = [f"r{number:02}" for number in range(9, 17)]
MOODS = {
    "interviewer": ("neutral", "calm", "happy", "surprised", "disgusted"),
    "participant": ("neutral", "calm", "calm_strong", "sad", "sad_strong", "happy"),
}
SEATS = [  # the interviewer's and the participant's
    ("office_left", "office_right"),
    ("living_room", "living_room"),
    ("office_front", "office_front"),
    ("bedroom", "bedroom"),
]
NOISES = ("rain_2", "rain_1", "helicopter_1", "fire_1", "rain_3")
SAMPLE = 10 * RATE


class Interview(NamedTuple):
    sample: np.ndarray  # of the interviewer, with none of the audio's sentences
    audio: np.ndarray
    turns: list  # (start, end, who), which may overlap


@cache
def _sound(name):
    return load_file(data(name))


@cache
def _studio():
    with data("studio/voices.csv").open() as file:
        return list(csv.DictReader(file))


def gender(name):
    return next(row["gender"] for row in _studio() if row["speaker"] == name)


def actor(name, role, random):
    """An actor's sentences in the moods of a role, shuffled. A loud mood stays only a little louder."""
    sentences = []
    for row in _studio():
        if row["speaker"] == name and row["mood"] in MOODS[role]:
            sentences += np.split(_sound(f"studio/{row['path']}"), np.array(row["cuts"].split(), int))
    random.shuffle(sentences)
    return np.concatenate([sentence * sentence.std() ** -0.7 for sentence in sentences])


def read_rttm(name):
    """Each recording's turns, as (start, end, speaker) in time order."""
    turns = defaultdict(list)
    for line in data(name).read_text(encoding="utf-8").splitlines():
        _, recording, _, start, length, _, _, speaker, *_ = line.split()
        turns[recording].append((float(start), float(start) + float(length), speaker))
    return {recording: sorted(own) for recording, own in turns.items()}


@cache
def _timings():
    """Those of mock consultations that the doctor opens with more than a word."""
    found = []
    for turns in read_rttm("consultations.rttm").values():
        start, end, speaker = turns[0]
        if speaker == "doctor" and end - start >= 2:
            found.append([(a, b, "interviewer" if who == "doctor" else "participant") for a, b, who in turns])
    return found


def seated(dry, seat):
    """Speech as the microphone hears it from a seat, at unit level."""
    response = _sound(f"rooms/{seat}.flac")
    onset = max(0, np.abs(response).argmax() - 20)
    wet = oaconvolve(dry, response[onset : onset + RATE // 2])[: len(dry)]
    return wet / wet[dry != 0].std()


def recorded(sound, number):
    """With the noise of room `number`, 30 dB down, at an ordinary level."""
    noise = _sound(f"noise/{NOISES[number % len(NOISES)]}.flac")
    return (0.04 * (sound + np.resize(noise, len(sound)) * (0.03 / noise.std()))).astype(np.float32)


def alone(voice, number, role="interviewer"):
    """One person in a role's seat of room `number`."""
    return recorded(seated(voice, SEATS[number % len(SEATS)][role == "participant"]), number)


def interview(interviewer, participant, number, seconds=120):
    """Two people's speech, dealt out to a real consultation's turns. The participant is up to 6 dB quieter."""
    random = np.random.default_rng(number)
    timing = _timings()[random.integers(len(_timings()))]
    turns = [(start, min(end, seconds), who) for start, end, who in timing if start < seconds]
    voices = {"interviewer": interviewer[SAMPLE:], "participant": participant}
    gains = {"interviewer": 1, "participant": 10 ** (random.uniform(-6, 0) / 20)}
    room = np.zeros(seconds * RATE, np.float32)
    for role, seat in zip(voices, SEATS[number % len(SEATS)], strict=True):
        speaking = np.zeros(len(room), bool)
        for start, end, who in turns:
            speaking[round(start * RATE) : round(end * RATE)] |= who == role
        if speaking.any():
            dry = np.zeros_like(room)
            dry[speaking] = np.resize(voices[role], speaking.sum())
            room += gains[role] * seated(dry, seat)
    return Interview(alone(interviewer[:SAMPLE], number), recorded(room, number), turns)


def cast(actors, number):
    """An interviewer, a participant, and a stranger of the interviewer's gender. Four pairs in five share a gender."""
    random = np.random.default_rng(number)
    interviewer = actors[number % len(actors)]
    others = [str(name) for name in random.permutation(actors) if name != interviewer]
    alike = [name for name in others if gender(name) == gender(interviewer)]
    participant = alike.pop() if number % 5 else next(name for name in others if name not in alike)
    return interviewer, participant, alike[0]


def acted(actors, number, seconds=120):
    """Interview `number` among some actors, and a stranger's sample from the same room."""
    random = np.random.default_rng(number)
    roles = ("interviewer", "participant", "interviewer")
    asking, answering, stranger = (
        actor(name, role, random) for name, role in zip(cast(actors, number), roles, strict=True)
    )
    return interview(asking, answering, number, seconds), alone(stranger[:SAMPLE], number)


def spoken(turns, who, samples):
    """For each sample, whether it lies in a turn of this person and of nobody else."""
    own, others = np.zeros((2, samples), bool)
    for start, end, speaker in turns:
        (own if speaker == who else others)[round(start * RATE) : round(end * RATE)] = True
    return own & ~others


def conversations():
    """Two real clips of the same two men, with each as the interviewer. The sample is from the other clip."""
    turns = read_rttm("meetings/turns.rttm")
    for clip, other in (("dev00", "dev01"), ("dev01", "dev00")):
        for interviewer in ("MEE009", "MEE012"):
            source = _sound(f"meetings/{other}.flac")
            sample = source[spoken(turns[other], interviewer, len(source))][:SAMPLE]
            roles = [(a, b, "interviewer" if who == interviewer else "participant") for a, b, who in turns[clip]]
            yield f"{clip}, {interviewer} asks", Interview(sample, _sound(f"meetings/{clip}.flac"), roles)


def heard(audio, sample=None, first=None, voice_model=None, solo=False):
    """The front end's last update. With no sample of the interviewer, `first` or `solo`, the speech is unmarked."""
    lead = as_lead(np.zeros(0, np.float32) if sample is None else sample)
    unsampled = [(0, "participant")] if solo else []
    marks = Marks(unsampled if sample is None else [(0, "interviewer"), (len(lead) / RATE, "auto")], first)
    listener = Listener(FrontEndConfig(), marks, len(lead) // BLOCK)
    return deque(listen([lead, audio], listener, shared_analyser(voice_model)), maxlen=1)[0]


def tally(talk, speech, interviewer_speech):
    """Seconds of detected speech, overlaps aside: [counted, all] by [the participant's, the interviewer's]."""
    size = len(talk.audio)
    counted, other = (spoken([(*span, "") for span in spans], "", size) for spans in (speech, interviewer_speech))
    people = [spoken(talk.turns, who, size) for who in ("participant", "interviewer")]
    return np.array([[(found & own).sum() for own in people] for found in (counted, counted | other)]) / RATE


def kept_and_leaked(tallies):
    counted, everything = np.sum(tallies, 0)
    return counted / np.maximum(everything, 1e-9)
