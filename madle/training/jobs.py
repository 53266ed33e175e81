"""A job trains one model and scores some held-out recordings with it. Jobs survive a kill.

A job's folder in the cache is named by all that decides its result. It holds the trainer's state
while the job runs, and the result when it is done.
"""

import json
import shutil
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from pathlib import Path

import torch

from madle.checkpoint import Checkpoint
from madle.corpora.features import Example
from madle.evidence.calibration import DURATIONS
from madle.support.cache import code_digest, key_of
from madle.support.files import write_text
from madle.support.parallel import progress_bar, workers
from madle.training.fit import Trainer, best_device
from madle.training.predict import predict
from madle.training.recipe import Recipe


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    seed: int
    train: Sequence[Example]
    dev: Sequence[Example] = ()  # chooses the epoch, if the recipe asks for that
    held_out: Sequence[Example] = ()
    keeps_weights: bool = False

    @property
    def key(self) -> str:
        sets = [
            [(item.file.stem, item.recording.score) for item in part] for part in (self.train, self.dev, self.held_out)
        ]
        return key_of(code_digest(), torch.__version__, self.recipe.flat(), self.seed, sets, self.keeps_weights)

    @property
    def folder(self) -> Path:
        # Beside the features, so that a worker on another machine finds the same one.
        folder = self.train[0].file.parents[1] / "runs" / self.key
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        return folder

    @property
    def weights(self) -> Path:
        return self.folder / "weights.safetensors"

    def result(self) -> list[list[float]] | None:
        """What `predict` gave for each held-out recording, if the job is done."""
        file = self.folder / "scores.json"
        return json.loads(file.read_text()) if file.exists() else None

    def run(self) -> list[list[float]]:
        if (scores := self.result()) is None:
            folder = self.folder
            trainer = Trainer(self.recipe, self.train, self.dev, self.seed)
            network = trainer.run(folder / "state.pt", lambda epoch: (folder / "epoch").write_bytes(bytes(epoch)))
            if self.keeps_weights:
                Checkpoint(network, self.recipe.front_end).save(self.weights)
            scores = [predict(network, example, DURATIONS) for example in self.held_out]
            write_text(folder / "scores.json", json.dumps(scores))
            for leftover in folder.glob("*.pt"):
                leftover.unlink()
        return scores


Runner = Callable[[Sequence[Job]], list[list[list[float]]]]


def run_locally(jobs: Sequence[Job]) -> list[list[list[float]]]:
    """Run jobs in worker processes, with one progress bar for all their epochs."""
    counters = [job.folder / "epoch" for job in jobs]  # a byte for each; Windows cannot replace a file being read

    def epochs_done() -> int:
        return sum(counter.stat().st_size for counter in counters if counter.exists())

    with progress_bar() as bar, workers(len(jobs), 1 if best_device().type == "cuda" else None) as pool:
        if epochs_done():
            bar.console.print("Resuming earlier work")
        task = bar.add_task(f"Epochs of {len(jobs)} model(s)", total=sum(job.recipe.epochs for job in jobs))
        futures = [pool.submit(job.run) for job in jobs]
        running, told = set(futures), 0
        while running:
            done, running = wait(running, 0.5, "FIRST_COMPLETED")
            bar.update(task, completed=epochs_done())
            for future in done:
                future.result()
            if not bar.console.is_terminal and (tenths := int(bar.tasks[0].percentage) // 10) > told:
                told = tenths
                bar.console.print(f"Training: {10 * tenths}%")
    return [future.result() for future in futures]


def forget(jobs: Iterable[Job]) -> None:
    for job in jobs:
        shutil.rmtree(job.folder)
