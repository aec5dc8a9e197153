"""The time and memory that opening a model on the CPU takes, each in a new process."""

import argparse
import importlib
import multiprocessing
import re
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from cpu import Call, open_onnxruntime, open_tempra
from workload import Workload, from_file, from_name

import tempra


class Cost(NamedTuple):
    """The sizes are resident megabytes beyond what the imports took, mapped files included."""

    milliseconds: float
    peak: float
    kept: float


def load_engine(workload: Workload, threads: int) -> Call:
    engine = tempra.load(workload.path, device="cpu", threads=threads)
    return lambda: list(engine.run(workload.inputs).values())


WAYS = {"tempra.build": open_tempra, "tempra.load": load_engine, "onnxruntime": open_onnxruntime}


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def measure(way: str, workload: Workload, threads: int) -> Cost:
    """Times the opening. The memory also covers one run, without its outputs in what is kept."""
    importlib.import_module(way.split(".")[0])
    # This resets the peak.
    Path("/proc/self/clear_refs").write_text("5")
    before, start = megabytes("VmRSS"), time.perf_counter()
    call = WAYS[way](workload, threads)
    milliseconds = 1000 * (time.perf_counter() - start)
    call()
    return Cost(milliseconds, megabytes("VmHWM") - before, megabytes("VmRSS") - before)


def measure_afresh(way: str, workload: Workload, threads: int) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, way, workload, threads).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="as for run.py")
    parser.add_argument("--rounds", type=int, default=3, help="processes for each figure (default: 3)")
    parser.add_argument("--threads", type=int, default=2, help="(default: 2)")
    options = parser.parse_args()
    print(f"{'':<40}{'ms':>10}{'peak MB':>10}{'kept MB':>10}")
    for argument in options.models:
        model = from_file(argument) if ".onnx" in argument else from_name(argument)
        with tempfile.TemporaryDirectory() as folder:
            saved = Workload(model.name, Path(folder) / "model.engine", model.inputs, False)
            tempra.build(model.path, device="cpu", shapes=model.shapes).save(saved.path)
            for way in WAYS:
                workload = saved if way == "tempra.load" else model
                costs = [measure_afresh(way, workload, options.threads) for _ in range(options.rounds)]
                cells = "".join(f"{statistics.median(column):>10.0f}" for column in zip(*costs, strict=True))
                print(f"{model.name:<26}{way:<14}{cells}", flush=True)


if __name__ == "__main__":
    main()
