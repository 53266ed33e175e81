"""From a corpus to a calibrated checkpoint. The test split is never read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from madle.checkpoint import Checkpoint
from madle.corpora.example import Example, labelled
from madle.corpora.groups import check_hold_out, groups_of
from madle.corpora.records import Corpus
from madle.errors import MadleError
from madle.evidence.scale import Scale, scale_of
from madle.model.encoders.base import Extractor
from madle.results.describe import listed
from madle.training.baselines import fit_baselines
from madle.training.jobs import Job, Start, forget, run_locally
from madle.training.measure import for_a_card, measure
from madle.training.recipe import Recipe
from madle.training.scored import Scored, calibrated, with_versions
from madle.training.speakers import folds_of, record_of, shareable_record, speakers_of, without

SPARE_SPEAKERS = 1000  # from this many, one fold is held out for good, in place of cross-validation


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    seed: int = 0
    start: Start | None = None  # which was trained on none of the speakers
    hold_out: str | None = None  # a heading, whose groups are the folds
    compute: str = "auto"


def scales_for(corpus: Corpus, examples: Sequence[Example]) -> list[Scale]:
    scales = []
    for target, name in enumerate(corpus.targets):
        labels = labelled(examples, target)[1]
        if len(set(labels)) < 2:
            raise MadleError(
                f"the training recordings have {len(set(labels))} different score(s) for {name}; it needs two"
            )
        scales.append(scale_of(name, labels))
    return scales


def split_for_selection(recipe: Recipe, examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """The recordings to train on, and those that choose the epoch. Without a choice, dev trains too."""
    usable = [example for example in examples if example.segments]
    if len(speakers_of(usable)) < 3:
        raise MadleError(f"only {len(speakers_of(usable))} training speaker(s) have speech; see why with madle corpus")
    if recipe.keep == "last":
        return usable, []
    dev = [example for example in usable if example.recording.split == "dev"] or folds_of(usable, 5, seed)[0]
    if len(dev) == len(usable):
        raise MadleError("no speaker of the train split has speech; see why with madle corpus")
    return without(usable, dev), dev


def train(
    corpus: Corpus, examples: Sequence[Example], extractor: Extractor, plan: Plan, out: Path
) -> tuple[Checkpoint, list[Scored]]:
    """`examples` are the train and dev splits, as features of `extractor`. Their held-out scores come back too."""
    jobs = _jobs(corpus, examples, plan)
    results = run_locally(jobs)
    shipped = jobs[0]
    network, probe = results[0].model(plan.recipe, extractor.width, len(shipped.scales))
    model = Checkpoint(network, plan.recipe.front_end, extractor=extractor, probe=probe)

    baselines = [fit_baselines(job.train, job.scales) for job in jobs]
    scored = [
        Scored(example, prediction, own_baselines)
        for job, result, own_baselines in zip(jobs, results, baselines, strict=True)
        for example, prediction in zip(job.held_out, result.predictions, strict=True)
    ]
    whose = f"{corpus.name}, one {plan.hold_out} held out at a time" if plan.hold_out else corpus.name
    model = calibrated(model, shipped.scales, scored, whose)
    model.trained_on = record_of([*shipped.train, *shipped.dev])
    measures = measure(model, scored, examples, [plan.hold_out] if plan.hold_out else [])
    model.card = {
        **_card(corpus, plan, shipped),
        "folds": sum(bool(job.held_out) for job in jobs),
        "baselines": baselines[0],
        "cross_validation": for_a_card(measures) if scored else None,
    }
    if plan.start:
        earlier = Checkpoint.load(plan.start.path)
        model.trained_on += shareable_record(earlier)
        model.card["adapted_from"] = {
            "id": earlier.id,
            **{name: earlier.card.get(name) for name in ("corpus", "terms")},
        }
    model.save(out)
    forget(jobs)
    return model, scored


def _card(corpus: Corpus, plan: Plan, shipped: Job) -> dict[str, Any]:
    return {
        "corpus": corpus.name,
        "terms": corpus.terms or "not stated",
        "scale": corpus.scale or f"{listed([scale.title for scale in shipped.scales])}, as the corpus gives it",
        "speakers": len(speakers_of(shipped.train)),
        "recordings": len(shipped.train),
        "speech_hours": round(sum(example.facts.speech_seconds for example in shipped.train) / 3600, 2),
        "headings": corpus.headings,
        "version": version("madle"),
        "recipe": plan.recipe.flat(),
        "seed": plan.seed,
        "hold_out": plan.hold_out,
    }


def _jobs(corpus: Corpus, examples: Sequence[Example], plan: Plan) -> list[Job]:
    """The first job's weights are shipped. The held-out recordings of all of them calibrate it."""
    pool, dev = split_for_selection(plan.recipe, examples, plan.seed)
    scales = scales_for(corpus, [*pool, *dev])
    whole = Job(plan.recipe, scales, plan.seed, pool, dev, keeps_weights=True, start=plan.start, compute=plan.compute)
    folds = _groups(pool, plan.hold_out) if plan.hold_out else folds_of(pool, plan.recipe.folds, plan.seed)
    if len(folds) == 1:
        raise MadleError("one speaker cannot be cross-validated; add speakers, or use --set folds=0")
    jobs = [
        replace(whole, train=without(pool, fold), held_out=with_versions(fold), keeps_weights=False) for fold in folds
    ]
    if plan.hold_out:  # the held-out group must not choose the epoch either
        jobs = [replace(job, dev=_outside(dev, fold, plan.hold_out)) for job, fold in zip(jobs, folds, strict=True)]
    for job in (whole, *jobs):
        if bare := [scale.title for target, scale in enumerate(scales) if not labelled(job.train, target)[1]]:
            what = f"one {plan.hold_out}" if plan.hold_out else "one fold"
            raise MadleError(f"with {what} held out, no speaker with a score for {bare[0]} is left to train on")
    if folds and len(speakers_of(pool)) >= SPARE_SPEAKERS and not plan.hold_out:
        return [replace(jobs[0], keeps_weights=True)]
    return [whole, *jobs]


def _groups(examples: Sequence[Example], heading: str) -> list[list[Example]]:
    recordings = [example.recording for example in examples]
    check_hold_out(recordings, heading)
    groups: dict[str, list[Example]] = {}
    for example, name in zip(examples, groups_of(recordings, heading), strict=True):
        groups.setdefault(name, []).append(example)
    return list(groups.values())


def _outside(dev: Sequence[Example], fold: Sequence[Example], heading: str) -> list[Example]:
    held_out, *names = groups_of([example.recording for example in (fold[0], *dev)], heading)
    return [example for example, name in zip(dev, names, strict=True) if name != held_out]
