"""Builders, and the networks, parsers and configurations that describe a build."""

import enum
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NoReturn

from tempra import _core
from tempra._arguments import Source, path_or_bytes, shape_sets
from tempra._core import Error
from tempra.trt._run import ICudaEngine, current_device
from tempra.trt._types import DataType, Dims, IHostMemory, ILogger, Scoped


class NetworkDefinitionCreationFlag(enum.IntEnum):
    EXPLICIT_BATCH = 0
    STRONGLY_TYPED = 1


class MemoryPoolType(enum.IntEnum):
    WORKSPACE = 0


class DeviceType(enum.IntEnum):
    GPU = 0
    DLA = 1


class ProfilingVerbosity(enum.IntEnum):
    LAYER_NAMES_ONLY = DEFAULT = 0
    NONE = 1
    DETAILED = VERBOSE = 2


class BuilderFlag(enum.IntEnum):
    """Only the first four have an effect."""

    FP16 = 0
    BF16 = enum.auto()
    TF32 = enum.auto()
    INT8 = enum.auto()
    GPU_FALLBACK = enum.auto()
    STRICT_TYPES = enum.auto()
    SPARSE_WEIGHTS = enum.auto()
    DISABLE_TIMING_CACHE = enum.auto()
    OBEY_PRECISION_CONSTRAINTS = enum.auto()
    PREFER_PRECISION_CONSTRAINTS = enum.auto()
    DIRECT_IO = enum.auto()


@dataclass(slots=True)
class ITensor:
    """An input or an output. A script may set the type of either, and the shape of an input."""

    _name: str
    dtype: DataType
    shape: Sequence[int]

    @property
    def name(self) -> str:
        return self._name


class INetworkDefinition(Scoped):
    has_implicit_batch_dimension = False

    def __init__(self) -> None:
        self._model: str | bytes | None = None
        self._inputs: list[ITensor] = []
        self._outputs: list[ITensor] = []
        self._declared_shapes: list[Dims] = []

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    def get_input(self, index: int) -> ITensor:
        return self._inputs[index]

    def get_output(self, index: int) -> ITensor:
        return self._outputs[index]

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"the network has no {name}. Tempra takes a whole ONNX model, so edit its layers there."
        )

    def _source(self, scratch: str) -> str | bytes:
        """The model, or a copy in the folder `scratch` with the input shapes that the script has set."""
        if self._model is None:
            raise Error("the network is empty. Parse an ONNX model into it first.")
        pairs = zip(self._inputs, self._declared_shapes, strict=True)
        changed = {one.name: one.shape for one, declared in pairs if declared != tuple(one.shape)}
        fixed = shape_sets({name: shape for name, shape in changed.items() if -1 not in shape})
        if not fixed:
            return self._model
        path = os.path.join(scratch, "model.onnx")
        _core.simplify(self._model, path, fixed[0], check=0)
        return path


class ParserError(str):
    def desc(self) -> str:
        return str(self)


class OnnxParser(Scoped):
    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self._network = network
        self._logger = logger
        self._errors: list[str] = []

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return ParserError(self._errors[index])

    def parse(self, model: Source, path: str | None = None) -> bool:
        """`path` is the model's file, which is needed if it has external data."""
        source, network = path_or_bytes(path or model), self._network
        try:
            *sides, self._errors = _core.examine(source, partial(self._logger.log, ILogger.VERBOSE))
        except Error as error:
            self._errors = [str(error)]
        for message in self._errors:
            self._logger.log(ILogger.ERROR, message)
        if self._errors:
            return False
        network._model = source
        network._inputs, network._outputs = (
            [
                ITensor(name, DataType(dtype), Dims([-1] if shape is None else shape))
                for name, dtype, shape in side
            ]
            for side in sides
        )
        network._declared_shapes = [Dims(one.shape) for one in network._inputs]
        return True

    def parse_from_file(self, model: str | os.PathLike[str]) -> bool:
        return self.parse(model)


class IOptimizationProfile:
    def __init__(self) -> None:
        self._shapes: dict[str, list[Dims]] = {}

    def set_shape(self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]) -> None:
        """The engine is tuned for `opt`, and takes every size."""
        self._shapes[input] = [Dims(map(int, shape)) for shape in (min, opt, max)]

    def get_shape(self, input: str) -> list[Dims]:
        return self._shapes[input]


