"""Runtimes, engines and execution contexts."""

import ctypes
import enum
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from tempra import _core
from tempra._core import Error, Tensor
from tempra.trt._types import DataType, Dims, IHostMemory, ILogger, Scoped

_DEFAULT_STREAM = 0


def current_device(logger: ILogger) -> str:
    """The GPU of the thread's CUDA context. If there is a GPU, the script's addresses are on it."""
    if reason := _core.why_no_gpu(0):
        logger.log(
            ILogger.WARNING, f"Running on the CPU, with host addresses, as no GPU can be used: {reason}"
        )
        return "cpu"
    # Without a context the call fails, and leaves the first GPU.
    index = ctypes.c_int(0)
    ctypes.CDLL("libcuda.so.1").cuCtxGetDevice(ctypes.byref(index))
    return f"cuda:{index.value}"


class TensorIOMode(enum.Enum):
    NONE = 0
    INPUT = 1
    OUTPUT = 2


class IProfiler:
    """Subclasses define `report_layer_time`."""

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        raise NotImplementedError


class Runtime(Scoped):
    def __init__(self, logger: ILogger) -> None:
        self.logger = logger

    def deserialize_cuda_engine(self, serialized_engine: bytes) -> "ICudaEngine | None":
        """Logs the error and gives None if it fails."""
        try:
            log = partial(self.logger.log, ILogger.VERBOSE)
            engine = _core.load(bytes(serialized_engine), current_device(self.logger), 0, None, log)
        except Error as error:
            self.logger.log(ILogger.ERROR, str(error))
            return None
        return ICudaEngine(engine, self.logger)


class ICudaEngine(Scoped):
    """Its bindings are the inputs and then the outputs. Each method takes a name or an index."""

    max_batch_size = 1
    has_implicit_batch_dimension = False
    num_optimization_profiles = 1

    def __init__(self, engine: _core.Engine, logger: ILogger) -> None:
        self._engine = engine
        self._logger = logger
        self._bindings = engine.inputs + engine.outputs
        self._indices = {info[0]: index for index, info in reversed(list(enumerate(self._bindings)))}
        self._input_count = len(engine.inputs)
        self.num_io_tensors = self.num_bindings = len(self._bindings)
        for note in engine.notes:
            logger.log(ILogger.WARNING, note)

    def __len__(self) -> int:
        return self.num_bindings

    def __iter__(self) -> Iterator[str]:
        return (name for name, _, _ in self._bindings)

    def __getitem__(self, key: str | int) -> str | int:
        return self.get_binding_index(key) if isinstance(key, str) else self.get_tensor_name(key)

    def get_binding_index(self, name: str | int) -> int:
        """-1 if there is none."""
        if isinstance(name, str):
            return self._indices.get(name, -1)
        return name if 0 <= name < self.num_bindings else -1

    def get_tensor_name(self, index: str | int) -> str:
        return self._bindings[self._find(index)][0]

    def get_tensor_dtype(self, name: str | int) -> DataType:
        return DataType(self._bindings[self._find(name)][1])

    def get_tensor_shape(self, name: str | int) -> Dims:
        shape = self._bindings[self._find(name)][2]
        return Dims([-1] if shape is None else shape)

    def get_tensor_mode(self, name: str | int) -> TensorIOMode:
        if self.get_binding_index(name) < 0:
            return TensorIOMode.NONE
        return TensorIOMode.INPUT if self.binding_is_input(name) else TensorIOMode.OUTPUT

    def binding_is_input(self, name: str | int) -> bool:
        return self._find(name) < self._input_count

    def get_tensor_profile_shape(self, name: str | int, profile_index: int) -> list[Dims]:
        """The smallest, the usual and the largest shape that the build named. The engine takes others too."""
        name, shape = self.get_tensor_name(name), self.get_tensor_shape(name)
        if -1 not in shape:
            return [shape] * 3
        ranges = self._engine.ranges
        if not 0 <= profile_index < len(ranges) or name not in ranges[profile_index]:
            raise Error(
                f'the engine has no profile {profile_index} for "{name}". Add one, or give --maxShapes.'
            )
        return [Dims(one) for one in ranges[profile_index][name]]

    def get_profile_shape(self, profile_index: int, binding: str | int) -> list[Dims]:
        return self.get_tensor_profile_shape(binding, profile_index)

    get_binding_name = get_tensor_name
    get_binding_dtype = get_tensor_dtype
    get_binding_shape = get_tensor_shape

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._engine.serialize())

    def create_execution_context(self) -> "IExecutionContext":
        return IExecutionContext(self)

    def _find(self, name: str | int) -> int:
        if (index := self.get_binding_index(name)) < 0:
            raise Error(f"the engine has no tensor {name!r}. It has {', '.join(self)}.")
        return index


