"""What a benchmark runs, and how its results are checked."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# ONNX Runtime would otherwise report its use over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

Arrays = list[np.ndarray]


@dataclass
class Workload:
    name: str
    path: Path
    inputs: dict[str, np.ndarray]
    # Whether models.py has it as a PyTorch module.
    has_module: bool

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: value.shape for name, value in self.inputs.items()}


@dataclass
class Measurement:
    """One engine on one workload. Without a time, `note` says why."""

    milliseconds: float | None = None
    error: float | None = None
    note: str = ""


def failure(problem: Exception) -> Measurement:
    if isinstance(problem, ImportError):
        return Measurement(note="missing")
    return Measurement(note=f"failed: {(str(problem).strip() or repr(problem)).splitlines()[0]}")


def from_name(name: str) -> Workload:
    import models

    return Workload(name, models.export(name), {"input": models.example_input(name).numpy()}, True)


def from_file(argument: str) -> Workload:
    """Reads FILE.onnx[,INPUT=SHAPE][,INPUT:=VALUE]... Floats are random, integers 1, and open axes 1."""
    import onnx

    stem, _, settings = argument.rpartition(".onnx")
    path = Path(stem + ".onnx")
    given = dict(setting.split("=", 1) for setting in settings.split(",") if setting)
    graph = onnx.load(path, load_external_data=False).graph
    weights = {weight.name for weight in graph.initializer}
    random = np.random.default_rng(0)
    inputs = {}
    for value in graph.input:
        if value.name in weights:
            continue
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        shape = [max(axis.dim_value, 1) for axis in value.type.tensor_type.shape.dim]
        if value.name in given:
            shape = [int(length) for length in given.pop(value.name).split("x")]
        filler = given.pop(value.name + ":", None if dtype.kind == "f" else "1")
        inputs[value.name] = np.full(shape, random.random(shape) if filler is None else float(filler), dtype)
    if given:
        raise ValueError(
            f"{path} has no input named {next(iter(given))}. Its inputs are {', '.join(inputs)}."
        )
    return Workload(path.stem, path, inputs, False)


def open_session(path: Path, threads: int, optimize: bool = True) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def expected_outputs(workload: Workload, threads: int) -> Arrays:
    """ONNX Runtime's results in fp32, unoptimised. Without it, PyTorch's."""
    try:
        outputs = open_session(workload.path, threads, optimize=False).run(None, workload.inputs)
    except ImportError:
        if not workload.has_module:
            raise
        import models

        module = models.make_module(workload.name).requires_grad_(False)
        outputs = [module(models.example_input(workload.name)).numpy()]
    if workload.has_module and not outputs[0].std() > 1e-3 * np.abs(outputs[0]).max():
        raise ValueError(f"the output of {workload.name} hardly varies, so any engine would agree with it")
    return outputs


def relative_error(actual: Arrays, expected: Arrays) -> float:
    """The norm of the difference over the norm of what is expected, for the worst output.

    Outputs count as at least 0.001 in size, since ONNX Runtime's Sigmoid is only right to about 1e-7.
    """
    errors = []
    for a, b in zip(actual, expected, strict=True):
        if a.shape != b.shape:
            return float("inf")
        difference = np.linalg.norm(a.astype(np.float64) - b.astype(np.float64))
        errors.append(difference / max(np.linalg.norm(b.astype(np.float64)), 1e-3 * max(b.size, 1) ** 0.5))
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))
