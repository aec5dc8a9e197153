"""The forms in which callers give models, shapes and element types."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from tempra._core import Error


class ModelProto(Protocol):
    """An onnx.ModelProto, described here so that Tempra does not need the onnx package."""

    def SerializeToString(self) -> bytes: ...


Source = str | os.PathLike[str] | bytes | bytearray | memoryview
Shapes = Mapping[str, Sequence[int]]


def path_or_bytes(source: Source | ModelProto) -> str | bytes:
    if isinstance(source, str | os.PathLike):
        if "\0" in (path := os.fsdecode(source)):
            raise Error("a path cannot hold a null character. Give a file's contents as bytes.")
        return path
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if hasattr(source, "SerializeToString"):
        return source.SerializeToString()
    raise Error(f"expected a path, bytes or an onnx.ModelProto, not {type(source).__name__}")


def shape_sets(shapes: Shapes | Iterable[Shapes] | None) -> list[dict[str, list[int]]]:
    if not shapes:
        return []
    try:
        return [
            {name: [operator.index(length) for length in shape] for name, shape in one.items()}
            for one in ([shapes] if isinstance(shapes, Mapping) else shapes)
        ]
    except (AttributeError, TypeError):
        raise Error(f'shapes must look like {{"input": (1, 3, 224, 224)}}, not {shapes!r}') from None


def type_names(types: Any) -> dict[str, str]:
    """Takes one type for all float32 tensors, or types by name. A type is a name, or NumPy's or torch's."""
    if types is None:
        return {}
    return {
        name: np.dtype(dtype).name if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
        for name, dtype in (types if isinstance(types, Mapping) else {"*": types}).items()
    }
