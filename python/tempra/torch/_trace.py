"""What exporting and compiling share: running a module for inference, and tracing it into an ONNX file."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch.utils import _pytree as pytree

from tempra._core import Error

DynamicAxes = Mapping[str, Mapping[int, str] | Sequence[int]]
Example: TypeAlias = torch.Tensor | Sequence[Any]

_FIRST_OPSET = 10
DEFAULT_OPSET = 17
# From this on, the exporter is the newer one, which is slower but knows more operators.
DYNAMO_OPSET = 21


class ExportError(Error):
    """PyTorch's exporter gave up."""


def tensors_in(values: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def numbered(stem: str, count: int, given: Sequence[str] | None = None) -> list[str]:
    """The names that are given, and then "input", "input_1" and so on."""
    names = [given] if isinstance(given, str) else list(given or ())
    if len(names) > count:
        raise Error(f"{stem}_names has {len(names)} names, but the module has {count} {stem} tensors")
    return names + [f"{stem}_{i}" if i else stem for i in range(len(names), count)]


def unwrap(module: torch.nn.Module, example: Example) -> tuple[torch.nn.Module, tuple[Any, ...]]:
    """The module without its parallel or compiled wrappers, and its arguments on its device."""
    while isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        module = module.module
    module = getattr(module, "_orig_mod", module)
    arguments = tuple(example) if isinstance(example, tuple | list) else (example,)
    if not all(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(arguments)):
        raise Error("the example must be a tensor, or a tuple of the tensors that the module takes")
    weight = next(iter([*module.parameters(), *module.buffers()]), None)
    return module, pytree.tree_map(
        lambda x: x.detach().to(x.device if weight is None else weight.device), arguments
    )


@contextlib.contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Inference mode, after which each submodule has the mode that it had."""
    modes = [(part, part.training) for part in module.modules()]
    # Without gradients, attention layers take a fused path that no exporter knows.
    fused = torch.backends.mha.get_fastpath_enabled()
    try:
        torch.backends.mha.set_fastpath_enabled(False)
        module.eval()
        with torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)
        for part, training in modes:
            part.training = training


@contextlib.contextmanager
def _without_tf32() -> Iterator[None]:
    """PyTorch rounds fp32 convolutions to TF32 on a GPU, which is too coarse to compare with."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    if hasattr(cudnn, "conv"):
        name, exact, owners = "fp32_precision", "ieee", [cudnn.conv, cudnn.rnn, matmul]
    else:
        name, exact, owners = "allow_tf32", False, [cudnn, matmul]  # type: ignore[assignment]
    saved = [getattr(owner, name) for owner in owners]
    try:
        for owner in owners:
            setattr(owner, name, exact)
        yield
    finally:
        for owner, value in zip(owners, saved, strict=True):
            setattr(owner, name, value)


def run(module: torch.nn.Module, arguments: tuple[Any, ...]) -> Any:
    """The module's exact result. It gets copies, since it may work in place."""
    on_gpu = any(tensor.is_cuda for tensor in tensors_in(arguments))
    with evaluating(module), _without_tf32() if on_gpu else contextlib.nullcontext():
        return module(*pytree.tree_map(torch.clone, arguments))


class _Positional(torch.nn.Module):
    """Hides a module's signature, whose defaults TorchScript would pass by position, and as tensors."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        # As the owner of the module's parts, it keeps their names in the file.
        self._modules, self._parameters, self._buffers = module._modules, module._parameters, module._buffers
        self._call = module.__call__
        self.training = False

    def forward(self, *arguments: Any) -> Any:
        return self._call(*arguments)


def trace(
    module: torch.nn.Module,
    arguments: tuple[Any, ...],
    path: Path,
    names: tuple[Sequence[str], Sequence[str]],
    dynamic_axes: DynamicAxes | None,
    opset: int,
) -> None:
    """Writes the module just as PyTorch exports it. `names` are those of the inputs and of the outputs."""
    if opset < _FIRST_OPSET:
        raise Error(f"opset must be {_FIRST_OPSET} or later, not {opset}")
    if unknown := set(dynamic_axes or ()) - {*names[0], *names[1]}:
        raise Error(f"dynamic_axes names {sorted(unknown)}, but there are only {[*names[0], *names[1]]}")
    dynamo = opset >= DYNAMO_OPSET
    with evaluating(module), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        try:
            torch.onnx.export(
                module if dynamo or isinstance(module, torch.jit.ScriptModule) else _Positional(module),
                pytree.tree_map(torch.clone, arguments),
                str(path),
                input_names=list(names[0]),
                output_names=list(names[1]),
                dynamic_axes={name: _copy(axes) for name, axes in (dynamic_axes or {}).items()} or None,
                opset_version=opset,
                dynamo=dynamo,
                verbose=False,
            )
        except (RuntimeError, ValueError, AssertionError, ImportError) as error:
            advice = "" if dynamo else f"\nFrom opset={DYNAMO_OPSET} on, its newer exporter is used."
            raise ExportError(
                f"PyTorch cannot export the module at opset {opset}: {error}{advice}"
            ) from error


def _copy(axes: Mapping[int, str] | Sequence[int]) -> Any:
    return dict(axes) if isinstance(axes, Mapping) else list(axes)
