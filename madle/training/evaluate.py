"""A trained model on speakers that it never met: `madle eval` and `madle calibrate`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from madle.checkpoint import Checkpoint
from madle.corpora.features import Example
from madle.corpora.records import Corpus, Note
from madle.errors import MadleError
from madle.evidence.calibration import DURATIONS, calibrate
from madle.training.fit import best_device
from madle.training.metrics import Scored, measure
from madle.training.predict import predict
from madle.training.speakers import met_before, record_of, speakers_of

# Test-split figures from the paper's tables II and III.
QUOTED = {"DAIC-WOZ": {"mae": 4.31, "rmse": 5.49}, "E-DAIC": {"mae": 4.68, "rmse": 5.72}}


def unseen(model: Checkpoint, corpus: Corpus, examples: Sequence[Example], by_id: bool) -> list[Example]:
    """Leave out, with a note, every speaker that the weights were trained or selected on."""
    seen = met_before(examples, model.trained_on, by_id)
    if seen and seen == speakers_of(examples):
        cure = "use other speakers"
        if met_before(examples, model.trained_on, by_id=False) != seen:
            cure += ", or --new-speakers if these only share their ids"
        raise MadleError(f"the model was trained on all {len(seen)} of these speakers, so none can count; {cure}")
    corpus.notes += [Note("left out", speaker, "the model was trained on this speaker") for speaker in sorted(seen)]
    return [example for example in examples if example.recording.speaker not in seen]


def _scored(model: Checkpoint, examples: Sequence[Example]) -> list[Scored]:
    if not any(example.scorable for example in examples):
        raise MadleError("no recording has the 10 s of speech that an estimate needs; see why with madle corpus")
    network = model.network.to(best_device())
    return [
        Scored(item, predict(network, item, DURATIONS), model.card["baselines"]) for item in examples if item.scorable
    ]


def evaluate(model: Checkpoint, corpus: Corpus, examples: Sequence[Example], split: str) -> dict[str, Any]:
    """`examples` come from `unseen`."""
    scored = _scored(model, examples)
    if reused := met_before(examples, model.calibrated_on, by_id=False):
        text = "also calibrated the intervals, so their coverage is not independent evidence"
        corpus.notes.append(Note("noticed", f"{len(reused)} of these speakers", text))
    return {
        "corpus": corpus.name,
        "split": split,
        "model_id": model.id,
        "validated": model.calibration.validated,
        "evidence": model.calibration.evidence,
        **measure(scored, model.calibration, len(examples) - len(scored)),
        "quoted_from_paper": QUOTED.get(corpus.name),
        "notes": [vars(note) for note in corpus.notes],
        "predictions": [
            {
                "speaker": example.recording.speaker,
                "file": example.recording.audio[0].name,
                "score": example.recording.score,
                "phq8": round(scores[-1], 2),
                "interval": model.calibration.interval(round(scores[-1], 2), example.seconds),
                "validated": model.calibration.validated,
            }
            for example, scores, _ in scored
        ],
    }


def recalibrate(model: Checkpoint, corpus: Corpus, examples: Sequence[Example]) -> Checkpoint:
    """The same weights, with intervals and evidence from `examples` alone."""
    scored = _scored(model, examples)
    calibration = calibrate([item.outcome for item in scored], corpus.name)
    local = {"corpus": corpus.name, **measure(scored, calibration, len(examples) - len(scored))}
    card = {**model.card, "local_calibration": local}
    return replace(model, calibration=calibration, card=card, calibrated_on=record_of(examples))
