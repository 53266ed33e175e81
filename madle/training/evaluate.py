"""A trained model on speakers that it never met: `madle eval` and `madle calibrate`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from madle.checkpoint import Checkpoint
from madle.corpora.example import Example
from madle.corpora.records import Corpus, Note
from madle.corpora.roster import enrolled
from madle.errors import MadleError
from madle.evidence.calibration import calibrate
from madle.evidence.familiarity import learn_familiarity
from madle.evidence.outcome import AS_RECORDED
from madle.training.fit import best_device
from madle.training.metrics import Scored, measure
from madle.training.predict import flags_of, outcome_of, predict
from madle.training.speakers import is_record_elsewhere, met_before, record_of, shareable_record, speakers_of

# Test-split figures from the paper's tables II and III.
QUOTED = {"DAIC-WOZ": {"mae": 4.31, "rmse": 5.49}, "E-DAIC": {"mae": 4.68, "rmse": 5.72}}


def unseen(model: Checkpoint, corpus: Corpus, examples: Sequence[Example], by_id: bool) -> list[Example]:
    """Leave out, with a note, every speaker that the weights were trained or selected on."""
    if by_id and is_record_elsewhere(model.trained_on):
        raise MadleError(
            "this model comes from a format 1 checkpoint, and only the cache that converted it knows its training "
            "speakers; if none of these is among them, add --new-speakers"
        )
    seen = met_before(examples, model.trained_on, by_id)
    if seen and seen == speakers_of(examples):
        cure = "use other speakers"
        if met_before(examples, model.trained_on, by_id=False) != seen:
            cure += ", or --new-speakers if these only share their ids"
        raise MadleError(f"the model was trained on all {len(seen)} of these speakers, so none can count; {cure}")
    corpus.notes += [Note("left out", speaker, "the model was trained on this speaker") for speaker in sorted(seen)]
    if by_id and model.format > 1 and not enrolled(model.trained_on):
        text = "only its audio was compared with these speakers'; to compare ids too, run madle corpus on its corpus"
        corpus.notes.append(Note("noticed", "the model", text))
    return [example for example in examples if example.recording.speaker not in seen]


def with_versions(examples: Sequence[Example]) -> list[Example]:
    """The recordings and their altered copies that have enough speech for an estimate."""
    return [own for example in examples if example.scorable for own in (example, *example.copies) if own.scorable]


def calibrated(model: Checkpoint, scored: Sequence[Scored], corpus_name: str) -> Checkpoint:
    """The same weights, with all their evidence from these held-out scores."""
    outcomes = [item.outcome for item in scored]
    calibration = calibrate(outcomes, corpus_name)
    familiarity = learn_familiarity(list(filter(calibration.speaks_for, outcomes)), model.front_end.segment_seconds)
    met = record_of(item.example for item in scored if item.example.channel == AS_RECORDED)
    return replace(model, calibration=calibration, familiarity=familiarity, calibrated_on=met)


def _scored(model: Checkpoint, examples: Sequence[Example]) -> list[Scored]:
    if not any(example.scorable for example in examples):
        raise MadleError("no recording has the 10 s of speech that an estimate needs; see why with madle corpus")
    network, scored = model.network.to(best_device()), []
    for example in with_versions(examples):
        prediction = predict(network, model.probe, example)
        outcome = outcome_of(model, example, prediction)
        scored.append(Scored(example, outcome, model.card["baselines"], prediction.probe_score))
    return scored


def _prediction(model: Checkpoint, item: Scored) -> dict[str, Any]:
    recording, seconds, score = item.example.recording, item.example.seconds, round(item.outcome.scores[-1], 2)
    flags = flags_of(model, item.example)[-1]
    return {
        "speaker": recording.speaker,
        "file": recording.audio[0].name,
        "score": recording.score,
        "phq8": score,
        "interval": model.calibration.interval(score, seconds, flags),
        "validated": model.calibration.validated,
        "quality": flags,
    }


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
        **measure(model, scored, sum(not example.scorable for example in examples)),
        "quoted_from_paper": QUOTED.get(corpus.name),
        "notes": [vars(note) for note in corpus.notes],
        "predictions": [_prediction(model, item) for item in scored],
    }


def recalibrate(model: Checkpoint, corpus: Corpus, examples: Sequence[Example]) -> Checkpoint:
    """The same weights, with intervals and evidence from `examples` alone."""
    scored = _scored(model, examples)
    local = calibrated(model, scored, corpus.name)
    measures = measure(local, scored, sum(not example.scorable for example in examples))
    card = {**model.card, "local_calibration": {"corpus": corpus.name, **measures}}
    return replace(local, card=card, trained_on=shareable_record(model))
