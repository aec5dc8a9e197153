"""Exports that are checked, simplified and compared with PyTorch before they take their place."""

import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import torch
from torch.utils import _pytree as pytree

from tempra._core import Error
from tempra._engine import build
from tempra._simplify import PathLike, Resolution, Sizes, simplify_file, size_pairs, try_resolutions
from tempra.torch._trace import DEFAULT_OPSET, DynamicAxes, Example, numbered, run, tensors_in, trace, unwrap

Arguments = tuple[Any, ...]

_log = logging.getLogger("tempra")


class _Exporter:
    """Exports one module, at any size, into a scratch folder."""

    def __init__(
        self,
        module: torch.nn.Module,
        example: Example,
        names: tuple[Sequence[str] | None, Sequence[str] | None],
        opset: int,
        tolerance: tuple[float, float],
    ) -> None:
        self.module, self.example = unwrap(module, example)
        self.input_names = numbered("input", len(tensors_in(self.example)), names[0])
        self.output_names = numbered("output", len(tensors_in(run(self.module, self.example))), names[1])
        self.opset = opset
        self.rtol, self.atol = tolerance

    def write(self, arguments: Arguments, path: Path, dynamic_axes: DynamicAxes | None = None) -> None:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            raw = Path(folder, path.name)
            trace(
                self.module, arguments, raw, (self.input_names, self.output_names), dynamic_axes, self.opset
            )
            # The newer exporter only warns if it cannot convert to the opset.
            opsets = {
                entry.domain: entry.version for entry in onnx.load(raw, load_external_data=False).opset_import
            }
            if opsets.get("", self.opset) != self.opset:
                raise Error(f"PyTorch wrote opset {opsets['']}, since it cannot export opset {self.opset}")
            simplify_file(raw, path)
        try:
            onnx.checker.check_model(path, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise Error(f"the exported model is not valid ONNX: {error}") from error

    def compare(self, path: Path, *calls: Arguments) -> None:
        """Raises unless the file gives PyTorch's results."""
        engine = build(path, device="cpu", fast=True)
        for arguments in calls:
            shapes = ", ".join("x".join(map(str, tensor.shape)) for tensor in tensors_in(arguments))
            try:
                expected = tensors_in(run(self.module, arguments))
            except (RuntimeError, ValueError, AssertionError) as error:
                raise Error(f"the module itself cannot take {shapes}: {error}") from error
            inputs = dict(zip(self.input_names, tensors_in(arguments), strict=True))
            # The exporter drops inputs that nothing reads.
            outputs = engine.run({info.name: inputs[info.name].cpu() for info in engine.inputs})
            for (name, actual), wanted in zip(outputs.items(), expected, strict=True):
                try:
                    torch.testing.assert_close(
                        torch.as_tensor(actual), wanted.cpu(), rtol=self.rtol, atol=self.atol, equal_nan=True
                    )
                except AssertionError as error:
                    raise Error(
                        f'for {shapes}, the exported "{name}" differs from PyTorch\'s. {error}'
                    ) from None


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".tempra-", dir=path.parent) as folder:
        yield Path(folder)


def _publish(draft: Path, folder: Path) -> Path:
    weights = draft.with_name(draft.name + ".data")
    if weights.exists():
        os.replace(weights, folder / weights.name)
    return draft.replace(folder / draft.name)


def export(
    module: torch.nn.Module,
    example: Example,
    path: PathLike,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: DynamicAxes | None = None,
    opset: int = DEFAULT_OPSET,
    *,
    rtol: float = 1e-3,
    atol: float = 1e-5,
) -> Path:
    """Exports, simplifies and checks a module. The file is written only if it agrees with PyTorch.

    Args:
        example: a tensor, or a tuple of the tensors that the module takes.
        input_names, output_names: by default "input", "input_1", ... and "output", "output_1", ...
        dynamic_axes: the axes that stay open, as in {"input": {0: "batch"}}.
    """
    path = Path(path)
    exporter = _Exporter(module, example, (input_names, output_names), opset, (rtol, atol))
    with _scratch_beside(path) as scratch:
        exporter.write(exporter.example, scratch / path.name, dynamic_axes)
        exporter.compare(scratch / path.name, exporter.example)
        return _publish(scratch / path.name, path.parent)


