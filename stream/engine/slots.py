"""The model's incremental step: one new segment for each of many streams, whose state lives in slots.

A step reads a stream's GRU state, last embedding, attention window, running sum and bank. It never
recomputes history. This file needs only torch and NumPy on a GPU.
"""

import math
import mmap
from collections.abc import Callable, Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from madle.audio.grid import MEL_BANDS, Floats
from madle.errors import MadleError
from madle.kernels import Backend, cosine_topk
from madle.kernels.selfcheck import faulty_kernels
from madle.model.backbone import Recurrent
from madle.model.config import WIDTH, WINDOW
from madle.model.memory import DYNAMIC_WIDTH, fill_places
from madle.model.network import Network
from madle.model.transformer import HEADS
from madle.results.messages import Reading
from madle.stream.engine.cuda_graphs import Replayed

EARLIER = WINDOW - 1
CPU_BATCH = 32  # more no longer fit a core's cache

Stage = Callable[..., Sequence[Tensor]]


def choose_device(compute: str) -> torch.device:
    if compute not in ("auto", "cpu", "cuda"):
        raise MadleError(f"compute cannot be {compute!r}; choose auto, cpu or cuda")
    has_cuda = compute != "cpu" and torch.cuda.is_available()
    if compute == "cuda" and not has_cuda:
        raise MadleError("PyTorch finds no CUDA device; use --compute cpu")
    return torch.device("cuda" if has_cuda else "cpu")


