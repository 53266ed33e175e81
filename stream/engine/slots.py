"""Where each live stream's model state is stored, and the fastest way to step it on this device."""

from collections.abc import Sequence
from copy import copy, deepcopy

import torch
from torch import Tensor

from madle.errors import MadleError
from madle.kernels import Backend
from madle.model.banks import Banks, GrowingBanks, PooledBanks
from madle.model.config import WIDTH
from madle.model.memory import DYNAMIC_WIDTH
from madle.model.network import Network, Stepped
from madle.model.reading import Reading
from madle.model.state import State
from madle.support.device import CPU
from madle.support.export import Stage, exported
from madle.support.graphs import GPU_BATCH, Replayed

CPU_BATCH = 32  # more no longer fit a core's cache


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
        self._device, self._capacity = device, capacity
        self._free = list(range(capacity, 0, -1))  # slot 0 takes the zeros that fill a graph's batch

        self.state = State.zeros(network.config, 0, device)
        is_pooled = device != CPU or backend == "triton"
        self.banks: Banks = PooledBanks(network.config, device, backend) if is_pooled else GrowingBanks(network.config)
        self._run: Stage = self.step_tensors
        self._replays = backend == "auto" and device != CPU
        if backend == "auto" and device == CPU:
            _export_layers(self.network, feature_shape)
        self.reserve(1)
        if self._replays:  # Triton compiles for each size, which would later hold up live streams
            for power in range(min(2 * capacity - 1, GPU_BATCH).bit_length()):
                self._run(torch.zeros(2**power, dtype=torch.int64), torch.zeros(2**power, *feature_shape))

    @property
    def free(self) -> int:
        return len(self._free)

    def acquire(self) -> int:
        """The slot last released, or else the lowest. Its memory is taken when it is first stepped."""
        return self._free.pop()

    @torch.inference_mode()
    def release(self, slot: int) -> None:
        """Nothing of one stream is left for the next."""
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
        """One segment's features for each of these different slots."""
        self.reserve(max(slots))
        summaries, *outputs = self._run(
            torch.tensor(slots).to(self._device), torch.stack(list(features)).to(self._device)
        )
        return list(map(Reading, summaries.cpu().numpy(), *(output.tolist() for output in outputs)))

    def step_tensors(self, slots: Tensor, features: Tensor) -> Stepped:
        return self.network.step(features, self.state, self.banks, slots)


def _export_layers(network: Network, feature_shape: tuple[int, int]) -> None:
    """Put ONNX Runtime behind the two methods of `Network.step` that hold weights."""
    config = network.config

    def before_retrieval(size: int) -> list[Tensor]:
        state = State.zeros(config, size, CPU)
        state.seen += torch.arange(size)
        return [torch.randn(size, *feature_shape), *state.tensors()]

    def after_retrieval(size: int) -> list[Tensor]:
        return [torch.randn(size, WIDTH), torch.randn(size, config.top_k, WIDTH), torch.randn(size, DYNAMIC_WIDTH)]

    advance = exported(network, "advance", before_retrieval, vars(config))
    score = exported(network, "score", after_retrieval, vars(config))
    vars(network).update(advance=advance, score=lambda *branches: score(*branches)[0])
