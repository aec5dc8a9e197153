"""Building, loading and running engines."""

import itertools
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tempra import _core
from tempra._arguments import ModelProto, Shapes, Source, path_or_bytes, shape_sets, type_names
from tempra._arrays import Runner

Progress = Callable[[str, int, int], object]

_log = logging.getLogger("tempra")


class TensorInfo(NamedTuple):
    """An input or an output. An open axis is None, and so is the shape if even its rank is open."""

    name: str
    dtype: str
    shape: tuple[int | None, ...] | None


class Layer(NamedTuple):
    """One kernel of a run, under the names of the ONNX nodes that it covers."""

    name: str
    kernel: str
    milliseconds: float
    flops: float
    bytes: float


def _describe(name: str, dtype: str, shape: list[int] | None) -> TensorInfo:
    return TensorInfo(name, dtype, None if shape is None else tuple(n if n >= 0 else None for n in shape))


class Engine:
    """A model compiled for one device, from `build` or `load`. Threads may call it at the same time."""

    def __init__(self, engine: _core.Engine, device: str, threads: int) -> None:
        self._engine = engine
        self._load_options = (device, threads)
        self._idle: list[Runner] = []
        self.inputs = tuple(_describe(*info) for info in engine.inputs)
        self.outputs = tuple(_describe(*info) for info in engine.outputs)
        self.device = engine.device
        self.device_name = engine.device_name
        self.precision = engine.precision
        _log.info("running on %s", self.device_name)
        for note in engine.notes:
            _log.warning("tempra: %s", note)

    def __call__(self, *inputs: Any) -> Any:
        """Runs on inputs in the model's order. Gives the one output, or a tuple of several."""
        outputs = self._run(inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Runs on inputs by name. Gives the outputs by name, in the model's order."""
        outputs = self._run(self._in_order(inputs))
        return {info.name: output for info, output in zip(self.outputs, outputs, strict=True)}

    def profile(
        self, inputs: Mapping[str, Any], callback: Callable[[Layer], object] | None = None
    ) -> list[Layer]:
        """Runs once, and times each kernel. `callback` is told of each in turn."""
        layers: list[Layer] = []
        self._run(self._in_order(inputs), lambda *fields: layers.append(Layer(*fields)))
        if callback is not None:
            for layer in layers:
                callback(layer)
        return layers

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the engine file. If that fails, a file already at `path` stays whole."""
        self._engine.save(path)

    def serialize(self) -> bytes:
        """The bytes that `save` writes."""
        return self._engine.serialize()

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.serialize(), *self._load_options)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(info.name for info in side) for side in (self.inputs, self.outputs))
        return f"<tempra.Engine ({inputs}) -> ({outputs}), {self.precision} on {self.device_name}>"

    def _in_order(self, inputs: Mapping[str, Any]) -> list[Any]:
        if not isinstance(inputs, Mapping):
            raise _core.Error(
                "expected a dict of inputs by name. For inputs in order, call the engine itself."
            )
        values = [inputs[info.name] for info in self.inputs if info.name in inputs]
        if not len(values) == len(inputs) == len(self.inputs):
            self._engine.check_input_names([str(name) for name in inputs])
        return values

    def _run(self, values: Sequence[Any], profiler: Callable[..., object] | None = None) -> list[Any]:
        # A list's pop and append are atomic, so each call has a context to itself.
        try:
            runner = self._idle.pop()
        except IndexError:
            runner = Runner(self._engine)
        try:
            if profiler is not None:
                runner.context.set_profiler(profiler)
            return runner.run(values)
        finally:
            if profiler is not None:
                runner.context.set_profiler(None)
            self._idle.append(runner)


def build(
    model: Source | ModelProto,
    device: str = "auto",
    precision: str = "fp32",
    shapes: Shapes | Iterable[Shapes] | None = None,
    threads: int = 0,
    *,
    fast: bool = False,
    fp32_layers: str | Iterable[str] = (),
    io_types: Any = None,
    progress: Progress | None = None,
) -> Engine:
    """Compiles an ONNX model: a path, bytes or an onnx.ModelProto.

    Args:
        device: "auto", "cpu", "cuda" or "cuda:N".
        precision: "fp32", "tf32", "fp16" or "bf16", for convolutions and matrix products.
        shapes: input shapes by name to tune for, or a list of such dicts. Open axes stay open.
        threads: CPU threads; 0 is as many as the process may use.
        fast: chooses kernels by the cost model, and times none.
        fp32_layers: names of nodes that stay in fp32.
        io_types: an element type for all float32 inputs and outputs, or a dict of types by name.
        progress: called with the stage, the steps done and their total.
    """
    pinned = [fp32_layers] if isinstance(fp32_layers, str) else list(fp32_layers)
    source, sets, types = path_or_bytes(model), shape_sets(shapes), type_names(io_types)
    engine = _core.build(
        source, str(device), str(precision), sets, threads, fast, pinned, types, progress, _log.debug
    )
    return Engine(engine, str(device), threads)


def load(
    engine: Source, device: str = "auto", threads: int = 0, *, progress: Progress | None = None
) -> Engine:
    """Opens a saved engine, from a path or bytes. It holds GPU code, so trust it as you would a program."""
    loaded = _core.load(path_or_bytes(engine), str(device), threads, progress, _log.debug)
    return Engine(loaded, str(device), threads)


def devices() -> list[str]:
    """The devices that can be used here: "cpu", "cuda:0" and so on."""
    gpus = itertools.takewhile(lambda index: _core.why_no_gpu(index) is None, itertools.count())
    return ["cpu", *(f"cuda:{index}" for index in gpus)]
