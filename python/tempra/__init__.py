"""Tempra compiles an ONNX model into a fast engine for an NVIDIA GPU or a CPU."""

import importlib
from types import ModuleType

from tempra._core import Error, UnsupportedError
from tempra._core import version as __version__
from tempra._engine import Engine, Layer, TensorInfo, build, devices, load
from tempra._plugins import formula, load_plugin, op
from tempra._simplify import Resolution, resolutions, simplify, simplify_file

__all__ = [
    "Engine",
    "Error",
    "Layer",
    "Resolution",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "build",
    "devices",
    "formula",
    "load",
    "load_plugin",
    "op",
    "resolutions",
    "simplify",
    "simplify_file",
]


def __getattr__(name: str) -> ModuleType:
    """Imports the modules that need other packages only when they are used."""
    if name in ("backend", "torch", "trt"):
        return importlib.import_module(f"tempra.{name}")
    raise AttributeError(f"module 'tempra' has no attribute {name!r}")
