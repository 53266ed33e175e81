"""What `madle corpus` says of a corpus."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from madle.corpora.example import Example, labelled
from madle.corpora.records import SPLITS, Corpus
from madle.evidence.scale import PHQ8, published_scale


def recording_facts(corpus: Corpus, example: Example) -> dict[str, Any]:
    recording, scores = example.recording, dict(zip(corpus.targets, example.recording.scores, strict=True))
    return {
        "speaker": recording.speaker,
        "split": recording.split,
        "score": scores.get(PHQ8.name),
        "scores": scores,
        "gender": recording.gender,
        "visit": recording.visit and recording.visit.name,
        "file": recording.audio[0].name,
        **{name: getattr(example.facts, name) for name in ("speech_seconds", "quality", "corrections")},
    }


def overview(corpus: Corpus, examples: Sequence[Example]) -> str:
    """A table for each target, of the recordings that have its score."""
    people = len({example.recording.speaker for example in examples})
    lines = [f"{corpus.name}: {len(examples)} recordings of {people} speakers."]
    if renamed := [f"{ours}={theirs}" for ours, theirs in corpus.headings.items() if ours != theirs.lower()]:
        lines.append(f"Columns: {', '.join(renamed)}.")
    for target, name in enumerate(corpus.targets):
        scale = published_scale(name)
        cut_off = scale and scale.cut_off
        lines.append(f"Scores: {corpus.scale or (scale.title if scale else name)}.")
        lines.append(
            "split  speakers  recordings  speech (h)  median score" + (f"  scores >= {cut_off}" if cut_off else "")
        )
        for split in SPLITS:
            own, scores = labelled((example for example in examples if example.recording.split == split), target)
            if own:
                speakers = len({example.recording.speaker for example in own})
                hours = sum(example.facts.speech_seconds for example in own) / 3600
                high = f"  {sum(score >= cut_off for score in scores):12d}" if cut_off else ""
                lines.append(f"{split:5s}  {speakers:8d}  {len(own):10d}  {hours:10.2f}  {median(scores):12.4g}{high}")
    return "\n".join(lines)
