"""Where each live stream's model state is stored, and the fastest way to step it on this device."""

from collections.abc import Sequence
from copy import copy, deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from madle.errors import MadleError
from madle.kernels import Backend
from madle.model.banks import Banks, GrowingBanks, PooledBanks
from madle.model.config import WIDTH
from madle.model.memory import DYNAMIC_WIDTH
from madle.model.network import LONGEST_RUN, Network, Stepped
from madle.model.reading import Reading
from madle.model.state import Change, State
from madle.support.device import CPU
from madle.support.export import Stage, exported, with_methods
from madle.support.graphs import GPU_BATCH, Replayed

CPU_BATCH = 32  # more no longer fit a core's cache
MOST_ROUNDING = 0.015  # of a score, in a trial of 8-bit products; a model that is moved more runs in float32
SAME_FEATURES = 2e-4  # log Mel values that differ by less do so only by rounding


class StepAhead(NamedTuple):
    slot: int
    features: Tensor
    change: Change
    readings: list[Reading]

    def is_of(self, slots: Sequence[int], features: Sequence[Tensor]) -> bool:
        is_alone = len(features) == 1 and slots[0] == self.slot
        return is_alone and bool(np.abs(features[0].numpy() - self.features.numpy()).max() < SAME_FEATURES)


class Slots:
    """With `backend="auto"`, a CPU runs the layers in ONNX Runtime, and a GPU replays CUDA graphs with
    the Triton kernels. The other backends run eager PyTorch around that form of the kernels."""

    def __init__(
        self,
        network: Network,
        capacity: int,
        feature_shape: tuple[int, int],
        device: torch.device = CPU,
        backend: Backend = "auto",
    ) -> None:
        if obstacles := network.config.streaming_obstacles():
            raise MadleError(
                f"a model with {', '.join(obstacles)} has no incremental step and cannot stream; use madle score"
            )
        self.network = copy(network) if device == CPU else deepcopy(network).to(device)
        self.network.backend = backend
        self.best_batch = CPU_BATCH if device == CPU else GPU_BATCH
        self.longest_run = LONGEST_RUN if device == CPU else 1  # each length would be a graph of its own
        self._device, self._capacity = device, capacity
        self._free = list(range(capacity, 0, -1))  # slot 0 takes the zeros that fill a graph's batch

        self.state = State.zeros(network.config, 0, device)
        is_pooled = device != CPU or backend == "triton"
        self.banks: Banks = PooledBanks(network.config, device, backend) if is_pooled else GrowingBanks(network.config)
        self._run: Stage = self.step_tensors
        self._ahead: StepAhead | None = None
        self._replays = backend == "auto" and device != CPU
        if backend == "auto" and device == CPU:
            self.network = _with_exported_layers(self.network, feature_shape)
        self.reserve(1)
        if self._replays:  # Triton compiles for each size, which would later hold up live streams
            for power in range(min(2 * capacity - 1, GPU_BATCH).bit_length()):
                self._run(torch.zeros(2**power, dtype=torch.int64), torch.zeros(2**power, 1, *feature_shape))

    @property
    def free(self) -> int:
        return len(self._free)

    def acquire(self) -> int:
        """The slot last released, or else the lowest. Its memory is taken when it is first stepped."""
        return self._free.pop()

    @torch.inference_mode()
    def release(self, slot: int) -> None:
        """Nothing of one stream is left for the next."""
        self._ahead = None
        if slot < len(self.state.seen):
            self.state.wipe(slot)
            self.banks.wipe(slot)
        self._free.append(slot)

    @torch.inference_mode()
    def reserve(self, slot: int) -> None:
        """Hold memory for all slots up to this one. It grows by half at a time, since each move is a copy."""
        if slot < len(self.state.seen):
            return
        slots = 1 + min(slot + slot // 2, self._capacity)
        if self._replays:  # graphs hold the old addresses; new ones are captured as they are needed
            self._run = Replayed(self.step_tensors, self._device)
        self.banks.reserve(slots)
        self.state = self.state.with_slots(slots)

    @torch.inference_mode()
    def step(self, slots: Sequence[int], features: Sequence[Tensor]) -> list[Reading]:
        """Equally many segments for each of these different slots. Features and readings go slot after slot."""
        self.reserve(max(slots))
        ahead, self._ahead = self._ahead, None
        if ahead and ahead.is_of(slots, features):
            self.state.apply(torch.tensor(slots), ahead.change)
            return ahead.readings
        inputs = torch.tensor(slots), torch.stack(list(features)).unflatten(0, (len(slots), -1))
        return _readings(self._run(*(tensor.to(self._device) for tensor in inputs)))

    @torch.inference_mode()
    def step_ahead(self, slot: int, features: Tensor) -> None:
        """On a CPU: do the work of the next `step` now. It is dropped unless that step has the same features."""
        self.reserve(slot)
        stepped, change = self.network.try_step(features[None, None], self.state, self.banks, torch.tensor([slot]))
        self._ahead = StepAhead(slot, features, change, _readings(stepped))

    def step_tensors(self, slots: Tensor, features: Tensor) -> Stepped:
        return self.network.step(features, self.state, self.banks, slots)


def _readings(stepped: Sequence[Tensor]) -> list[Reading]:
    summaries, *outputs = stepped
    return list(map(Reading, summaries.cpu().numpy(), *(output.tolist() for output in outputs)))


@torch.no_grad()
def _with_exported_layers(network: Network, feature_shape: tuple[int, int]) -> Network:
    """With ONNX Runtime behind the two methods of `Network.step` that hold weights."""
    config, generator = network.config, torch.Generator().manual_seed(0)

    def before_retrieval(size: int) -> list[Tensor]:
        state = State.zeros(config, size, CPU)
        state.seen += torch.arange(size)
        return [torch.randn(size, size, *feature_shape, generator=generator), *state.tensors()]

    def after_retrieval(size: int) -> list[Tensor]:
        shapes = [(WIDTH,), (config.top_k, WIDTH), (DYNAMIC_WIDTH,)]
        return [torch.randn(size, *shape, generator=generator) for shape in shapes]

    # The encoder and the GRU decide the top-K choice, so they are never rounded.
    score = exported(network, "score", after_retrieval, vars(config), eight_bit=["adapter", "fusion"])
    trial = after_retrieval(16)
    bears_rounding = (score(*trial)[0] - network.score(*trial)).abs().max() <= MOST_ROUNDING
    if not bears_rounding:
        score = exported(network, "score", after_retrieval, vars(config))
    rounded = ["dynamic.block"] if bears_rounding else []
    advance = exported(network, "advance", before_retrieval, vars(config), eight_bit=rounded)
    return with_methods(network, advance=advance, score=lambda *branches: score(*branches)[0])
