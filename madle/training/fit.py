"""One model from one list of examples: seeded, and resumable after any epoch."""

import io
import math
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from madle.audio.grid import MIN_SPEECH_SECONDS
from madle.corpora.example import Example
from madle.errors import MadleError
from madle.model.network import Network
from madle.support.cache import read_entry, write_entry
from madle.training.augment import augment, mix_speakers
from madle.training.predict import predict
from madle.training.recipe import Recipe

SAVE_EVERY = 20  # seconds


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fast_products(device: torch.device, wanted: bool = True) -> torch.autocast:
    """Matrix products in bfloat16, where the hardware has them. Emulated, they are slower than float32."""
    native = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and native)


def rate_share(step: int, steps: int, warm_up: float) -> float:
    """A linear rise into a cosine decay."""
    return min(1.0, (step + 1) / max(1.0, warm_up * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


def loss_of(recipe: Recipe, scores: Tensor, labels: Tensor) -> Tensor:
    if recipe.loss == "rmse":
        return (F.mse_loss(scores, labels) + 1e-8).sqrt()
    return F.smooth_l1_loss(scores, labels, beta=recipe.beta if recipe.loss == "smooth_l1" else 0.0)  # equation 12


class Trainer:
    """It trains `start` further, or else a new network."""

    def __init__(
        self, recipe: Recipe, train: Sequence[Example], dev: Sequence[Example], seed: int, start: Network | None = None
    ) -> None:
        self.recipe, self.train, self.dev, self.seed = recipe, train, dev, seed
        self.device = best_device()
        # oneDNN keeps buffers for each shape that it meets, which for our crops adds up to gigabytes.
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
        os.environ.setdefault("LRU_CACHE_CAPACITY", "16")
        torch.manual_seed(seed)
        self.network = (_continued(recipe, train, start) if start else _network_for(recipe, train)).to(self.device)
        optimiser = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
        self.optimiser = optimiser(self.network.parameters(), weight_decay=recipe.weight_decay, fused=True)
        self.epoch = 0
        self.average: dict[str, Tensor] = {}
        self.averaged = 0
        self.best: dict[str, Tensor] = {}
        self.best_error = math.inf

    def run(self, state_file: Path | None = None, on_epoch: Callable[[int], object] | None = None) -> Network:
        """Train, going on from `state_file` if it exists. The weights come back rounded as they are saved."""
        if state_file and (stored := read_entry(state_file)):
            self._restore(torch.load(io.BytesIO(stored), self.device, weights_only=True))
        saved = time.monotonic()
        while self.epoch < self.recipe.epochs:
            self._run_epoch()
            if state_file and time.monotonic() - saved > SAVE_EVERY:
                torch.save(self._state(), buffer := io.BytesIO())
                write_entry(state_file, buffer.getvalue())
                saved = time.monotonic()
            if on_epoch:
                on_epoch(self.epoch)
        self.network.load_state_dict(self.best or self.average or self.network.state_dict())
        for parameter in self.network.parameters():
            parameter.data = parameter.data.half().float()
        return self.network.eval()

    def _run_epoch(self) -> None:
        recipe = self.recipe
        # Seeded by the epoch, so that a resumed run draws what an unbroken one would.
        random = np.random.default_rng([self.seed, self.epoch])
        torch.manual_seed(int(random.integers(2**62)))
        batches = np.array_split(random.permutation(len(self.train)), math.ceil(len(self.train) / recipe.batch_size))
        self.network.train()
        for step, batch in enumerate(batches, self.epoch * len(batches)):
            share = rate_share(step, recipe.epochs * len(batches), recipe.warm_up)
            self.optimiser.param_groups[0]["lr"] = recipe.learning_rate * share
            self._run_step([self._version_of(self.train[index], random) for index in batch], random)
        self.epoch += 1

        weights = self.network.state_dict()
        if self.epoch > (1 - recipe.averaging) * recipe.epochs:
            self.averaged += 1
            for name, value in weights.items():
                mean = self.average.setdefault(name, value.clone())
                if value.is_floating_point():
                    mean.lerp_(value, 1 / self.averaged)
        if recipe.keep == "best_dev":
            self.network.eval()
            scores = [predict(self.network, None, item).scores[-1] for item in self.dev]
            error = float(np.abs(np.subtract(scores, [item.recording.score for item in self.dev])).mean())
            if error < self.best_error:
                self.best, self.best_error = {name: value.clone() for name, value in weights.items()}, error

    def _version_of(self, example: Example, random: np.random.Generator) -> Example:
        if self.recipe.altering and example.copies and random.random() < self.recipe.altering:
            return example.copies[random.integers(len(example.copies))]
        return example

    def _run_step(self, batch: list[Example], random: np.random.Generator) -> None:
        recipe = self.recipe
        # Crops share a length and so a pass. Whole recordings take one each, which needs no padding.
        if recipe.longest_crop:
            passes = [self._crops(batch, random)]
        else:
            passes = [torch.from_numpy(example.whole())[None] for example in batch]
        labels = torch.tensor([[example.recording.score] for example in batch], device=self.device)
        scores = []
        for features in passes:
            features = features.to(self.device)
            if recipe.mixing and len(features) > 1:  # first, because a whole recording shares one channel
                features, labels = mix_speakers(features, labels, recipe.mixing)
            if recipe.gain_db or any(recipe.chances.values()):
                features = augment(features.flatten(1, 2), recipe.chances, recipe.gain_db).reshape(features.shape)
            segments = features.shape[1]
            earliest = min(segments, MIN_SPEECH_SECONDS // recipe.front_end.segment_seconds)
            ends = [*sorted(random.integers(earliest, segments + 1, recipe.prefixes).tolist()), segments]
            with fast_products(self.device, recipe.precision == "auto"):
                scores.append(self.network(features, ends))
        loss = loss_of(recipe, torch.cat(scores), labels.expand(-1, recipe.prefixes + 1))
        if not loss.isfinite():
            raise MadleError(f"training diverged in epoch {self.epoch + 1}; lower learning_rate with --set")
        self.optimiser.zero_grad()
        loss.backward()
        if recipe.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), recipe.clip_norm, foreach=True)
        self.optimiser.step()

    def _crops(self, batch: list[Example], random: np.random.Generator) -> Tensor:
        """Crops start at any row of features. Short ones are likelier."""
        recipe, (_, rows, width) = self.recipe, batch[0].facts.shape
        seconds = 1 / random.uniform(1 / recipe.longest_crop, 1 / recipe.shortest_crop)
        count = max(2, round(seconds / recipe.front_end.segment_seconds))
        crops = [example.rows(int(random.integers(example.segments * rows)), count * rows) for example in batch]
        return torch.from_numpy(np.stack(crops)).view(len(batch), count, rows, width)

    def _state(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("epoch", "average", "averaged", "best", "best_error")}
        return {"network": self.network.state_dict(), "optimiser": self.optimiser.state_dict(), **plain}

    def _restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state.pop("network"))
        self.optimiser.load_state_dict(state.pop("optimiser"))
        vars(self).update(state)


def _network_for(recipe: Recipe, train: Sequence[Example]) -> Network:
    _, rows, width = train[0].facts.shape
    network = Network.untrained(recipe.model, recipe.gate_memory, width)
    # A hundred rows from the first 30 s of some recordings.
    first = 30 * rows // recipe.front_end.segment_seconds
    sample = [example.rows(0, first)[:: max(1, first // 100)].copy() for example in train[:: len(train) // 200 + 1]]
    network.encoder.initialise(torch.from_numpy(np.concatenate(sample)))
    if recipe.rescale_head:
        labels = torch.tensor([example.recording.score for example in train])
        network.label_centre.copy_(labels.median())
        network.label_scale.copy_(labels.std(correction=0).clamp(min=1))
        network.head.weight.data *= 0.1
    return network


def _continued(recipe: Recipe, train: Sequence[Example], start: Network) -> Network:
    """A copy of a trained network. It starts without the bias that it has on these recordings."""
    network = Network(recipe.model, train[0].facts.shape[2]).eval()
    network.load_state_dict(start.state_dict())
    errors = [predict(network, None, example).scores[-1] - example.recording.score for example in train]
    network.label_centre -= float(np.median(errors))
    return network
