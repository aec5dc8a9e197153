"""Runs an engine with the plugin and one without it, as a script for TensorRT would, and compares them.

python compare.py libdepthwise.so plugin.engine builtin.engine --csv layers.csv
"""

import argparse
import csv
import ctypes
from pathlib import Path

import torch

import tempra
import tempra.trt as trt

DEVICE = "cuda" if len(tempra.devices()) > 1 else "cpu"
TYPES = {trt.float16: torch.float16, trt.float32: torch.float32}


class CsvProfiler(trt.IProfiler):
    def __init__(self) -> None:
        super().__init__()
        self.runs: list[list[tuple[str, float]]] = []
        self.prefix = ""

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        self.runs[-1].append((self.prefix + layer_name, ms))

    def write(self, path: Path) -> None:
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["layer_name", *(f"iter {i + 1}" for i in range(len(self.runs)))])
            for layer in zip(*self.runs, strict=True):
                writer.writerow([layer[0][0], *(f"{ms:.6f}" for _, ms in layer)])


class Session:
    """An engine, with a torch tensor bound to each input and output."""

    def __init__(self, path: Path) -> None:
        with trt.Runtime(trt.Logger(trt.Logger.WARNING)) as runtime:
            engine = runtime.deserialize_cuda_engine(path.read_bytes())
        if engine is None:
            raise SystemExit(f"{path} could not be loaded")
        self.context = engine.create_execution_context()
        self.bindings = [0] * engine.num_io_tensors
        tensors = {}
        for i in range(engine.num_io_tensors):
            name = engine.get_tensor_name(i)
            shape, dtype = tuple(engine.get_tensor_shape(name)), TYPES[engine.get_tensor_dtype(name)]
            tensor = tensors[engine.get_tensor_mode(name)] = torch.empty(shape, dtype=dtype, device=DEVICE)
            self.bindings[engine.get_binding_index(name)] = tensor.data_ptr()
        self.input, self.output = tensors[trt.TensorIOMode.INPUT], tensors[trt.TensorIOMode.OUTPUT]

    def run(self, x: torch.Tensor) -> torch.Tensor:
        # There is no need to synchronise: execute_v2 waits for the default stream.
        self.input.copy_(x)
        self.context.execute_v2(self.bindings)
        return self.output.float()


def main() -> int:
    parser = argparse.ArgumentParser(description="Compares an engine with the plugin to one without it.")
    parser.add_argument("library", type=Path)
    parser.add_argument("with_plugin", type=Path)
    parser.add_argument("without_plugin", type=Path)
    parser.add_argument("--csv", type=Path, default=Path("layers.csv"))
    parser.add_argument("--iterations", type=int, default=10)
    arguments = parser.parse_args()

    ctypes.CDLL(str(arguments.library.resolve()))
    sessions = {"plugin": Session(arguments.with_plugin), "builtin": Session(arguments.without_plugin)}
    torch.manual_seed(0)
    x = torch.rand(sessions["plugin"].input.shape, device=DEVICE)
    actual, expected = (session.run(x) for session in sessions.values())
    agree = torch.allclose(actual, expected, rtol=2e-3, atol=1e-3)
    print(f"device: {DEVICE}")
    print(f"mean relative error: {((actual - expected).abs() / (expected.abs() + 1e-6)).mean():.2e}")
    print(f"outputs agree: {agree}")

    profiler = CsvProfiler()
    for _ in range(arguments.iterations):
        profiler.runs.append([])
        for name, session in sessions.items():
            profiler.prefix, session.context.profiler = f"{name}: ", profiler
            session.run(x)
    profiler.write(arguments.csv)
    print(f"wrote {arguments.csv}")
    return 0 if agree else 1


if __name__ == "__main__":
    raise SystemExit(main())
