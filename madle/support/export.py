"""Run a PyTorch module in ONNX Runtime, which is several times faster on a CPU at our batch sizes.

The module stays the only definition. PyTorch exports its graph once, without the weights, so one small
entry of the cache serves every checkpoint of that shape.
"""

import io
import json
import warnings
from collections.abc import Callable, Sequence
from copy import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

from madle.support.cache import code_digest, key_of, remembered

Stage = Callable[..., Sequence[Tensor]]
Module = TypeVar("Module", bound=nn.Module)

OPSET = 17


class Method(nn.Module):
    """A method of a module, as a module of its own."""

    def __init__(self, owner: nn.Module, name: str) -> None:
        super().__init__()
        self.owner, self.name = owner, name

    def forward(self, *inputs: Tensor) -> Sequence[Tensor]:
        results = getattr(self.owner, self.name)(*inputs)
        return (results,) if isinstance(results, Tensor) else tuple(results)


def exported(
    module: nn.Module,
    method: str,
    examples: Callable[[int], Sequence[Tensor]],
    settings: object = None,
    eight_bit: Sequence[str] = (),
) -> Stage:
    """`module.method` on one thread. It may not branch on values, and always gives a sequence of tensors.

    `examples(size)` makes realistic inputs whose axes either have that size, and may then have any, or
    are fixed. `settings` are whatever shapes the graph besides the code and the shapes of the weights.
    The linear layers within the submodules that `eight_bit` names multiply in 8 bits: see `eight_bit.py`.
    """
    stage = Method(module, method).eval()
    weights = stage.state_dict()
    shapes = [tensor.shape for tensor in (*weights.values(), *examples(2))]
    key = key_of(code_digest(), torch.__version__, type(module).__name__, method, shapes, settings, eight_bit)
    return _session(remembered("exports", key, lambda: _export(stage, examples, eight_bit)), weights)


def with_methods(module: Module, **methods: Callable[..., object]) -> Module:
    """A module that shares this one's weights, and calls these in place of its own methods."""
    altered = copy(module)
    vars(altered).update(methods)
    return altered


@torch.no_grad()
def _export(stage: Method, examples: Callable[[int], Sequence[Tensor]], eight_bit: Sequence[str]) -> bytes:
    """A line of JSON with the names of the weights, then the graph."""
    import onnx

    from madle.support.eight_bit import round_products

    inputs, weights, file = tuple(examples(2)), stage.state_dict(), io.BytesIO()
    names = [f"input{place}" for place in range(len(inputs))]
    other_size = examples(3)
    free_axes = {
        name: {axis: f"{name}_{axis}" for axis in range(one.ndim) if one.shape[axis] != other.shape[axis]}
        for name, one, other in zip(names, inputs, other_size, strict=True)
    }
    # The newer exporter (dynamo=True) takes ten times as long, which every first start would wait for.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            stage,
            inputs,
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=names,
            dynamic_axes=free_axes,
            export_params=False,
            keep_initializers_as_inputs=True,  # or weights that happen to be equal here would be merged for good
            do_constant_folding=False,  # it would copy this checkpoint's weights into the graph
        )
    model = onnx.load_from_string(file.getvalue())

    # The weights came out as inputs. As constants, ONNX Runtime can pack them for its products.
    used = [value for value in model.graph.input if value.name in weights]
    for value in used:
        model.graph.input.remove(value)
        constant = model.graph.initializer.add(name=value.name, dims=weights[value.name].shape)
        constant.data_type, constant.data_location = value.type.tensor_type.elem_type, onnx.TensorProto.EXTERNAL
        constant.external_data.add(key="location", value=value.name)
    header = json.dumps([value.name for value in used]).encode() + b"\n"

    found = _session(header + model.SerializeToString(), weights)(*other_size)
    torch.testing.assert_close(found, stage(*other_size), atol=2e-3, rtol=1e-3)
    if eight_bit:
        round_products(model, [f"owner.{name}." for name in eight_bit])
    entry: bytes = header + model.SerializeToString()
    return entry


def _session(entry: bytes, weights: dict[str, Tensor]) -> Stage:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    header, _, graph = entry.partition(b"\n")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # it plans anew for every batch size
    arrays = {name: weights[name].contiguous().numpy() for name in json.loads(header)}
    constants = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
    if constants:
        options.add_external_initializers(list(arrays), constants)
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    places = {value.name: int(value.name.removeprefix("input")) for value in session.get_inputs()}
    outputs = [value.name for value in session.get_outputs()]

    def run(*inputs: Tensor) -> list[Tensor]:
        results = session.run(outputs, {name: inputs[place].numpy() for name, place in places.items()})
        return [torch.from_numpy(result) for result in results]

    return run
