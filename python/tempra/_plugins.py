"""Custom operators: loading plugins, and recording formulas."""

import inspect
import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from tempra import _core
from tempra._arguments import path_or_bytes
from tempra._core import Error

_Function = TypeVar("_Function", bound=Callable[..., Any])

_recorder: ContextVar[_core.Recorder] = ContextVar("recorder")


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Registers the operators of a plugin library, or the functions of an ONNX file, for this process.

    A library is code, so trust it as you would a program.
    """
    _core.load_plugin(os.fsdecode(path_or_bytes(path)))


def _binary(op_type: str, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda a, b: getattr(op, op_type)(*((b, a) if reflected else (a, b)))


class Value:
    """A tensor or an attribute in a formula. A number takes the type of the tensors beside it."""

    # NumPy's numbers then leave arithmetic to the methods below.
    __array_ufunc__ = None

    def __init__(self, recorder: _core.Recorder, handle: int) -> None:
        self._recorder, self._handle = recorder, handle

    __add__, __radd__ = _binary("Add"), _binary("Add", reflected=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", reflected=True)
    __pow__, __rpow__ = _binary("Pow"), _binary("Pow", reflected=True)
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __and__, __or__ = _binary("And"), _binary("Or")
    __matmul__ = _binary("MatMul")

    def __neg__(self) -> "Value":
        return op.Neg(self)

    def __invert__(self) -> "Value":
        return op.Not(self)

    def __eq__(self, other: object) -> Any:
        return op.Equal(self, other)

    def __ne__(self, other: object) -> Any:
        return op.Not(op.Equal(self, other))

    def __bool__(self) -> bool:
        raise Error("a formula is recorded once for all nodes, so it cannot branch on a value. Use op.Where.")


def _handle(recorder: _core.Recorder, value: Any) -> int:
    if isinstance(value, Value):
        if value._recorder is not recorder:
            raise Error("a value belongs to another formula")
        return value._handle
    if value is None:
        return -1
    if isinstance(value, str):
        return recorder.constant(value)
    array = np.asarray(value)
    if array.ndim > 1 or array.dtype.kind not in "biuf":
        raise Error(f"a constant in a formula is a number, a list of numbers or a string, not {value!r}")
    if array.dtype.kind == "f" and array.size > 0:
        return recorder.constant(array.astype(np.float32).tolist())
    return recorder.constant(array.astype(np.int64).tolist())


class _Operators:
    """The ONNX operators of set 21, and other plugins, by name: `op.Softmax(x, axis=1)`.

    None leaves an input out, and `outputs=N` gives a tuple of N values.
    """

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)

        def apply(*inputs: Any, outputs: int | None = None, **attributes: Any) -> Any:
            if (recorder := _recorder.get(None)) is None:
                raise Error(f"op.{op_type} works only in a function under @tempra.formula")
            handles = [_handle(recorder, value) for value in inputs]
            settings = [(name, _handle(recorder, value)) for name, value in attributes.items()]
            first = recorder.apply(op_type, handles, settings, 1 if outputs is None else max(outputs, 0))
            values = tuple(Value(recorder, first + i) for i in range(outputs or 1))
            return values[0] if outputs is None else values

        return apply


op = _Operators()


def formula(op_type: str, version: str = "1", namespace: str = "") -> Callable[[_Function], _Function]:
    """Defines an operator from others, for this process. The function is called once, to record it.

    Its parameters without a default, or with None, are the node's inputs. The others are its attributes,
    of the default's type. It returns the output, or a tuple of several.
    """
    if not isinstance(op_type, str):
        raise Error('name the operator, as in @tempra.formula("mySelu")')

    def register(function: _Function) -> _Function:
        recorder = _core.Recorder()
        signature = inspect.signature(function)
        call = signature.bind_partial()
        for name, parameter in signature.parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise Error(f"a formula names each input and attribute, so it cannot take {parameter}")
            if parameter.default is parameter.empty or parameter.default is None:
                handle = recorder.input()
            else:
                handle = recorder.attribute(name, _handle(recorder, parameter.default))
            call.arguments[name] = Value(recorder, handle)
        token = _recorder.set(recorder)
        try:
            results = function(*call.args, **call.kwargs)
        finally:
            _recorder.reset(token)
        for result in results if isinstance(results, tuple | list) else [results]:
            if not isinstance(result, Value):
                raise Error(f"the formula of {op_type} must return its outputs, not {result!r}")
            recorder.add_output(_handle(recorder, result))
        recorder.register(op_type, str(version), namespace)
        return function

    return register