class IInt8Calibrator:
    """A script may define one. A build that would use it fails."""


class ITimingCache:
    """It stays empty: builds share their tuning choices through Tempra's own cache folder."""

    def serialize(self) -> IHostMemory:
        return IHostMemory()

    def combine(self, input_cache: "ITimingCache", ignore_mismatch: bool = False) -> bool:
        return True


@dataclass
class IBuilderConfig(Scoped):
    """Memory limits are taken and not used: an engine needs only what its tensors do."""

    flags: int = 1 << BuilderFlag.TF32
    builder_optimization_level: int = 3
    max_workspace_size: int = 0
    int8_calibrator: object = None
    default_device_type: DeviceType = DeviceType.GPU
    profiling_verbosity: ProfilingVerbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
    _profiles: list[IOptimizationProfile] = field(default_factory=list)

    def set_flag(self, flag: BuilderFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: BuilderFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: BuilderFlag) -> bool:
        return bool(self.flags >> flag & 1)

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        self.max_workspace_size = pool_size

    def get_memory_pool_limit(self, pool: MemoryPoolType) -> int:
        return self.max_workspace_size

    def create_timing_cache(self, serialized_timing_cache: bytes) -> ITimingCache:
        return ITimingCache()

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool = False) -> bool:
        return True

    def get_timing_cache(self) -> ITimingCache:
        return ITimingCache()

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        self._profiles.append(profile)
        return len(self._profiles) - 1

    def _precision(self) -> str:
        flags = (BuilderFlag.FP16, BuilderFlag.BF16, BuilderFlag.TF32)
        return next((flag.name.lower() for flag in flags if self.get_flag(flag)), "fp32")


class Builder(Scoped):
    platform_has_fast_int8 = False
    num_DLA_cores = 0

    def __init__(self, logger: ILogger) -> None:
        self.logger = logger
        self.platform_has_fast_fp16 = self.platform_has_tf32 = _core.why_no_gpu(0) is None
        self.fp16_mode = self.int8_mode = False

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition()

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig()

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def build_engine(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine | None:
        """Logs the error and gives None if it fails."""
        try:
            with tempfile.TemporaryDirectory() as scratch:
                return ICudaEngine(self._build(network, config, scratch), self.logger)
        except Error as error:
            self.logger.log(ILogger.ERROR, str(error))
            return None

    def build_serialized_network(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> IHostMemory | None:
        engine = self.build_engine(network, config)
        return None if engine is None else engine.serialize()

    def build_cuda_engine(self, network: INetworkDefinition) -> ICudaEngine | None:
        """TensorRT 7's form, which has its options on the builder."""
        config = IBuilderConfig()
        config.flags |= self.fp16_mode << BuilderFlag.FP16 | self.int8_mode << BuilderFlag.INT8
        return self.build_engine(network, config)

    def _build(self, network: INetworkDefinition, config: IBuilderConfig, scratch: str) -> _core.Engine:
        if config.default_device_type == DeviceType.DLA:
            raise Error("Tempra does not run on a DLA. Leave default_device_type as it is to use the GPU.")
        if config.get_flag(BuilderFlag.INT8):
            if config.int8_calibrator or getattr(self, "int8_calibrator", None):
                raise Error("Tempra does not calibrate. Quantise the model to Q/DQ nodes first, or use FP16.")
            self.logger.log(ILogger.WARNING, "INT8 adds nothing: only the model's own Q/DQ nodes quantise.")
        if config._precision() == "tf32":
            self.logger.log(
                ILogger.INFO, "TF32 is on, as in TensorRT. Clear BuilderFlag.TF32 for exact fp32."
            )
        return _core.build(
            network._source(scratch),
            current_device(self.logger),
            config._precision(),
            shape_sets(
                [{name: opt for name, (_, opt, _) in one._shapes.items()} for one in config._profiles]
            ),
            threads=0,
            fast=config.builder_optimization_level < 2,
            fp32_layers=[],
            io_types={one.name: one.dtype.value for one in network._inputs + network._outputs},
            progress=None,
            ranges=[one._shapes for one in config._profiles],
        )