class IExecutionContext(Scoped):
    """Where TensorRT would log and give False, this raises tempra.Error, so that no failure goes unseen."""

    all_shape_inputs_specified = True

    def __init__(self, engine: ICudaEngine) -> None:
        self.engine = engine
        self.profiler: IProfiler | None = None
        self.active_optimization_profile = 0
        self._context = _core.Context(engine._engine)
        _, _, index = engine._engine.device.partition(":")
        self._gpu = int(index) if index else None
        self._addresses = [0] * len(engine)
        self._shapes = [engine.get_tensor_shape(index) for index in range(len(engine))]
        self._tensors: list[Tensor] | None = None

    @property
    def all_binding_shapes_specified(self) -> bool:
        return not self.infer_shapes()

    def infer_shapes(self) -> list[str]:
        """The inputs whose shapes are not yet set."""
        inputs = range(self.engine._input_count)
        return [self.engine.get_tensor_name(index) for index in inputs if -1 in self._shapes[index]]

    def set_input_shape(self, name: str | int, shape: Sequence[int]) -> bool:
        index, count = self.engine._find(name), self.engine._input_count
        if index >= count:
            raise Error(
                f'"{self.engine.get_tensor_name(index)}" is an output, so its shape follows from the inputs'
            )
        if self._shapes[index] == tuple(shape):
            return True
        inputs = self._shapes[:count]
        inputs[index] = Dims(int(length) for length in shape)
        known = None if any(-1 in one for one in inputs) else self.engine._engine.output_shapes(inputs)
        declared = map(self.engine.get_tensor_shape, range(count, len(self.engine)))
        self._shapes, self._tensors = [*inputs, *(map(Dims, known) if known else declared)], None
        return True

    def get_tensor_shape(self, name: str | int) -> Dims:
        return self._shapes[self.engine._find(name)]

    set_binding_shape = set_input_shape
    get_binding_shape = get_tensor_shape

    def set_optimization_profile_async(self, profile_index: int, stream_handle: int) -> bool:
        """Succeeds, because one engine takes every size."""
        return True

    def set_tensor_address(self, name: str | int, memory: Any) -> bool:
        index, address = self.engine._find(name), int(memory)
        if self._addresses[index] != address:
            self._addresses[index], self._tensors = address, None
        return True

    def get_tensor_address(self, name: str | int) -> int:
        return self._addresses[self.engine._find(name)]

    def execute_async_v3(self, stream_handle: Any) -> bool:
        tensors, count, profiler = self._bound_tensors(), self.engine._input_count, self.profiler
        self._context.set_profiler(
            None
            if profiler is None
            else lambda name, kernel, ms, flops, size: profiler.report_layer_time(name, ms)
        )
        self._context.set_stream(int(stream_handle))
        try:
            self._context.run(tensors[:count], tensors[count:])
        finally:
            self._context.set_profiler(None)
        return True

    def execute_async_v2(self, bindings: Sequence[Any], stream_handle: Any) -> bool:
        if len(bindings) != len(self.engine):
            raise Error(f"got {len(bindings)} addresses for the bindings {', '.join(self.engine)}")
        for index, memory in enumerate(bindings):
            self.set_tensor_address(index, memory)
        return self.execute_async_v3(stream_handle)

    def execute_async(
        self, batch_size: int = 1, bindings: Sequence[Any] = (), stream_handle: Any = 0
    ) -> bool:
        """The batch size is in the inputs' shapes, as for any network from ONNX."""
        return self.execute_async_v2(bindings, stream_handle)

    def execute_v2(self, bindings: Sequence[Any]) -> bool:
        """Runs on the default stream, where scripts fill their inputs, and waits."""
        self.execute_async_v2(bindings, _DEFAULT_STREAM)
        self._context.synchronize()
        return True

    def execute(self, batch_size: int = 1, bindings: Sequence[Any] = ()) -> bool:
        return self.execute_v2(bindings)

    def _bound_tensors(self) -> list[Tensor]:
        if self._tensors is None:
            self._tensors = [self._bind(index) for index in range(len(self.engine))]
        return self._tensors

    def _bind(self, index: int) -> Tensor:
        name, dtype, _ = self.engine._bindings[index]
        if -1 not in self._shapes[index]:
            return Tensor.at_address(self._addresses[index], dtype, self._shapes[index], self._gpu)
        if self.engine.binding_is_input(index):
            raise Error(f'input "{name}" has open axes. Call set_input_shape first.')
        raise Error(
            f'the shape of output "{name}" depends on data. Use tempra.load, which allocates outputs.'
        )
