"""From a corpus to a calibrated checkpoint. The test split is never read."""

from collections.abc import Sequence
from pathlib import Path

from madle.checkpoint import Checkpoint
from madle.corpora.features import Example
from madle.corpora.records import Corpus
from madle.errors import MadleError
from madle.evidence.calibration import calibrate
from madle.training.baselines import fit_baselines
from madle.training.jobs import Job, forget, run_locally
from madle.training.metrics import Scored, measure
from madle.training.recipe import Recipe
from madle.training.speakers import folds_of, record_of, speakers_of, without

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


def train(corpus: Corpus, examples: Sequence[Example], recipe: Recipe, seed: int, out: Path) -> Checkpoint:
    """`examples` are the train and dev splits."""
    pool, dev = split_for_selection(recipe, examples, seed)
    folds = folds_of(pool, recipe.folds, seed)
    if len(folds) == 1:
        raise MadleError("one speaker cannot be cross-validated; add speakers, or use --set folds=0")
    spare = bool(folds) and len(speakers_of(pool)) >= SPARE_SPEAKERS
    jobs = [
        Job(recipe, seed, without(pool, fold), dev, [example for example in fold if example.scorable], spare)
        for fold in (folds[:1] if spare else folds)
    ]
    if not spare:
        jobs.insert(0, Job(recipe, seed, pool, dev, keeps_weights=True))
    results = run_locally(jobs)

    baselines = [fit_baselines(job.train) for job in jobs]
    scored = [
        Scored(example, scores, own)
        for job, result, own in zip(jobs, results, baselines, strict=True)
        for example, scores in zip(job.held_out, result, strict=True)
    ]
    model = Checkpoint.load(jobs[0].weights)
    model.calibration = calibrate([item.outcome for item in scored], corpus.name)
    model.trained_on = record_of([*jobs[0].train, *dev])
    model.calibrated_on = record_of(item.example for item in scored)
    unscored = sum(not example.scorable for example in examples)
    model.card = {
        "corpus": corpus.name,
        "terms": corpus.terms or "not stated",
        "scale": corpus.scale,
        "speakers": len(speakers_of(jobs[0].train)),
        "speech_hours": round(sum(example.speech_seconds for example in jobs[0].train) / 3600, 2),
        "recipe": recipe.flat(),
        "seed": seed,
        "baselines": baselines[0],
        "cross_validation": measure(scored, model.calibration, unscored) if scored else None,
    }
    model.save(out)
    forget(jobs)
    return model
