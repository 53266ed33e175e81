"""What became of a corpus's rows: how many recordings and people each reason left out, and what was missing."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from madle.audio.grid import MIN_SPEECH_SECONDS
from madle.corpora.example import Example
from madle.corpora.groups import NO_GROUP, groups_of
from madle.corpora.records import NO_SCORE, SPLITS, Corpus, Exclusion

CROSS_VALIDATION = "cross-validation"  # in place of a split's name


def flow_of(
    corpus: Corpus, examples: Sequence[Example], scored: Sequence[Example], split: str, by: Sequence[str]
) -> dict[str, Any]:
    """`examples` are what was heard of the split, and `scored` those of them with a held-out estimate."""
    used = {"all": SPLITS, CROSS_VALIDATION: ("train", "dev")}.get(split, (split,))
    estimated = {id(example.recording) for example in scored}
    excluded = [
        *(
            Exclusion(own.speaker, f"it is in the {own.split} split")
            for own in corpus.recordings
            if own.split not in used
        ),
        *corpus.excluded,
        *(_unscored(example) for example in examples if id(example.recording) not in estimated),
    ]
    steps = flow(excluded, [example.recording.speaker for example in scored])
    return {"flow": steps, "missing": _missing(corpus, by)}


def flow(excluded: Sequence[Exclusion], kept: Sequence[str]) -> dict[str, Any]:
    """`kept` are the speakers of the other recordings. A person is lost by the reason that takes their last."""
    left = Counter([*kept, *(exclusion.speaker for exclusion in excluded)])
    listed, steps = {"recordings": left.total(), "people": len(left)}, []
    for reason in dict.fromkeys(exclusion.reason for exclusion in excluded):
        lost, people = Counter(exclusion.speaker for exclusion in excluded if exclusion.reason == reason), len(left)
        left -= lost
        steps.append({"reason": reason, "recordings": lost.total(), "people": people - len(left)})
    return {"listed": listed, "left_out": steps, "analysed": {"recordings": left.total(), "people": len(left)}}


def _unscored(example: Example) -> Exclusion:
    reason = "it only trained the model" if example.scorable else f"it has under {MIN_SPEECH_SECONDS} s of speech"
    return Exclusion(example.recording.speaker, reason)


def _missing(corpus: Corpus, by: Sequence[str]) -> list[dict[str, Any]]:
    """Scores count among all rows with a recording, and the rest among those that also have a score."""
    recordings = corpus.recordings
    none_at_all = sum(exclusion.reason == NO_SCORE for exclusion in corpus.excluded)
    found = [
        {"variable": name, "missing": none_at_all + corpus.lacking(target), "of": none_at_all + len(recordings)}
        for target, name in enumerate(corpus.targets)
    ]
    others = {"gender": sum(recording.gender is None for recording in recordings)}
    if not corpus.visit_problem:
        others["visit"] = sum(recording.visit is None for recording in recordings)
    others |= {heading: groups_of(recordings, heading).count(NO_GROUP) for heading in by}
    return found + [{"variable": name, "missing": count, "of": len(recordings)} for name, count in others.items()]