class _Pictures:
    """The inputs that take pictures: the first with four axes, and those that have its height and width."""

    def __init__(self, exporter: _Exporter) -> None:
        self._example = exporter.example
        named = list(zip(exporter.input_names, tensors_in(self._example), strict=True))
        first = next((tensor for _, tensor in named if tensor.ndim == 4), None)
        if first is None:
            raise Error("no input has the four axes of a batch of pictures")
        self.batch, _, *self.size = first.shape
        self._names = [name for name, tensor in named if self._is_picture(tensor)]

    def _is_picture(self, tensor: torch.Tensor) -> bool:
        return tensor.ndim == 4 and list(tensor.shape[2:]) == self.size

    def open_axes(self) -> DynamicAxes:
        """An open batch would become 1 in the files, so any other stays as it is."""
        axes = {0: "N", 2: "H", 3: "W"} if self.batch == 1 else {2: "H", 3: "W"}
        return dict.fromkeys(self._names, axes)

    def at(self, size: Sequence[int], batch: int | None = None) -> Arguments:
        """The example, with its pictures' elements drawn at random into the new shape."""
        random = torch.Generator().manual_seed(0)

        def resized(tensor: torch.Tensor) -> torch.Tensor:
            if not self._is_picture(tensor):
                return tensor
            shape = (batch or tensor.shape[0], tensor.shape[1], *size)
            return tensor.flatten()[torch.randint(tensor.numel(), shape, generator=random).to(tensor.device)]

        return tuple(pytree.tree_map(resized, self._example))


def _refusal(exporter: _Exporter, draft: Resolution, *calls: Arguments) -> str | None:
    try:
        if draft.error is None:
            exporter.compare(draft.path, *calls)
    except Error as error:
        return str(error)
    return draft.error


def _export_again(exporter: _Exporter, path: Path, arguments: Arguments) -> str | None:
    _log.info("exporting again for %s", path.name)
    try:
        exporter.write(arguments, path)
        exporter.compare(path, arguments)
    except (Error, AssertionError) as error:
        return str(error)
    return None


def export_resolutions(
    module: torch.nn.Module,
    example: Example,
    path: PathLike,
    sizes: Sizes,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset: int = DEFAULT_OPSET,
    *,
    dynamic: bool = True,
    rtol: float = 1e-3,
    atol: float = 1e-5,
) -> list[Resolution]:
    """For the path NAME.onnx, writes NAME_1x3x480x640.onnx and so on, each compared with PyTorch.

    The module is exported once, and again only for sizes at which that export turns out wrong. A file that
    cannot be made right is not written, and its entry in the result says why.

    Args:
        sizes: pairs of height and width, "multiples-of-32", "video", a file, or text as "480x640,720x1280".
        dynamic: also writes NAME_1x3xHxW.onnx and NAME_Nx3xHxW.onnx, which come last in the result.
    """
    path, pairs = Path(path), size_pairs(sizes)
    exporter = _Exporter(module, example, (input_names, output_names), opset, (rtol, atol))
    pictures = _Pictures(exporter)
    with _scratch_beside(path) as scratch:
        try:
            exporter.write(exporter.example, scratch / path.name, pictures.open_axes())
        except Error:
            # Some operators, such as adaptive pooling, can be exported only for one size.
            exporter.write(exporter.example, scratch / path.name)
        drafts = try_resolutions(scratch / path.name, pairs, scratch, dynamic)

        errors: list[str | None] = []
        telling = [pictures.size, *pairs[:1]]
        for draft, size in zip(drafts, pairs, strict=False):
            arguments = pictures.at(size)
            failed = _refusal(exporter, draft, arguments)
            errors.append(failed and _export_again(exporter, draft.path, arguments))
            if failed and errors[-1] is None:
                telling.insert(0, size)
        # The dynamic forms must be right at the sizes that proved hard, too.
        for draft, batch in zip(drafts[len(pairs) :], (pictures.batch, pictures.batch + 1), strict=False):
            errors.append(_refusal(exporter, draft, *(pictures.at(size, batch) for size in telling[:3])))

        for draft, error in zip(drafts, errors, strict=True):
            if error is None:
                _publish(draft.path, path.parent)
            else:
                _log.warning("tempra: %s was not written: %s", draft.path.name, error)
    return [
        Resolution(path.parent / draft.path.name, error) for draft, error in zip(drafts, errors, strict=True)
    ]
