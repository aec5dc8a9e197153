"""From a PyTorch module to an ONNX file or an engine. This needs the packages torch and onnx."""

from tempra.torch._compile import CompiledModule, backend, compile
from tempra.torch._export import export, export_resolutions

__all__ = ["CompiledModule", "backend", "compile", "export", "export_resolutions"]
