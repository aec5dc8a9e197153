"""Element types, shapes, memory and logging."""

import enum
import math
import sys
from collections.abc import Iterable
from typing import Any, TypeVar

from tempra._arrays import numpy_type

_Self = TypeVar("_Self")


class Scoped:
    """Works in `with`. Leaving the block frees nothing, so an engine outlives its runtime's."""

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


class DataType(enum.Enum):
    """The values are NumPy's names."""

    FLOAT = "float32"
    HALF = "float16"
    BF16 = "bfloat16"
    DOUBLE = "float64"
    FP8 = "float8_e4m3fn"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT8 = "uint8"
    BOOL = "bool"

    @property
    def itemsize(self) -> int:
        return 2 if self is DataType.BF16 else numpy_type(self.value).itemsize


def nptype(dtype: DataType) -> Any:
    return numpy_type(dtype.value).type


class Dims(tuple[int, ...]):
    """A shape. An open axis is -1. As in TensorRT, it equals a list of the same lengths too."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def volume(shape: Iterable[int]) -> int:
    return math.prod(shape)


class IHostMemory(Scoped, bytes):
    @property
    def nbytes(self) -> int:
        return len(self)


class ILogger(Scoped):
    """Subclasses define `log`."""

    class Severity(enum.IntEnum):
        INTERNAL_ERROR = 0
        ERROR = 1
        WARNING = 2
        INFO = 3
        VERBOSE = 4

    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity

    def log(self, severity: Severity, msg: str) -> None:
        raise NotImplementedError


class Logger(ILogger):
    """Writes to stderr."""

    def __init__(self, min_severity: ILogger.Severity = ILogger.Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: ILogger.Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[Tempra] [{'FEWIV'[severity]}] {msg}", file=sys.stderr)
