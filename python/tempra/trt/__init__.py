"""TensorRT's Python names over Tempra, for scripts that build from ONNX or run an engine.

import tempra.trt as trt
"""

from tempra._plugins import load_plugin
from tempra.trt._build import (
    Builder,
    BuilderFlag,
    DeviceType,
    IBuilderConfig,
    IInt8Calibrator,
    INetworkDefinition,
    IOptimizationProfile,
    ITensor,
    ITimingCache,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParser,
    ProfilingVerbosity,
)
from tempra.trt._run import ICudaEngine, IExecutionContext, IProfiler, Runtime, TensorIOMode
from tempra.trt._types import DataType, Dims, IHostMemory, ILogger, Logger, nptype, volume

__all__ = [
    "Builder",
    "BuilderFlag",
    "DataType",
    "DeviceType",
    "Dims",
    "IBuilderConfig",
    "ICudaEngine",
    "IExecutionContext",
    "IHostMemory",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "IProfiler",
    "ITensor",
    "ITimingCache",
    "Logger",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "ProfilingVerbosity",
    "Runtime",
    "TensorIOMode",
    "get_plugin_registry",
    "init_libnvinfer_plugins",
    "nptype",
    "volume",
]

# Scripts choose their calls by this. Those of versions 7 and 8 work as well.
__version__ = "10.0.0"


def init_libnvinfer_plugins(logger: ILogger | None, namespace: str = "") -> object:
    """Succeeds, because loading a plugin library is all that registers it."""
    return True


class IPluginRegistry:
    load_library = staticmethod(load_plugin)


def get_plugin_registry() -> IPluginRegistry:
    return IPluginRegistry()


IInt8EntropyCalibrator = IInt8EntropyCalibrator2 = IInt8MinMaxCalibrator = IInt8Calibrator

float32 = DataType.FLOAT
float16 = DataType.HALF
bfloat16 = DataType.BF16
int8 = DataType.INT8
int32 = DataType.INT32
int64 = DataType.INT64
uint8 = DataType.UINT8
bool = DataType.BOOL
