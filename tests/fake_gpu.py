"""Fake CUDA tensors, for a build of PyTorch without CUDA. They hold real values, so results can be checked too.

A tensor is on the fake GPU if its storage is marked. A graph is the list of the calls made while it was captured.
As on a real card, a replay repeats them on the same memory, and runs no other Python.
"""

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException, FakeTensorMode
from torch.overrides import TorchFunctionMode, handle_torch_function
from torch.utils._pytree import tree_leaves, tree_map_only

from madle.support.device import CPU, CUDA

TO_HOST = (Tensor.cpu, Tensor.tolist, Tensor.item, Tensor.numpy, Tensor.__bool__)
FROM_HOST = (torch.tensor, torch.as_tensor, Tensor.new_tensor)
MAY_MIX = (Tensor.copy_, Tensor.data.__set__, torch._has_compatible_shallow_copy_type)


class GpuFault(AssertionError):
    pass


def tensors_in(values):
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def kernel(launch):
    """A Triton kernel's launcher, as one operation."""

    def operation(*inputs):
        return handle_torch_function(launch, tensors_in(inputs), *inputs)

    launch.is_kernel = True
    return operation


class FakeGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.graphs = 0
        self._recording = None
        self._valueless = FakeTensorMode()

    def capture(self, call, pool=None):
        """In place of `graphs.capture`."""
        call()  # the warm-up
        self._recording = calls = []
        try:
            results = call()
        finally:
            self._recording = None
        self.graphs += 1

        def replay():
            with torch._C.DisableTorchFunction():
                for function, args, kwargs, outputs in calls:
                    inputs = {tensor.untyped_storage() for tensor in tensors_in((args, kwargs))}
                    for output, new in zip(outputs, tensors_in(function(*args, **kwargs)), strict=True):
                        if output.untyped_storage() not in inputs:
                            output.copy_(new)
            return results

        return replay

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function == Tensor.device.__get__:
            return CUDA if on_gpu(args[0]) else function(*args)
        if function == Tensor.is_cuda.__get__:
            return on_gpu(args[0])
        tensors = tensors_in((args, kwargs))
        places = {on_gpu(tensor) for tensor in tensors if tensor.ndim or on_gpu(tensor)}
        if len(places) > 1 and function not in MAY_MIX:
            raise GpuFault(f"a CPU tensor meets a CUDA tensor in {function.__name__}")
        if function is Tensor.numpy and True in places:
            raise GpuFault("NumPy cannot read a CUDA tensor")

        asked = CPU if function is Tensor.cpu else kwargs.get("device")
        if function is Tensor.to and isinstance(args[1], str | torch.device):
            asked, args = args[1], (args[0], CPU, *args[2:])
        is_gpu = torch.device(asked).type == "cuda" if asked else places == {True}
        if is_gpu and "device" in kwargs:
            kwargs["device"] = CPU
        if self._recording is not None:
            self._check(function, args, kwargs, places, is_gpu)

        result = function(*args, **kwargs)
        if function in (Tensor.to, Tensor.cpu) and is_gpu != on_gpu(args[0]):
            result = result.clone()
        for tensor in tensors_in(result) if is_gpu else ():
            tensor.untyped_storage().on_gpu = True
        if self._recording is not None:
            if tensors_in(result) and not is_gpu:
                raise GpuFault(f"a CPU tensor comes from {function.__name__} inside a graph")
            self._recording.append((function, args, kwargs, tensors_in(result)))
        return result

    def _check(self, function, args, kwargs, places, is_gpu):
        """What a real capture would refuse, or silently freeze."""
        name = function.__name__
        if function in TO_HOST or (function is Tensor.to and not is_gpu):
            raise GpuFault(f"a synchronisation in {name} inside a graph")
        index = args[1] if function in (Tensor.__getitem__, Tensor.__setitem__) else ()
        has_list = any(isinstance(part, list) for part in (index if isinstance(index, tuple) else [index]))
        if False in places or function in FROM_HOST or has_list:
            raise GpuFault(f"a CPU tensor goes into {name} inside a graph")
        if hasattr(function, "is_kernel"):
            return
        # PyTorch's own fake tensors have shapes and no values, so they fail on whatever depends on a value.
        with self._valueless:
            args, kwargs = tree_map_only(
                Tensor, lambda own: torch.empty_strided(own.shape, own.stride(), dtype=own.dtype), (args, kwargs)
            )
            try:
                function(*args, **kwargs)
            except DynamicOutputShapeException:
                raise GpuFault(f"a data-dependent shape in {name} inside a graph") from None
            except DataDependentOutputException:
                raise GpuFault(f"a synchronisation in {name} inside a graph") from None
