"""A job trains one model and scores some held-out recordings with it. Jobs survive a kill.

A job's folder in the cache is named by all that decides its result. It holds the trainer's state
while the job runs, and the result when it is done.
"""

import io
import json
import shutil
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch
from filelock import FileLock, Timeout

from madle.checkpoint import Checkpoint
from madle.corpora.example import Example
from madle.evidence.scale import Scale
from madle.model.network import Network
from madle.model.tally import Probe
from madle.support.cache import code_digest, key_of, read_entry, write_entry
from madle.support.device import choose_device
from madle.support.parallel import progress_bar, workers
from madle.training.fit import Trainer
from madle.training.predict import Prediction, predict
from madle.training.probe import fit_probe
from madle.training.recipe import Recipe


class Start(NamedTuple):
    """A checkpoint to train further."""

    path: Path
    id: str


class Done(NamedTuple):
    predictions: list[Prediction]  # of the held-out recordings
    weights: bytes  # empty unless the job keeps them

    def model(self, recipe: Recipe, feature_width: int, targets: int) -> tuple[Network, Probe | None]:
        state, probe = torch.load(io.BytesIO(self.weights), "cpu", weights_only=True)
        network = Network(recipe.model, feature_width, targets).eval().requires_grad_(False)
        network.load_state_dict(state)
        return network, Probe(*(part.numpy() for part in probe)) if probe else None


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    scales: Sequence[Scale]  # of the targets, in the order of the recordings' scores
    seed: int
    train: Sequence[Example]
    dev: Sequence[Example] = ()  # chooses the epoch, if the recipe asks for that
    held_out: Sequence[Example] = ()
    keeps_weights: bool = False
    start: Start | None = None
    compute: str = "auto"

    @property
    def key(self) -> str:
        parts = (self.train, self.dev, self.held_out)
        sets = [[(item.file.name, item.recording.speaker, item.recording.scores) for item in part] for part in parts]
        code = [code_digest(), torch.__version__]
        settings = [self.recipe.flat(), [vars(scale) for scale in self.scales], self.seed]
        return key_of(code, settings, sets, self.keeps_weights, self.start and self.start.id)

    @property
    def folder(self) -> Path:
        # Beside the features, so that a worker on another machine finds the same one.
        return self.train[0].file.parents[1] / "runs" / self.key

    def lock(self) -> FileLock:
        """Identical commands have identical jobs. One runs each, while the other waits for its result."""
        self.folder.parent.mkdir(mode=0o700, exist_ok=True)
        return FileLock(self.folder.with_suffix(".lock"))

    def run(self) -> Done:
        file = self.folder / "result"
        with self.lock():
            if (result := read_entry(file)) is None:
                file.parent.mkdir(exist_ok=True)
                write_entry(file, result := self._train())
                (file.parent / "state").unlink(missing_ok=True)
        predictions, _, weights = result.partition(b"\n")
        return Done([Prediction(*fields) for fields in json.loads(predictions)], weights)

    def _train(self) -> bytes:
        """The predictions as a line of JSON, then the weights."""
        folder, config = self.folder, self.recipe.model
        start = Checkpoint.load(self.start.path) if self.start else None
        trainer = Trainer(self.recipe, self.scales, self.train, self.dev, self.seed, choose_device(self.compute), start)
        network = trainer.run(folder / "state", lambda epoch: (folder / "epoch").write_bytes(bytes(epoch)))
        probe = None
        if config.is_pretrained or config.probe_share:
            starts = [_probe_row(start, scale.name) for scale in self.scales]
            probe = fit_probe(network, self.train, bool(self.recipe.altering), starts)
        weights = io.BytesIO()
        if self.keeps_weights:
            torch.save([network.state_dict(), probe and list(map(torch.from_numpy, probe))], weights)
        predictions = [predict(network, probe, example) for example in self.held_out]
        return json.dumps(predictions).encode() + b"\n" + weights.getvalue()


def _probe_row(model: Checkpoint | None, target: str) -> Probe | None:
    if not (model and model.probe and target in model.targets):
        return None
    return Probe(*(part[model.targets.index(target)] for part in model.probe))


Runner = Callable[[Sequence[Job]], list[Done]]


def run_locally(jobs: Sequence[Job]) -> list[Done]:
    """Run jobs in worker processes, with one progress bar for all their epochs."""
    counters = [job.folder / "epoch" for job in jobs]  # a byte for each; Windows cannot replace a file being read

    def epochs_done() -> int:
        epochs = 0
        for counter in counters:
            with suppress(FileNotFoundError):
                epochs += counter.stat().st_size
        return epochs

    device = choose_device(jobs[0].compute).type  # checked here, so that a fallback is announced once
    jobs = [replace(job, compute=device) for job in jobs]
    with progress_bar() as bar, workers(len(jobs), 1 if device == "cuda" else None) as pool:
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
        with suppress(Timeout), job.lock().acquire(blocking=False):
            shutil.rmtree(job.folder, ignore_errors=True)
