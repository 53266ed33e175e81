"""Run PyTorch code in ONNX Runtime, which is several times faster on a CPU at our batch sizes.

`to_onnx_runtime` calls a function once, and writes an ONNX node for each torch call that touches its
inputs. The modules stay the only definition of the model. `torch.onnx.export` does the same job in
seconds; this takes milliseconds, so it runs at every start and nothing is stored.

The function may not branch on values. Only the first axis of a tensor may vary between calls.
"""

import inspect
from collections.abc import Callable, Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from madle.audio.grid import Floats

Compiled = Callable[..., list[Floats]]

SAME_ARGUMENTS = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "div": "Div",
    "matmul": "MatMul",
    "maximum": "Max",
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "log": "Log",
    "sqrt": "Sqrt",
}
ATTRIBUTES: dict[type, tuple[str, str]] = {int: ("i", "INT"), float: ("f", "FLOAT"), list: ("ints", "INTS")}
RESHAPES = ("reshape", "flatten", "unflatten")


def _onnx_schema() -> Any:
    """ONNX's protobuf classes alone. Importing their package would add half again to our start-up."""
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations)
    assert spec and spec.loader, "the onnx package is missing"
    spec.loader.exec_module(schema := module_from_spec(spec))
    return schema


ONNX = _onnx_schema()
FLOAT, INT64 = ONNX.TensorProto.FLOAT, ONNX.TensorProto.INT64


def to_onnx_runtime(function: Callable[..., Tensor | Sequence[Tensor]], *examples: Tensor) -> Compiled:
    """`function` as a call from float32 arrays to a list of them, on one thread."""
    recorder = Recorder()
    inputs = [recorder.declare(example) for example in examples]
    with torch.no_grad(), recorder:
        results = function(*examples)
    outputs = [recorder.name(result) for result in ([results] if isinstance(results, Tensor) else results)]
    for name in outputs:
        recorder.graph.output.add(name=name, type={"tensor_type": {"elem_type": FLOAT}})
    model = ONNX.ModelProto(ir_version=9, opset_import=[{"version": 17}], graph=recorder.graph)

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # it plans anew for every batch size
    weights = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in recorder.weights.values()]
    if weights:
        options.add_external_initializers(list(recorder.weights), weights)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda *arrays: session.run(outputs, dict(zip(inputs, arrays, strict=True)))


