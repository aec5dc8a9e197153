"""What a size costs that an engine has not seen: the first call beside later ones, and memory over 200 sizes.

python bench/open_shapes.py [--device cuda] [--precision fp16] [resnet50] [bert-base]
"""

import argparse
import os
import statistics
import time
from pathlib import Path

import models
import numpy as np
import torch

import tempra

# The open axes, and 200 shapes.
FORMS: dict[str, tuple[tuple[int, ...], list[tuple[int, ...]]]] = {
    "resnet50": ((0, 2, 3), [(1 + i % 2, 3, 64 + i * 37 % 101, 64 + i * 53 % 103) for i in range(200)]),
    "bert-base": ((0, 1), [(1 + i // 100, 1 + i * 37 % 100) for i in range(200)]),
}


def milliseconds(engine: tempra.Engine, x: np.ndarray) -> float:
    start = time.perf_counter()
    engine(x)
    return (time.perf_counter() - start) * 1e3


def memory(device: str) -> str:
    host = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    if device == "cpu":
        return f"{host / 1e6:.0f} MB"
    free, total = torch.cuda.mem_get_info()
    return f"{host / 1e6:.0f} MB on the host and {(total - free) / 1e6:.0f} MB on the GPU"


def measure(name: str, device: str, precision: str) -> None:
    engine = tempra.build(models.export(name, FORMS[name][0]), device, precision, fast=True)
    engine(models.example_input(name).numpy())
    print(f"{name} on {engine.device_name}: {memory(device)} after one call")
    extras = []
    for count, shape in enumerate(FORMS[name][1], 1):
        x = models.draw_input(models.MODELS[name], shape, count).numpy()
        extras.append(milliseconds(engine, x) - milliseconds(engine, x))
        if count % 50 == 0:
            print(f"  {memory(device)} after {count} sizes")
    print(
        f"  a first call takes {statistics.median(extras):.1f} ms more (median), at most {max(extras):.1f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(FORMS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32")
    arguments = parser.parse_args()
    for name in arguments.names:
        measure(name, arguments.device, arguments.precision)


if __name__ == "__main__":
    main()
