"""From one ONNX file to others."""

import logging
import operator
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tempra import _core
from tempra._arguments import ModelProto, Shapes, Source, path_or_bytes, shape_sets

PathLike = str | os.PathLike[str]
Sizes = PathLike | Iterable[Sequence[int]]

_log = logging.getLogger("tempra")


class Resolution(NamedTuple):
    """One file of `resolutions`. If the model cannot take its size, `error` says why it was not written."""

    path: Path
    error: str | None


def simplify_file(
    model: Source | ModelProto, output: PathLike, shapes: Shapes | None = None, *, check: int = 0
) -> None:
    """Writes a smaller, equivalent model. Weights over 2 GB go into OUTPUT.data beside it.

    Args:
        model: a path, bytes or an onnx.ModelProto.
        shapes: fixes these inputs to these shapes, even if the model was exported for others.
        check: compares the results before and after on this many random inputs, and raises if they differ.
    """
    sets = shape_sets(shapes)
    if len(sets) > 1:
        raise _core.Error("a model can be fixed to only one set of shapes")
    _log_rewrites(_core.simplify(path_or_bytes(model), output, sets[0] if sets else {}, check))


def simplify(model: Source | ModelProto, shapes: Shapes | None = None, *, check: int = 0) -> Any:
    """As `simplify_file`, but returns an onnx.ModelProto."""
    try:
        import onnx
    except ImportError:
        raise _core.Error(
            "simplify returns an onnx.ModelProto. Install onnx, or use simplify_file."
        ) from None
    # A file, unlike one protobuf message, can hold a model of any size.
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "simplified.onnx")
        simplify_file(model, path, shapes, check=check)
        return onnx.load(path)


def resolutions(
    model: PathLike, sizes: Sizes, folder: PathLike = ".", *, dynamic: bool = False
) -> list[Resolution]:
    """Writes NAME_1x3x480x640.onnx and so on, simplified. A size that fails does not stop the others.

    Args:
        sizes: pairs of height and width, "multiples-of-32", "video", a file, or text as "480x640,720x1280".
        dynamic: also writes NAME_1x3xHxW.onnx and NAME_Nx3xHxW.onnx, which come last in the result.
    """
    files = try_resolutions(model, sizes, folder, dynamic)
    for path, error in files:
        if error:
            _log.warning("tempra: %s was not written: %s", path, error)
    return files


def try_resolutions(model: PathLike, sizes: Sizes, folder: PathLike, dynamic: bool) -> list[Resolution]:
    files, rewrites = _core.resolutions(model, size_pairs(sizes), folder, dynamic)
    _log_rewrites(rewrites)
    return [Resolution(path, error or None) for path, error in files]


def size_pairs(sizes: Sizes) -> list[tuple[int, int]]:
    if isinstance(sizes, str | os.PathLike):
        return _core.parse_sizes(os.fsdecode(sizes))
    try:
        return list(dict.fromkeys((operator.index(height), operator.index(width)) for height, width in sizes))
    except (TypeError, ValueError):
        raise _core.Error(f"sizes must look like [(480, 640), (720, 1280)], not {sizes!r}") from None


def _log_rewrites(rewrites: Iterable[str]) -> None:
    for rewrite in rewrites:
        _log.info("rewrote %s", rewrite)
