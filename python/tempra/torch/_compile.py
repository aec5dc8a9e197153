"""Engines that stand in for PyTorch modules."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tempra._core import Error
from tempra._engine import Engine, build
from tempra.torch._trace import (
    DEFAULT_OPSET,
    DYNAMO_OPSET,
    DynamicAxes,
    Example,
    ExportError,
    numbered,
    run,
    tensors_in,
    trace,
    unwrap,
)
from tempra.torch._unfuse import unfuse

_MOST_ENGINES = 16


class CompiledModule(torch.nn.Module):
    """Takes and returns what its module did, for inference. On a GPU it works on the current stream."""

    def __init__(self, engine: Engine, input_names: Sequence[str], result: Any) -> None:
        super().__init__()
        self.engine = engine
        self._count = len(input_names)
        # The exporter drops inputs that nothing reads.
        self._used = [input_names.index(info.name) for info in engine.inputs]
        leaves, self._structure = pytree.tree_flatten(result)
        self._places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        self._leaves = [None if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        self._is_plain = isinstance(result, torch.Tensor)
        self.eval()

    def forward(self, *arguments: Any) -> Any:
        flat = all(isinstance(argument, torch.Tensor) for argument in arguments)
        inputs = arguments if flat else tensors_in(arguments)
        if len(inputs) != self._count:
            raise Error(f"the module was compiled for {self._count} input tensors, not {len(inputs)}")
        outputs = self.engine(*(inputs[i].detach() for i in self._used))
        if self._is_plain:
            return torch.as_tensor(outputs)
        leaves = self._leaves.copy()
        for place, output in zip(
            self._places, outputs if isinstance(outputs, tuple) else [outputs], strict=True
        ):
            leaves[place] = torch.as_tensor(output)
        return pytree.tree_unflatten(leaves, self._structure)

    def extra_repr(self) -> str:
        return repr(self.engine)


def compile(
    module: torch.nn.Module,
    example: Example,
    precision: str = "fp32",
    *,
    dynamic_axes: DynamicAxes | None = None,
    opset: int | None = None,
    **options: Any,
) -> CompiledModule:
    """Builds an engine with the module's present weights, on its device and for the example's shapes.

    Args:
        precision: "fp32", "tf32", "fp16" or "bf16". Inputs and outputs keep their types.
        dynamic_axes: the axes that stay open, as in {"input": {0: "batch"}}. The next input is "input_1".
        opset: by default 17, and 21 with PyTorch's newer exporter if the older one fails.
        options: passed on to `tempra.build`.
    """
    module, arguments = unwrap(module, example)
    inputs, result = tensors_in(arguments), run(module, arguments)
    names = numbered("input", len(inputs)), numbered("output", len(tensors_in(result)))
    gpus = [tensor.device for tensor in (*inputs, *tensors_in(result)) if tensor.is_cuda]
    options.setdefault("device", str(gpus[0]) if gpus else "cpu")
    shapes = {name: x.shape for name, x in zip(names[0], inputs, strict=True) if name in (dynamic_axes or ())}
    options.setdefault("shapes", shapes)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "module.onnx")
        try:
            trace(module, arguments, path, names, dynamic_axes, opset or DEFAULT_OPSET)
        except ExportError:
            if opset is not None:
                raise
            trace(module, arguments, path, names, dynamic_axes, DYNAMO_OPSET)
        return CompiledModule(build(path, precision=precision, **options), names[0], result)


def _is_weight(value: Any) -> bool:
    """TorchDynamo hands a module's parameters and buffers over as inputs, and marks the buffers."""
    return (
        isinstance(value, torch.nn.Parameter) or getattr(value, "_dynamo_static_input_type", None) is not None
    )


def _is_input(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not _is_weight(value)


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _signature(value: Any) -> Any:
    """Differs whenever an engine built for one value would be wrong for the other."""
    if _is_weight(value):
        return id(value), value.data_ptr(), _version(value)
    return (value.shape, value.dtype, value.device) if isinstance(value, torch.Tensor) else value


class _Frozen(torch.nn.Module):
    """A graph from TorchDynamo with its weights and its numbers filled in."""

    def __init__(self, graph: torch.nn.Module, arguments: Sequence[Any]) -> None:
        super().__init__()
        self.graph = graph
        self._arguments = arguments
        for i, value in enumerate(arguments):
            if _is_weight(value):
                self.register_buffer(f"weight_{i}", value.detach())

    def forward(self, *inputs: torch.Tensor) -> Any:
        rest = iter(inputs)
        arguments = [
            next(rest) if _is_input(x) else getattr(self, f"weight_{i}", x)
            for i, x in enumerate(self._arguments)
        ]
        return self.graph(*arguments)


def _refuse_effects(graph: torch.nn.Module, arguments: Sequence[Any]) -> None:
    with torch.inference_mode(False), torch.no_grad():
        copies = [x.clone() if isinstance(x, torch.Tensor) else x for x in arguments]
        versions = [tensor._version for tensor in tensors_in(copies)]
        graph(*copies)
    if versions != [tensor._version for tensor in tensors_in(copies)]:
        raise Error(
            "the model changes its inputs or buffers, which an engine cannot. Did you call eval() on it?"
        )


class _NoGradient(torch.autograd.Function):
    """Makes backward() fail, where it would otherwise quietly leave the engine's part out."""

    @staticmethod
    def forward(context: Any, output: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
        return output.detach()

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> Any:
        raise Error("Tempra is for inference, and computes no gradients")


def backend(
    graph: torch.fx.GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """The back end behind torch.compile(module, backend="tempra"). `options` are those of `compile`."""
    unfuse(graph)
    # Each entry holds on to its weights, so that no other tensor can take their identities.
    engines: dict[Any, tuple[CompiledModule, list[Any]]] = {}

    def call(*arguments: Any) -> Any:
        key = tuple(map(_signature, arguments))
        inputs = tuple(filter(_is_input, arguments))
        if key not in engines:
            _refuse_effects(graph, arguments)
            compiled = compile(_Frozen(graph, arguments), inputs, **(options or {}))
            if len(engines) >= _MOST_ENGINES:
                del engines[next(iter(engines))]
            engines[key] = compiled, list(filter(_is_weight, arguments))
        outputs = engines[key][0](*inputs)
        tracked = [x for x in tensors_in(arguments) if x.requires_grad] if torch.is_grad_enabled() else None
        if not tracked:
            return outputs
        return pytree.tree_map_only(
            torch.Tensor, lambda output: _NoGradient.apply(output, tracked[0]), outputs
        )

    return call


# An installed package is found through its entry point, whose loading imports this module.
if "tempra" not in torch.compiler.list_backends(exclude_tags=()):
    torch._dynamo.register_backend(backend, name="tempra")
