"""A trained model on speakers that it never met: `madle eval` and `madle calibrate`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from madle.checkpoint import Checkpoint
from madle.corpora.example import Example, labelled
from madle.corpora.flow import CROSS_VALIDATION, flow_of
from madle.corpora.records import Corpus, Note
from madle.corpora.roster import enrolled
from madle.errors import MadleError
from madle.evidence.scale import PHQ8, Scale, published_scale, scale_of
from madle.results.messages import evidence_of, summary
from madle.results.narrator import shown_score
from madle.training.measure import for_a_card, measure
from madle.training.predict import flags_of, predict
from madle.training.scored import Scored, calibrated, with_versions
from madle.training.speakers import is_record_elsewhere, met_before, shareable_record, speakers_of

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
        cure = "use other speakers (for these, madle train --report without --from gives the cross-validation)"
        if met_before(examples, model.trained_on, by_id=False) != seen:
            cure += ", or add --new-speakers if these only share their ids"
        raise MadleError(f"the model was trained on all {len(seen)} of these speakers, so none can count; {cure}")
    for example in examples:
        if example.recording.speaker in seen:
            corpus.leave_out(example.recording.speaker, "the model was trained on this speaker")
    if by_id and model.format > 1 and not enrolled(model.trained_on):
        text = "only its audio was compared with these speakers'; to compare ids too, run madle corpus on its corpus"
        corpus.notes.append(Note("noticed", "the model", text))
    return [example for example in examples if example.recording.speaker not in seen]


def evaluate(
    model: Checkpoint, corpus: Corpus, examples: Sequence[Example], split: str, by: Sequence[str], device: torch.device
) -> dict[str, Any]:
    """`examples` come from `unseen`."""
    scored = [item._replace(flags=flags_of(model, item.example)) for item in _scored(model, examples, device)]
    if reused := met_before(examples, model.calibrated_on, by_id=False):
        text = "also calibrated the intervals, so their coverage is not independent evidence"
        corpus.notes.append(Note("noticed", f"{len(reused)} of these speakers", text))
    for target, scale in enumerate(model.scales):
        if beyond := sum(not scale.holds(label) for label in labelled(examples, target)[1]):
            text = f"{beyond} score(s) lie outside the model's range, {scale.range_text}, where no interval reaches"
            corpus.notes.append(Note("noticed", scale.title, text))
    return evaluation(model, corpus, examples, scored, split, by)


def evaluation(
    model: Checkpoint,
    corpus: Corpus,
    examples: Sequence[Example],
    scored: Sequence[Scored],
    split: str,
    by: Sequence[str],
) -> dict[str, Any]:
    """All that the terminal and the report say of held-out scores."""
    measures, about = measure(model, scored, examples, by), summary(model)
    recorded = [item for item in scored if not item.is_copy]
    return {
        "corpus": corpus.name,
        "split": split,
        "model_id": model.id,
        "validated": about["validated"],
        "evidence": evidence_of(model),
        **measures,
        "quoted_from_paper": QUOTED.get(corpus.name) if split != CROSS_VALIDATION else None,
        **flow_of(corpus, examples, [item.example for item in recorded], split, by),
        "notes": [vars(note) for note in corpus.notes],
        "predictions": [_prediction(model, item) for item in recorded],
    }


def recalibrate(model: Checkpoint, corpus: Corpus, examples: Sequence[Example], device: torch.device) -> Checkpoint:
    """The same weights, with intervals and evidence from `examples` alone. A target without labels has none."""
    scored = _scored(model, examples, device)
    scales = [_widened(scale, labelled(examples, target)[1]) for target, scale in enumerate(model.scales)]
    local = calibrated(model, scales, scored, corpus.name)
    measures = for_a_card(measure(local, scored, examples))
    card = {**model.card, "local_calibration": {"corpus": corpus.name, **measures}}
    return replace(local, card=card, trained_on=shareable_record(model))


def _widened(scale: Scale, labels: Sequence[float]) -> Scale:
    if published_scale(scale.name) or all(map(scale.holds, labels)):
        return scale
    return scale_of(scale.name, [scale.lowest, scale.highest, *labels])


def _scored(model: Checkpoint, examples: Sequence[Example], device: torch.device) -> list[Scored]:
    if not any(example.scorable for example in examples):
        raise MadleError("no recording has the 10 s of speech that an estimate needs; see why with madle corpus")
    network = model.network.to(device)
    return [Scored(own, predict(network, model.probe, own), model.card["baselines"]) for own in with_versions(examples)]


def _prediction(model: Checkpoint, item: Scored) -> dict[str, Any]:
    """`score`, `phq8`, `interval` and `validated` repeat what `labels` and `scores` say of PHQ-8."""
    recording, seconds = item.example.recording, item.example.seconds
    flags = item.flags[-1] if item.flags else model.calibration.objections(item.example.facts.quality)
    labels = dict(zip(model.targets, recording.scores, strict=True))
    values = zip(model.calibrations, item.prediction.scores[-1], strict=True)
    scores = {own.scale.name: shown_score(own, value, seconds, flags) for own, value in values}
    phq8 = scores.get(PHQ8.name)
    return {
        "speaker": recording.speaker,
        "file": recording.audio[0].name,
        "visit": recording.visit and recording.visit.name,
        "visit_order": recording.visit and recording.visit.order,
        "gender": recording.gender,
        "speech_seconds": seconds,
        "score": labels.get(PHQ8.name),
        "phq8": phq8["value"] if phq8 else None,
        "interval": phq8["interval"] if phq8 else None,
        "validated": phq8["validated"] if phq8 else False,
        "labels": labels,
        "scores": scores,
        "quality": flags,
    }
