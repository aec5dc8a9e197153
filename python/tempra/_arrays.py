"""Runs a context on NumPy arrays, torch tensors or other DLPack arrays, and answers in the same kind."""

import importlib
import sys
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tempra import _core
from tempra._core import Error, Tensor

_NUMPY_NAMES = frozenset(
    ["bool", "float16", "float32", "float64"] + [f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)]
)
_NUMPY_TYPES = frozenset(np.dtype(name) for name in _NUMPY_NAMES)
_DLPACK_HOST = (1, 3)
_DLPACK_DEFAULT_STREAM = 1


def numpy_type(name: str) -> np.dtype[Any]:
    if name in _NUMPY_NAMES:
        return np.dtype(name)
    try:
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except ImportError:
        raise Error(f"NumPy has no {name} of its own. Install ml_dtypes.") from None


def _from_numpy(array: NDArray[Any]) -> Tensor:
    flags = array.flags
    if array.dtype in _NUMPY_TYPES and flags.c_contiguous and flags.aligned:
        return Tensor.borrow(array)
    is_ml_dtype = array.dtype.type.__module__ == "ml_dtypes"
    if not is_ml_dtype and array.dtype.newbyteorder("=") not in _NUMPY_TYPES:
        raise Error(f"an input holds {array.dtype}, but Tempra takes real numbers and booleans only")
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    return Tensor.borrow(array.view(f"u{array.itemsize}"), array.dtype.name)


def _to_numpy(tensor: Tensor) -> NDArray[Any]:
    name = tensor.dtype
    return tensor.numpy() if name in _NUMPY_NAMES else tensor.numpy().view(numpy_type(name))


def _from_numbers(value: object, expected: str | None) -> NDArray[Any]:
    """Python's numbers have no width, so they take the input's type if they are of its kind."""
    if isinstance(value, Mapping):
        raise Error("expected an array, not a dict. For inputs by name, use engine.run.")
    try:
        array = np.asarray(value)
        if expected is None or hasattr(value, "__array__"):
            return array
        kinds = "biuf" if "float" in expected else "b" if expected == "bool" else "biu"
        return np.asarray(value, numpy_type(expected)) if array.dtype.kind in kinds else array
    except (ValueError, OverflowError) as error:
        raise Error(f"an input is not an array of {expected}: {error}") from None


def _is_foreign_gpu_array(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] not in _DLPACK_HOST


def _from_host(value: object, expected: str | None) -> Tensor:
    return _from_numpy(value if isinstance(value, np.ndarray) else _from_numbers(value, expected))


def _current_stream(torch: Any, gpu: int) -> int:
    # torch.cuda.current_stream() takes longer than the rest of a call.
    return torch._C._cuda_getCurrentRawStream(gpu)


class _TorchCall:
    """A call on plain torch tensors. The next on tensors like them needs only their addresses."""

    def __init__(self, torch: Any, values: Sequence[Any], results: list[Any], core: _core.Repetition) -> None:
        self._torch, self._core = torch, core
        self._inputs = [(value.shape, value.dtype, value.device) for value in values]
        self._outputs = [(result.shape, result.stride(), result.dtype, result.device) for result in results]
        self._gpu = next((value.device.index for value in values if value.is_cuda), None)

    def repeat(self, context: _core.Context, values: Sequence[Any]) -> list[Any] | None:
        """None if the values are unlike the last."""
        torch, addresses = self._torch, []
        if len(values) != len(self._inputs):
            return None
        for i, value in enumerate(values):
            if type(value) is not torch.Tensor or not value.is_contiguous():
                return None
            if (value.shape, value.dtype, value.device) != self._inputs[i]:
                return None
            addresses.append(value.data_ptr())
        results = []
        for shape, strides, dtype, device in self._outputs:
            results.append(torch.empty_strided(shape, strides, dtype=dtype, device=device))
            addresses.append(results[-1].data_ptr())
        self._core.run(context, addresses, None if self._gpu is None else _current_stream(torch, self._gpu))
        return results


class Runner:
    """One context, for one call at a time."""

    def __init__(self, engine: _core.Engine) -> None:
        self.context = _core.Context(engine)
        self._engine = engine
        self._input_types = [dtype for _, dtype, _ in engine.inputs]
        self._output_types = [dtype for _, dtype, _ in engine.outputs]
        self._input_shapes: list[Any] | None = None
        self._output_shapes: list[list[int]] | None = None
        self._last: _TorchCall | None = None

    def run(self, values: Sequence[Any]) -> list[Any]:
        if self._last is not None and (results := self._last.repeat(self.context, values)) is not None:
            return results
        torch = sys.modules.get("torch")
        for value in values:
            if isinstance(value, np.ndarray):
                continue
            if torch is not None and isinstance(value, torch.Tensor):
                return self._run_torch(torch, values)
            if _is_foreign_gpu_array(value):
                return self._run_dlpack(value, values)
        inputs = [_from_host(value, expected) for value, expected in self._with_types(values)]
        return [_to_numpy(result) for result in self.context.run(inputs, ())]

    def _with_types(self, values: Sequence[Any]) -> Any:
        return zip_longest(values, self._input_types[: len(values)])

    def _run_torch(self, torch: Any, values: Sequence[Any]) -> list[Any]:
        """Uses torch's current stream and its memory, so that torch.cuda.graph can capture the call."""
        lend = torch.utils.dlpack.to_dlpack
        inputs, device = [], "cpu"
        for value, expected in self._with_types(values):
            if isinstance(value, torch.Tensor):
                inputs.append(Tensor.borrow(lend(value.contiguous())))
                device = value.device if value.is_cuda else device
            else:
                inputs.append(_from_host(value, expected))
        if not isinstance(device, str):
            self.context.set_stream(_current_stream(torch, device.index))

        shapes = [tensor.shape for tensor in inputs]
        is_again = shapes == self._input_shapes
        if not is_again:
            self._output_shapes, self._input_shapes = self._engine.output_shapes(shapes), shapes
        if self._output_shapes is None:
            return [torch.from_dlpack(result.dlpack()) for result in self.context.run(inputs, ())]
        outputs = [
            torch.empty(shape, dtype=getattr(torch, name), device=device)
            for shape, name in zip(self._output_shapes, self._output_types, strict=True)
        ]
        targets = [Tensor.borrow(lend(output)) for output in outputs]
        self.context.run(inputs, targets)
        if is_again and all(type(value) is torch.Tensor for value in values):
            self._last = _TorchCall(torch, values, outputs, _core.Repetition(inputs, targets))
        return outputs

    def _run_dlpack(self, example: Any, values: Sequence[Any]) -> list[Any]:
        """DLPack does not tell a library's current stream, so this uses the default one and waits."""
        inputs = [
            Tensor.borrow(value.__dlpack__(stream=_DLPACK_DEFAULT_STREAM))
            if _is_foreign_gpu_array(value)
            else _from_host(value, expected)
            for value, expected in self._with_types(values)
        ]
        self.context.set_stream(0)
        results = self.context.run(inputs, ())
        self.context.synchronize()
        if hasattr(example, "__array_namespace__"):
            library = example.__array_namespace__()
        else:
            library = sys.modules.get(type(example).__module__.partition(".")[0])
        convert = getattr(library, "from_dlpack", lambda array: array)
        return [convert(result.dlpack()) for result in results]