class Recorder(TorchFunctionMode):
    """A method `on_NAME` gets the result and the arguments of torch's NAME, and returns node outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.graph = ONNX.GraphProto(name="madle")
        self.weights: dict[str, Floats] = {}  # large constants, which bypass the protobuf
        self.traced: dict[int, tuple[str, Tensor]] = {}  # holding the tensor keeps its id unique

    def declare(self, example: Tensor) -> str:
        name = f"input{len(self.traced)}"
        self.traced[id(example)] = name, example
        self.graph.input.add(
            name=name, type={"tensor_type": {"elem_type": FLOAT, "shape": {"dim": [{}] * example.ndim}}}
        )
        return name

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, operation = kwargs or {}, func.__name__.strip("_")
        if not any(id(tensor) in self.traced for tensor in _tensors([*args, *kwargs.values()])):
            return func(*args, **kwargs)
        if operation in EXPANSIONS:
            with self:
                return EXPANSIONS[operation](*args, **kwargs)
        result = func(*args, **kwargs)
        if not _tensors([result]) or result is args[0]:
            return result
        names: str | list[str]
        if operation in SAME_ARGUMENTS:
            names = self.node(SAME_ARGUMENTS[operation], *args)
        elif operation in RESHAPES:
            names = self.shaped_like(result, args[0])
        else:
            record = getattr(self, f"on_{operation}")
            known = inspect.signature(record).parameters
            names = record(result, *args, **{key: value for key, value in kwargs.items() if key in known})
        for name, tensor in zip([names] if isinstance(names, str) else names, _tensors([result]), strict=True):
            self.traced[id(tensor)] = name, tensor
        return result

    def name(self, value: Any) -> str:
        """The graph's name for a traced tensor. Anything else becomes a constant; lists are of int64."""
        if isinstance(value, str):
            return value
        if id(value) in self.traced:
            return self.traced[id(value)][0]
        array = value.detach().contiguous().numpy() if isinstance(value, Tensor) else value
        array = np.asarray(array, np.int64 if isinstance(value, list) else np.float32)
        name, kind = f"constant{len(self.graph.initializer)}", INT64 if isinstance(value, list) else FLOAT
        constant = self.graph.initializer.add(name=name, data_type=kind, dims=array.shape)
        if array.size < 4096:
            constant.raw_data = array.tobytes()
        else:
            self.weights[name] = array
            constant.data_location = constant.EXTERNAL
            constant.external_data.add(key="location", value=name)
        return name

    def nodes_out(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        outputs = [f"{kind}{len(self.graph.node)}.{place}" for place in range(count)]
        node = self.graph.node.add(op_type=kind, input=[self.name(value) for value in inputs], output=outputs)
        for name, value in attributes.items():
            field, type_name = ATTRIBUTES[type(value)]
            node.attribute.add(name=name, type=type_name, **{field: value})
        return outputs

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.nodes_out(1, kind, *inputs, **attributes)[0]

    def shaped_like(self, result: Tensor, source: Tensor | str) -> str:
        return self.node("Reshape", source, [-1, *result.shape[1:]])

    def on_linear(self, result: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> str:
        rows = x if x.ndim == 2 else self.node("Reshape", x, [-1, x.shape[-1]])
        product = self.node("Gemm", rows, weight, "" if bias is None else bias, transB=1)
        return product if x.ndim == 2 else self.shaped_like(result, product)

    def on_layer_norm(self, _: Tensor, x: Tensor, shape: Any, weight: Tensor, bias: Tensor, eps: float) -> str:
        return self.node("LayerNormalization", x, weight, bias, epsilon=eps)

    def on_softmax(self, _: Tensor, x: Tensor, dim: int) -> str:
        return self.node("Softmax", x, axis=dim)

    def on_sum(self, _: Tensor, x: Tensor, dim: int, keepdim: bool = False) -> str:
        return self.node("ReduceSum", x, [dim], keepdims=int(keepdim))

    def on_mean(self, _: Tensor, x: Tensor, dim: int, keepdim: bool = False) -> str:
        return self.node("ReduceMean", x, axes=[dim], keepdims=int(keepdim))

    def on_transpose(self, _: Tensor, x: Tensor, first: int, second: int) -> str:
        order = list(range(x.ndim))
        order[first], order[second] = order[second], order[first]
        return self.node("Transpose", x, perm=order)

    def on_expand(self, _: Tensor, x: Tensor, *sizes: int) -> str:
        return self.node("Expand", x, [max(size, 1) for size in sizes])

    def on_cat(self, _: Tensor, parts: Sequence[Tensor], dim: int) -> str:
        return self.node("Concat", *parts, axis=dim)

    def on_stack(self, _: Tensor, parts: Sequence[Tensor], dim: int) -> str:
        return self.node("Concat", *(self.node("Unsqueeze", part, [dim]) for part in parts), axis=dim)

    def on_chunk(self, _: Any, x: Tensor, count: int, dim: int) -> list[str]:
        return self.nodes_out(count, "Split", x, axis=dim)

    def on_getitem(self, result: Tensor, x: Tensor, index: tuple[Any, ...]) -> str:
        picks = [pick for pick in index if pick is not None]
        first_axis = x.ndim - len(picks) if picks[0] is Ellipsis else 0
        name = self.name(x)
        for axis, pick in enumerate(picks, first_axis):
            if pick not in (Ellipsis, slice(None)):
                chosen = range(x.shape[axis])[slice(pick, pick + 1 or None) if isinstance(pick, int) else pick]
                name = self.node("Slice", name, [chosen.start], [chosen.stop], [axis])
        return self.shaped_like(result, name)

    def on_conv1d(self, _: Tensor, x: Tensor, weight: Tensor, bias: Tensor, padding: int) -> str:
        return self.node("Conv", x, weight, bias, pads=[padding, padding])

    def on_max_pool1d(self, _: Tensor, x: Tensor, size: int) -> str:
        return self.node("MaxPool", x, kernel_shape=[size], strides=[size])

    def on_lstm(self, _: Any, x: Tensor, state: Sequence[Tensor], weights: Sequence[Tensor], *__: Any) -> list[str]:
        """One layer, time first. Both the time and the batch axis may vary."""
        # ONNX orders the gates input, output, forget, cell; torch has the output gate last.
        w_in, w_state, *biases = (w.unflatten(0, (4, -1))[[0, 3, 1, 2]].flatten(0, 1)[None] for w in weights)
        states, hidden, cell = self.nodes_out(
            3, "LSTM", x, w_in, w_state, torch.cat(biases, 1), "", *state, hidden_size=state[0].shape[-1]
        )
        return [self.node("Squeeze", states, [1]), hidden, cell]


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    nested = [_tensors(value) if isinstance(value, list | tuple) else [value] for value in values]
    return [value for part in nested for value in part if isinstance(value, Tensor)]


def _gru_cell(x: Tensor, hidden: Tensor, w_in: Tensor, w_state: Tensor, b_in: Tensor, b_state: Tensor) -> Tensor:
    reset_x, keep_x, new_x = F.linear(x, w_in, b_in).chunk(3, 1)
    reset_h, keep_h, new_h = F.linear(hidden, w_state, b_state).chunk(3, 1)
    new = (new_x + (reset_x + reset_h).sigmoid() * new_h).tanh()
    return new + (keep_x + keep_h).sigmoid() * (hidden - new)


def _attention(query: Tensor, key: Tensor, value: Tensor, is_causal: bool) -> Tensor:
    if is_causal:
        raise NotImplementedError("causal attention is not recorded")
    return ((query @ key.transpose(-1, -2)) * float(query.shape[-1] ** -0.5)).softmax(-1) @ value


def _normalize(x: Tensor, dim: int, eps: float, **_: Any) -> Tensor:
    return x / (x * x).sum(dim, keepdim=True).sqrt().maximum(torch.tensor(eps))


# Fused torch operations, spelled in those that are recorded.
EXPANSIONS: dict[str, Callable[..., Tensor]] = {
    "gru_cell": _gru_cell,
    "scaled_dot_product_attention": _attention,
    "normalize": _normalize,
}
