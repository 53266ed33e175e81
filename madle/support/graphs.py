"""Replay a function of batches as CUDA graphs, so that a stage costs one launch."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from madle.support.export import Method, Stage

GPU_BATCH = 512  # the most rows in a graph, which bounds the memory that it holds

Replay = Callable[[], Sequence[Tensor]]


def capture(call: Replay, pool: object = None) -> Replay:
    """`call` as a graph, whose results are overwritten by the next replay. Without a GPU it is just `call`."""
    if not torch.cuda.is_available():
        return call
    # cuDNN would round to TF32, which moves the detector's decisions and the top-K choice.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        warm_up = torch.cuda.Stream()
        warm_up.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(warm_up):  # kernels compile, and libraries allocate, outside the graph
            for _ in range(2):
                call()
        torch.cuda.current_stream().wait_stream(warm_up)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool):  # type: ignore[arg-type]
            results = call()

    def replay(_keeps_inputs_alive: object = call) -> Sequence[Tensor]:
        graph.replay()
        return results

    return replay


class Graph(NamedTuple):
    inputs: list[Tensor]
    replay: Replay


class Replayed:
    """`function` on `device`, for inputs from any device. A graph is captured when a shape first comes.

    Batches are filled up to a power of two with rows of zeros, on which the function must do no harm. The first axis
    of each result must be a multiple of the batch's.
    """

    def __init__(self, function: Stage, device: torch.device) -> None:
        self._function, self._device = function, device
        self._graphs: dict[tuple[tuple[int, ...], ...], Graph] = {}
        self._pool = torch.cuda.graph_pool_handle() if torch.cuda.is_available() else None

    @torch.inference_mode()
    def __call__(self, *batch: Tensor) -> list[Tensor]:
        rows = len(batch[0])
        if rows > GPU_BATCH:
            parts = map(self, *(values.split(GPU_BATCH) for values in batch))
            return [torch.cat(results) for results in zip(*parts, strict=True)]
        size = 1 << (rows - 1).bit_length()
        graph = self._graph(batch, size)
        for buffer, values in zip(graph.inputs, batch, strict=True):
            buffer[:rows].copy_(values)
            buffer[rows:].zero_()
        # The graphs share their memory, so the next replay of any of them would overwrite the results.
        return [result[: len(result) // size * rows].clone() for result in graph.replay()]

    def _graph(self, batch: Sequence[Tensor], size: int) -> Graph:
        shapes = tuple((size, *values.shape[1:]) for values in batch)
        if shapes not in self._graphs:
            inputs = [own.new_zeros(shape, device=self._device) for own, shape in zip(batch, shapes, strict=True)]
            self._graphs[shapes] = Graph(inputs, capture(partial(self._function, *inputs), self._pool))
        return self._graphs[shapes]


def replayed(module: nn.Module, device: torch.device) -> Replayed:
    """The `forward` of a copy of the module on that device."""
    return Replayed(Method(deepcopy(module).to(device).eval(), "forward"), device)
