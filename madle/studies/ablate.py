"""Train every row of some tables over several seeds, and compare each with the full model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from madle.corpora.example import Example, labelled
from madle.errors import MadleError
from madle.evidence.scale import Scale
from madle.evidence.verdict import RESAMPLES
from madle.studies.tables import TABLES, Row
from madle.training.jobs import Job, Runner
from madle.training.metrics import Array, speaker_weights, with_interval
from madle.training.recipe import Recipe
from madle.training.speakers import folds_of, without
from madle.training.train import split_for_selection

HELD_OUT_FOLDS = 4  # without a dev split, a quarter of the training speakers serve as one


def run_study(
    names: Sequence[str],
    examples: Sequence[Example],
    scale: Scale,
    recipe: Recipe,
    seeds: int,
    run: Runner,
    compute: str = "auto",
) -> dict[str, list[dict[str, Any]]]:
    """For each table, a record for each row on dev, and on test if `examples` hold that split."""
    train, dev, test = ([e for e in examples if e.recording.split == split] for split in ("train", "dev", "test"))
    if not dev and train:
        dev = folds_of(train, HELD_OUT_FOLDS, 0)[0]
        train = without(train, dev)
    # If the recipe picks an epoch, it does so on training speakers, so that dev stays unseen.
    train, choosing = split_for_selection(recipe, train, 0)
    held_out = [example for example in [*dev, *test] if example.scorable]
    is_test = np.array([example.recording.split == "test" for example in held_out], bool)
    if is_test.all():
        raise MadleError("no dev speaker has the 10 s of speech that an estimate needs; see why with madle corpus")

    def jobs_of(row: Row) -> list[Job]:
        own = recipe.with_settings(row.overrides)
        if own.loss == "mae":  # the same run as beta = 0
            own = replace(own, loss="smooth_l1", beta=0.0)
        return [Job(own, [scale], seed, train, choosing, held_out, compute=compute) for seed in range(seeds)]

    jobs = {job.key: job for name in names for row in TABLES[name].rows for job in jobs_of(row)}
    results = dict(zip(jobs, run(list(jobs.values())), strict=True))
    labels = np.array(labelled(held_out, 0)[1])
    speakers = np.array([example.recording.speaker for example in held_out])

    def errors_of(row: Row) -> Array:
        scores = [[scale.clamp(own.scores[-1][0]) for own in results[job.key].predictions] for job in jobs_of(row)]
        errors: Array = np.array(scores) - labels
        return errors

    full = errors_of(Row("", ""))
    constant = np.tile(np.median(labelled(train, 0)[1]) - labels, (seeds, 1))
    return {
        name: [
            {
                "split": split,
                "row": row.name,
                "speakers": len(set(speakers[chosen])),
                **compare(errors[:, chosen], full[:, chosen], speakers[chosen].tolist()),
                "quoted_mae": row.quoted_mae,
                "quoted_rmse": row.quoted_rmse,
            }
            for split, chosen in (("dev", ~is_test), ("test", is_test))
            if chosen.any()
            for row, errors in [
                *((row, errors_of(row)) for row in TABLES[name].rows),
                (Row("Training median", ""), constant),
            ]
        ]
        for name in names
    }


def compare(errors: Array, full: Array, speakers: Sequence[str]) -> dict[str, Any]:
    """Both are [seeds, recordings]. The difference is paired, and its interval resamples speakers and seeds."""
    seeds = len(errors)
    by_speaker = speaker_weights(speakers)
    by_seed = np.vstack([np.ones(seeds), np.random.default_rng(1).multinomial(seeds, [1 / seeds] * seeds, RESAMPLES)])
    differences = ((by_seed @ (abs(errors) - abs(full))) * by_speaker).sum(1) / (seeds * by_speaker.sum(1))
    difference = with_interval(differences)
    assert difference is not None
    record: dict[str, Any] = {"seeds": seeds}
    for name, values in (("mae", abs(errors).mean(1)), ("rmse", np.sqrt((errors**2).mean(1)))):
        record[name] = round(float(values.mean()), 3)
        record[f"{name}_sd"] = round(float(values.std(ddof=1)), 3) if seeds > 1 else None
    low, high = difference["interval"]
    return record | {"mae_difference": difference["value"], "difference_low": low, "difference_high": high}
