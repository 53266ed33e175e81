"""Keeping speakers apart: folds, and the record of whom a checkpoint has met."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from madle.checkpoint import Checkpoint
from madle.corpora.example import Example, labelled
from madle.corpora.roster import enrol, enrolled, id_digests
from madle.support.cache import key_of

CONVERTED = "format1"


def speakers_of(examples: Iterable[Example]) -> set[str]:
    return {example.recording.speaker for example in examples}


def folds_of(examples: Sequence[Example], count: int, seed: int) -> list[list[Example]]:
    """Disjoint groups of speakers, each with the whole range of scores. Copies of one audio stay together."""
    leader: dict[str, str] = {}

    def find(name: str) -> str:
        while leader.setdefault(name, name) != name:
            name = leader[name]
        return name

    for example in examples:
        leader[find(f"audio {example.facts.fingerprint}")] = find(example.recording.speaker)
    groups: defaultdict[str, list[Example]] = defaultdict(list)
    for example in examples:
        groups[find(example.recording.speaker)].append(example)
    shuffled = [groups[name] for name in np.random.default_rng(seed).permutation(sorted(groups))]
    ranked = sorted(shuffled, key=_mean_first_score)
    return [[example for own in ranked[fold::count] for example in own] for fold in range(min(count, len(ranked)))]


def _mean_first_score(examples: Sequence[Example]) -> float:
    scores = labelled(examples, 0)[1]
    return fmean(scores) if scores else math.inf


def without(examples: Sequence[Example], fold: Sequence[Example]) -> list[Example]:
    """Those that share no speaker with the fold. The same audio under another id is the same speaker."""
    held_out = speakers_of(fold) | _speakers_heard_in(examples, set(record_of(fold)))
    return [example for example in examples if example.recording.speaker not in held_out]


def record_of(examples: Iterable[Example]) -> list[str]:
    return sorted({example.facts.fingerprint for example in examples})


def shareable_record(model: Checkpoint) -> list[str]:
    """What a new checkpoint may say of the speakers that this one was trained on.

    Format 1 mixes digests of ids with those of audio, so all of them move to the roster, under one name.
    """
    if model.format > 1:
        return model.trained_on
    enrol(name := CONVERTED + key_of(model.trained_on), model.trained_on)
    return [name]


def is_record_elsewhere(record: Sequence[str]) -> bool:
    """Whether a part of it moved to the roster of another cache."""
    return any(name.startswith(CONVERTED) and not enrolled([name]) for name in record)


def met_before(examples: Sequence[Example], record: Sequence[str], by_id: bool = True) -> set[str]:
    """The speakers whose audio is in the record, or (with `by_id`) whose id goes with such audio."""
    known = {*record, *enrolled(record)}
    by_audio = _speakers_heard_in(examples, known)
    return by_audio | {speaker for speaker in speakers_of(examples) if by_id and id_digests(speaker) & known}


def _speakers_heard_in(examples: Sequence[Example], fingerprints: set[str]) -> set[str]:
    return speakers_of(item for item in examples if item.segments and item.facts.fingerprint in fingerprints)
