"""From a corpus to a calibrated checkpoint. The test split is never read."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from madle.checkpoint import Checkpoint
from madle.corpora.example import Example
from madle.corpora.records import Corpus
from madle.errors import MadleError
from madle.model.encoders.base import Extractor
from madle.training.baselines import fit_baselines
from madle.training.evaluate import calibrated, with_versions
from madle.training.jobs import Job, Start, forget, run_locally
from madle.training.metrics import Scored, measure
from madle.training.predict import outcome_of
from madle.training.recipe import Recipe
from madle.training.speakers import folds_of, record_of, shareable_record, speakers_of, without

SPARE_SPEAKERS = 1000  # from this many, one fold is held out for good, in place of cross-validation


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
    corpus: Corpus,
    examples: Sequence[Example],
    recipe: Recipe,
    extractor: Extractor,
    seed: int,
    out: Path,
    start: Start | None = None,
) -> Checkpoint:
    """`examples` are the train and dev splits, as features of `extractor`. `start` was trained on none of them."""
    jobs = _plan(examples, recipe, seed, start)
    results = run_locally(jobs)
    shipped = jobs[0]
    network, probe = results[0].model(recipe, extractor.width)
    model = Checkpoint(network, recipe.front_end, extractor=extractor, probe=probe)

    baselines = [fit_baselines(job.train) for job in jobs]
    scored = [
        Scored(example, outcome_of(model, example, prediction), own_baselines, prediction.probe_score)
        for job, result, own_baselines in zip(jobs, results, baselines, strict=True)
        for example, prediction in zip(job.held_out, result.predictions, strict=True)
    ]
    model = calibrated(model, scored, corpus.name)
    model.trained_on = record_of([*shipped.train, *shipped.dev])
    unscored = sum(not example.scorable for example in examples)
    model.card = {
        "corpus": corpus.name,
        "terms": corpus.terms or "not stated",
        "scale": corpus.scale,
        "speakers": len(speakers_of(shipped.train)),
        "speech_hours": round(sum(example.facts.speech_seconds for example in shipped.train) / 3600, 2),
        "recipe": recipe.flat(),
        "seed": seed,
        "baselines": baselines[0],
        "cross_validation": measure(model, scored, unscored) if scored else None,
    }
    if start:
        earlier = Checkpoint.load(start.path)
        model.trained_on += shareable_record(earlier)
        model.card["adapted_from"] = {
            "id": earlier.id,
            **{name: earlier.card.get(name) for name in ("corpus", "terms")},
        }
    model.save(out)
    forget(jobs)
    return model


def _plan(examples: Sequence[Example], recipe: Recipe, seed: int, start: Start | None) -> list[Job]:
    """The first job's weights are shipped. The held-out recordings of all of them calibrate it."""
    pool, dev = split_for_selection(recipe, examples, seed)
    folds = folds_of(pool, recipe.folds, seed)
    if len(folds) == 1:
        raise MadleError("one speaker cannot be cross-validated; add speakers, or use --set folds=0")
    jobs = [Job(recipe, seed, without(pool, fold), dev, with_versions(fold), start=start) for fold in folds]
    if folds and len(speakers_of(pool)) >= SPARE_SPEAKERS:
        return [replace(jobs[0], keeps_weights=True)]
    return [Job(recipe, seed, pool, dev, keeps_weights=True, start=start), *jobs]
