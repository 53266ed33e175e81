"""Keeping speakers apart: folds, and the record of whom a checkpoint has met."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from madle.corpora.features import Example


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
        leader[find(f"audio {example.fingerprint}")] = find(example.recording.speaker)
    groups: defaultdict[str, list[Example]] = defaultdict(list)
    for example in examples:
        groups[find(example.recording.speaker)].append(example)
    shuffled = [groups[name] for name in np.random.default_rng(seed).permutation(sorted(groups))]
    ranked = sorted(shuffled, key=lambda own: own[0].recording.score)
    return [[example for own in ranked[fold::count] for example in own] for fold in range(min(count, len(ranked)))]


def without(examples: Sequence[Example], fold: Sequence[Example]) -> list[Example]:
    held_out = speakers_of(fold)
    return [example for example in examples if example.recording.speaker not in held_out]


def _digests(example: Example) -> tuple[str, str]:
    """Of the speaker's id and of the audio. A checkpoint is shared, so it holds no id in the clear."""
    return hashlib.sha256(example.recording.speaker.casefold().encode()).hexdigest()[:16], example.fingerprint


def record_of(examples: Iterable[Example]) -> list[str]:
    return sorted({digest for example in examples for digest in _digests(example)})


def met_before(examples: Sequence[Example], record: Sequence[str], by_id: bool = True) -> set[str]:
    """The speakers whose audio, or (with `by_id`) whose id, is in the record."""
    known = set(record)
    return speakers_of(
        item
        for item in examples
        if (by_id and _digests(item)[0] in known) or (item.segments and item.fingerprint in known)
    )
