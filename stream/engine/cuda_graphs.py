"""Replay a function of batches as CUDA graphs, so that a step costs one launch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Function = Callable[..., Sequence[Tensor]]


def capture(call: Callable[[], Sequence[Tensor]], pool: object = None) -> Callable[[], Sequence[Tensor]]:
    """`call` as a graph, whose results are overwritten by the next replay. On a CPU it is just `call`."""
    if not torch.cuda.is_available():
        return call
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


class Replayed:
    """One graph for each power of two up to `largest`. Smaller batches are filled with `padding`,
    which holds one harmless row for each argument."""

    def __init__(self, function: Function, padding: Sequence[Tensor], largest: int) -> None:
        self._padding = padding
        sizes = sorted({largest, *(2**power for power in range(largest.bit_length()))})
        pool = torch.cuda.graph_pool_handle() if torch.cuda.is_available() else None
        with torch.inference_mode():
            self._inputs = [row.repeat_interleave(largest, 0) for row in padding]

            def on_rows(size: int) -> Callable[[], Sequence[Tensor]]:
                return lambda: function(*(buffer[:size] for buffer in self._inputs))

            self._graphs = {size: capture(on_rows(size), pool) for size in reversed(sizes)}

    def __call__(self, *batch: Tensor) -> Sequence[Tensor]:
        rows = len(batch[0])
        size = min(size for size in self._graphs if size >= rows)
        for buffer, values, row in zip(self._inputs, batch, self._padding, strict=True):
            buffer[:rows] = values
            buffer[rows:size] = row
        return [result[:rows] for result in self._graphs[size]()]
