"""Tempra and PyTorch on an NVIDIA GPU, each replayed as a CUDA graph."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import models
import torch
from workload import Arrays, Measurement, Workload, failure, relative_error

import tempra

TYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
REPLAYS = 20
SAMPLES = 15

Call = Callable[[], Any]


def to_device(workload: Workload, precision: str) -> dict[str, torch.Tensor]:
    tensors = {name: torch.from_numpy(value).cuda() for name, value in workload.inputs.items()}
    return {name: x.to(TYPES[precision]) if x.dtype == torch.float32 else x for name, x in tensors.items()}


def open_tempra(workload: Workload, precision: str) -> Call:
    io_type = str(TYPES[precision]).removeprefix("torch.")
    engine = tempra.build(workload.path, "cuda", precision, workload.shapes, io_types=io_type)
    inputs = to_device(workload, precision)
    return lambda: list(engine.run(inputs).values())


def open_torch(workload: Workload, precision: str, mode: str | None) -> Call:
    """`mode` is that of torch.compile, or None for eager PyTorch."""
    import torch._inductor.config

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    torch._inductor.config.freezing = True
    module = models.make_module(workload.name).to("cuda", TYPES[precision])
    (x,) = to_device(workload, precision).values()
    if x.dim() == 4:
        module = module.to(memory_format=torch.channels_last)
        x = x.contiguous(memory_format=torch.channels_last)
    if mode is not None:
        torch.compiler.reset()
        module = torch.compile(module, mode=mode, dynamic=False)
    return lambda: [module(x)]


def time_replays(replay: Call) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    samples = []
    for _ in range(SAMPLES):
        start.record()
        for _ in range(REPLAYS):
            replay()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) / REPLAYS)
    return statistics.median(samples)


def measure_call(call: Call, expected: Arrays, captures: bool, rounds: int) -> Measurement:
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            outputs = call()
    torch.cuda.synchronize()
    replay = call
    if captures:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            outputs = call()
        replay = graph.replay
    # Runs spread widely, so each engine's best round counts.
    milliseconds = min(time_replays(replay) for _ in range(rounds))
    error = relative_error([output.double().cpu().numpy() for output in outputs], expected)
    return Measurement(milliseconds, error, "" if captures else "called, not replayed")


def measure(workload: Workload, expected: Arrays, options: argparse.Namespace) -> dict[str, Measurement]:
    engines: dict[str, Callable[[Workload, str], Call]] = {"tempra": open_tempra}
    if workload.has_module:
        engines["eager"] = partial(open_torch, mode=None)
        if not options.no_compile:
            engines["compile"] = partial(open_torch, mode="default")
        if options.max_autotune:
            engines["max-autotune"] = partial(open_torch, mode="max-autotune-no-cudagraphs")
    # A graph cannot hold a run in which the host reads a size, as it may in any file.
    captures = workload.has_module and not models.MODELS[workload.name].reads_sizes
    results = {}
    for name, open_engine in engines.items():
        try:
            with torch.no_grad():
                call = open_engine(workload, options.precision)
                results[name] = measure_call(call, expected, captures, options.rounds)
        except Exception as problem:
            results[name] = failure(problem)
    return results
