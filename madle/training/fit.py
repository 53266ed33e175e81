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
from madle.checkpoint import Checkpoint
from madle.corpora.example import Example
from madle.errors import MadleError
from madle.evidence.scale import PHQ8, Scale
from madle.model.network import Network
from madle.support.cache import read_entry, write_entry
from madle.support.device import CPU
from madle.training.augment import augment, mix_speakers
from madle.training.predict import predict
from madle.training.recipe import Recipe

SAVE_EVERY = 20  # seconds


def fast_products(device: torch.device, wanted: bool = True) -> torch.autocast:
    """Matrix products in bfloat16, where the hardware has them. Emulated, they are slower than float32."""
    native = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and native)


def rate_share(step: int, steps: int, warm_up: float) -> float:
    """A linear rise into a cosine decay."""
    return min(1.0, (step + 1) / max(1.0, warm_up * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


def loss_of(recipe: Recipe, errors: Tensor) -> Tensor:
    if recipe.loss == "rmse":
        return (errors.square().mean() + 1e-8).sqrt()
    beta = recipe.beta if recipe.loss == "smooth_l1" else 0.0
    return F.smooth_l1_loss(errors, torch.zeros_like(errors), beta=beta)  # equation 12


def labels_of(examples: Sequence[Example]) -> Tensor:
    """[len(examples), targets], with NaN for a missing score."""
    return torch.from_numpy(np.array([example.recording.scores for example in examples], np.float32))


def points_of(scales: Sequence[Scale]) -> Tensor:
    """What is to each target as one point is to PHQ-8. In these units, every target weighs alike."""
    return torch.tensor([scale.span / PHQ8.span for scale in scales])


class Trainer:
    """It trains `start` further, or else a new network."""

    def __init__(
        self,
        recipe: Recipe,
        scales: Sequence[Scale],
        train: Sequence[Example],
        dev: Sequence[Example],
        seed: int,
        device: torch.device = CPU,
        start: Checkpoint | None = None,
    ) -> None:
        self.recipe, self.train, self.dev, self.seed, self.device = recipe, train, dev, seed, device
        self.points = points_of(scales)
        # oneDNN keeps buffers for each shape that it meets, which for our crops adds up to gigabytes.
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
        os.environ.setdefault("LRU_CACHE_CAPACITY", "16")
        torch.manual_seed(seed)
        network = _continued(recipe, scales, train, start) if start else _network_for(recipe, scales, train)
        self.network = network.to(device)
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
            parameter.data.copy_(parameter.data.half())  # in place: cuDNN keeps a GRU's weights in one buffer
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
        if recipe.keep == "best_dev" and self.dev:
            self.network.eval()
            error = (_errors_at_the_end(self.network, self.dev) / self.points).abs().nanmean().item()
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
        labels = labels_of(batch).to(self.device)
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
        errors = (torch.cat(scores) - labels.nan_to_num()[:, None]) / self.points.to(self.device)
        known = errors[labels.isfinite()[:, None].expand_as(errors)]
        if not len(known):
            return
        loss = loss_of(recipe, known)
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


def _errors_at_the_end(network: Network, examples: Sequence[Example]) -> Tensor:
    """[len(examples), targets], with NaN for a missing score."""
    return torch.tensor([predict(network, None, example).scores[-1] for example in examples]) - labels_of(examples)


def _network_for(recipe: Recipe, scales: Sequence[Scale], train: Sequence[Example]) -> Network:
    _, rows, width = train[0].facts.shape
    network = Network.untrained(recipe.model, recipe.gate_memory, width, len(scales))
    # A hundred rows from the first 30 s of some recordings.
    first = 30 * rows // recipe.front_end.segment_seconds
    sample = [example.rows(0, first)[:: max(1, first // 100)].copy() for example in train[:: len(train) // 200 + 1]]
    network.encoder.initialise(torch.from_numpy(np.concatenate(sample)))
    network.label_centre.copy_(torch.tensor([scale.lowest for scale in scales]))
    network.label_scale.copy_(points_of(scales))
    if recipe.rescale_head:
        labels = labels_of(train)
        deviations = (labels - labels.nanmean(0)).square().nanmean(0).sqrt()
        network.label_centre.copy_(labels.nanmedian(0).values)
        network.label_scale.clamp_(min=deviations)
        network.head.weight.data *= 0.1
    return network


def _continued(recipe: Recipe, scales: Sequence[Scale], train: Sequence[Example], start: Checkpoint) -> Network:
    """A copy of a trained network, with a new head for each new target, and no bias on these recordings."""
    network = _network_for(recipe, scales, train).eval()
    weights, new = start.network.state_dict(), network.state_dict()
    for name in ("head.weight", "head.bias", "label_centre", "label_scale"):
        known = dict(zip(start.targets, weights[name], strict=True))
        weights[name] = torch.stack([known.get(scale.name, row) for scale, row in zip(scales, new[name], strict=True)])
    network.load_state_dict(weights)
    network.label_centre -= _errors_at_the_end(network, train).nanmedian(0).values
    return network