class Slots:
    """With `backend="auto"`, a CPU runs the layers in ONNX Runtime, and a GPU replays CUDA graphs with
    the Triton kernels. The other backends run eager PyTorch around that form of the kernels."""

    def __init__(
        self, network: Network, capacity: int, frames: int, device: torch.device, backend: Backend = "auto"
    ) -> None:
        if obstacles := network.config.streaming_obstacles():
            raise MadleError(
                f"a model with {', '.join(obstacles)} has no incremental step and cannot stream; use madle score"
            )
        if device.type == "cuda" and backend != "torch" and (faulty := faulty_kernels(device)):
            raise MadleError(f"the Triton kernel {faulty[0]} differs from its reference on this GPU; use --compute cpu")
        network = network if device.type == "cpu" else deepcopy(network).to(device)
        self.network, self.device, self._backend = network, device, backend
        self._free = list(reversed(range(capacity)))
        config, slots = network.config, capacity + 1  # the last takes the padding of a graph's batch

        self.count = torch.zeros(slots, dtype=torch.int64, device=device)
        self.hidden = self._zeros(slots, config.layers, WIDTH)
        self.previous = self._zeros(slots, WIDTH)
        self.keys = self._zeros(slots, HEADS, EARLIER, DYNAMIC_WIDTH // HEADS)
        self.values = self._zeros(*self.keys.shape)
        self.token_sum = self._zeros(slots, DYNAMIC_WIDTH)
        rows = math.ceil(config.bank_size / 64) * 64  # so that each slot's bank starts on a page
        self.norms = self._zeros(slots, rows)
        self.bank = self._zeros(slots, rows, WIDTH)  # unit rows, in a ring; `self._pages` is now its memory
        # Row n hides the places of the window that are empty after n tokens.
        self._masks = torch.full((EARLIER + 1, EARLIER), -torch.inf, device=device).triu()

        self._advance: Stage = self.advance
        self._score: Stage = lambda *branches: [network.score(*branches)]
        self._run: Stage = self.step_tensors
        mel = torch.zeros(1, frames, MEL_BANDS, device=device)
        if backend == "auto" and device.type == "cpu":
            state = [tensor[:1].clone() for tensor in (self.hidden, self.previous, self.keys, self.values, self._masks)]
            self._advance = _compiled(self._advance, mel, *state)
            branches = (torch.zeros(1, WIDTH), torch.zeros(1, config.top_k, WIDTH), torch.zeros(1, DYNAMIC_WIDTH))
            self._score = _compiled(self._score, *branches)
        elif backend == "auto":
            self._run = Replayed(self.step_tensors, [torch.tensor([capacity], device=device), mel], capacity)

    def _zeros(self, *shape: int) -> Tensor:
        """On a CPU, pages cost memory only once they are written."""
        if self.device.type != "cpu":
            return torch.zeros(shape, device=self.device)
        self._pages = mmap.mmap(-1, 4 * math.prod(shape), mmap.MAP_PRIVATE)
        if hasattr(mmap, "MADV_NOHUGEPAGE"):
            self._pages.madvise(mmap.MADV_NOHUGEPAGE)
        return torch.frombuffer(self._pages, dtype=torch.float32).view(shape)

    @property
    def free(self) -> int:
        return len(self._free)

    def acquire(self) -> int:
        return self._free.pop()

    @torch.inference_mode()
    def release(self, slot: int) -> None:
        """Wipe the slot: nothing of one stream is left for the next."""
        self.bank[slot, : int(self.count[slot]) + 1] = 0
        for state in (self.count, self.hidden, self.previous, self.keys, self.values, self.token_sum, self.norms):
            state[slot] = 0
        if self.device.type == "cpu":
            size = self.bank[slot].nbytes
            self._pages.madvise(mmap.MADV_DONTNEED, slot * size, size)
        self._free.append(slot)

    @property
    def best_batch(self) -> int:
        return CPU_BATCH if self.device.type == "cpu" else len(self.count)

    @torch.inference_mode()
    def step(self, slots: Sequence[int], segments: Sequence[Floats]) -> list[Reading]:
        """One segment [frames, 80] for each of these different slots."""
        inputs = (torch.from_numpy(np.array(part)).to(self.device) for part in (slots, segments))
        return list(map(Reading, *(result.tolist() for result in self._run(*inputs))))

    def step_tensors(self, slots: Tensor, mel: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The fields of a `Reading`. State is changed last, so a step that fails can be run again."""
        config = self.network.config
        seen, token_sum, *state = (
            tensor.index_select(0, slots)
            for tensor in (self.count, self.token_sum, self.hidden, self.previous, self.keys, self.values)
        )
        count, tokens = seen + 1, seen - 1  # n segments have n - 1 differences
        mask = self._masks.index_select(0, tokens.clamp(0, EARLIER))
        x, unit, norm, hidden, token, key, value = self._advance(mel, *state, mask)
        query = hidden[:, -1]

        newest = seen % config.bank_size
        self.bank[slots, newest], self.norms[slots, newest] = unit, norm
        lengths = count.clamp(max=config.bank_size)
        similarity, rows = cosine_topk(
            query, self.bank, lengths, config.top_k, self._backend, slots=slots, unit_rows=True
        )
        places = slots[:, None], fill_places(rows)
        token_sum += token * seen.clamp(max=1)[:, None]
        dynamics = token_sum / seen.clamp(min=1)[:, None]
        [score] = self._score(query, self.bank[places] * self.norms[places][..., None], dynamics)

        oldest = tokens % EARLIER  # a first segment's false token lands in the place that is unmasked last
        self.keys[slots, :, oldest], self.values[slots, :, oldest] = key, value
        for tensor, new in (
            (self.hidden, hidden),
            (self.previous, x),
            (self.token_sum, token_sum),
            (self.count, count),
        ):
            tensor.index_copy_(0, slots, new)
        segment = seen[:, None] - (newest[:, None] - places[1]) % config.bank_size
        return count, score, segment, similarity

    def advance(
        self, mel: Tensor, hidden: Tensor, previous: Tensor, keys: Tensor, values: Tensor, mask: Tensor
    ) -> tuple[Tensor, ...]:
        """All that comes before retrieval, as a pure function."""
        network = self.network
        assert isinstance(network.backbone, Recurrent) and network.dynamic is not None
        x = network.encoder(mel)
        norm = (x * x).sum(-1, keepdim=True).sqrt() + 1e-30
        dynamic = network.dynamic.step(torch.stack([previous, x], 1), keys, values, mask, self._backend)
        return x, x / norm, norm[:, 0], network.backbone.step(x, hidden), *dynamic


def _compiled(stage: Stage, *examples: Tensor) -> Stage:
    from madle.graph import to_onnx_runtime

    run = to_onnx_runtime(stage, *examples)
    return lambda *tensors: [torch.from_numpy(array) for array in run(*(tensor.numpy() for tensor in tensors))]
