"""What a GPU engine costs beside its kernels: building, loading, calling and memory."""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import models
import torch
from gpu import time_replays
from open_shapes import FORMS

import tempra

Figures = Iterator[tuple[str, float, str]]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def used_megabytes() -> float:
    """By all but PyTorch's tensors."""
    free, total = torch.cuda.mem_get_info()
    return (total - free - torch.cuda.memory_reserved()) / 2**20


def build(path: Path, fast: bool = False) -> tempra.Engine:
    return tempra.build(path, "cuda", "fp16", io_types="float16", fast=fast)


def on_gpu(x: torch.Tensor) -> torch.Tensor:
    return x.to("cuda", torch.float16) if x.is_floating_point() else x.cuda()


def captured(engine: tempra.Engine, x: torch.Tensor) -> torch.cuda.CUDAGraph:
    engine(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        engine(x)
    return graph


def building(path: Path, folder: Path) -> Figures:
    os.environ["TEMPRA_CACHE_DIR"] = str(folder / "fast")
    yield "build with --fast, empty cache", seconds(partial(build, path, fast=True)), "s"
    os.environ["TEMPRA_CACHE_DIR"] = str(folder / "tuned")
    yield "tuned build, empty cache", seconds(partial(build, path)), "s"
    yield "tuned build, warm cache", seconds(partial(build, path)), "s"
    build(path).save(folder / "engine")
    os.environ["TEMPRA_CACHE_DIR"] = ""
    yield "load", seconds(partial(tempra.load, folder / "engine")), "s"
    os.environ["TEMPRA_CACHE_DIR"] = str(folder / "fast")


def memory(name: str, engine: tempra.Engine, x: torch.Tensor) -> Figures:
    before = used_megabytes()
    engine(x), engine(x)
    yield "activations and scratch memory", used_megabytes() - before, "MB"
    module = models.make_module(name).to("cuda", torch.float16).requires_grad_(False)
    torch._C._cuda_clearCublasWorkspaces()  # or the model before this one would have paid for it
    with_weights = torch.cuda.memory_allocated()
    module(x)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    module(x)
    yield "activations in PyTorch", (torch.cuda.max_memory_allocated() - before) / 2**20, "MB"
    yield (
        "the same with the workspace that it keeps",
        (torch.cuda.max_memory_allocated() - with_weights) / 2**20,
        "MB",
    )


def calling(engine: tempra.Engine, x: torch.Tensor) -> Figures:
    """Each call is awaited, so that the host's time cannot hide behind the GPU's."""
    graph = captured(engine, x)
    inputs, outputs, slots = [x.clone() for _ in range(3)], [None] * 3, itertools.cycle(range(3))

    def at_new_addresses() -> None:
        slot = next(slots)
        outputs[slot] = engine(inputs[slot])

    # The GPU's clock drifts by more than a call takes, so the three take turns in short runs.
    ways = [graph.replay, partial(engine, x), at_new_addresses]
    turns = [[statistics.median(seconds(way) for _ in range(15)) for way in ways] for _ in range(60)]
    yield "a call adds", statistics.median(turn[1] - turn[0] for turn in turns) * 1e6, "us"
    yield "a call at new addresses adds", statistics.median(turn[2] - turn[0] for turn in turns) * 1e6, "us"


def overlapping(engine: tempra.Engine, x: torch.Tensor) -> Figures:
    arrays = [x.cpu().numpy()] * 200
    for threads in (1, 2):
        with ThreadPoolExecutor(threads) as pool:
            rounds = [seconds(lambda: list(pool.map(engine, arrays))) for _ in range(2)]
        yield f"a call from NumPy, {threads} at a time", min(rounds) / len(arrays) * 1e6, "us"


def untuned(name: str, engine: tempra.Engine, x: torch.Tensor) -> Figures:
    engines = {"tuned": engine, "--fast": build(models.export(name), fast=True)}
    if name in FORMS:
        engines["open axes, no --shape"] = build(models.export(name, FORMS[name][0]))
    for what, it in engines.items():
        yield f"graph replay, {what}", time_replays(captured(it, x).replay) * 1e3, "us"


def measure(name: str, folder: Path) -> Figures:
    yield from building(models.export(name), folder)
    engine, x = tempra.load(folder / "engine"), on_gpu(models.example_input(name))
    yield from memory(name, engine, x)
    yield from calling(engine, x)
    yield from overlapping(engine, x)
    yield from untuned(name, engine, x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(FORMS), help="names from models.py")
    torch.cuda.synchronize()
    for name in parser.parse_args().models:
        with tempfile.TemporaryDirectory() as folder:
            for what, figure, unit in measure(name, Path(folder)):
                print(f"{name:<20}{what:<44}{figure:10.2f} {unit}", flush=True)


if __name__ == "__main__":
    main()
