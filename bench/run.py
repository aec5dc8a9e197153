"""Checks each engine's result, and prints Tempra's time beside its peers'. See docs/performance.md."""

import argparse
import dataclasses
import importlib
import json
import os
import statistics
import sys
from pathlib import Path

from workload import Measurement, expected_outputs, from_file, from_name

Row = dict[str, Measurement]

TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 8e-2}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        default=["headline"],
        help="names from models.py; headline, others, large or all; "
        "or FILE.onnx[,INPUT=1x3x8x8][,INPUT:=VALUE]",
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the measurements here")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each engine gets (default: 3)")
    parser.add_argument("--threads", type=int, default=min(2, os.cpu_count() or 1), help="cpu (default: 2)")
    parser.add_argument("--seconds", type=float, default=0.5, help="cpu: length of a turn (default: 0.5)")
    parser.add_argument(
        "--max-autotune", action="store_true", help="cuda: add that mode, which takes minutes"
    )
    parser.add_argument("--precision", choices=list(TOLERANCES), default="fp16", help="cuda (default: fp16)")
    parser.add_argument("--no-compile", action="store_true", help="cuda: leave torch.compile out")
    options = parser.parse_args()
    if options.device == "cpu":
        options.precision = "fp32"
    try:
        options.models = [name for given in options.models for name in expand(given, options.device)]
    except KeyError as error:
        parser.error(error.args[0])
    return options


def expand(name: str, device: str) -> list[str]:
    if ".onnx" in name:
        return [name]
    import models

    headline = [*models.HEADLINE, *(models.BATCHED if device == "cuda" else ())]
    sets = {"headline": headline, "others": list(models.OTHERS), "large": list(models.LARGE)}
    sets["all"] = [name for names in sets.values() for name in names]
    if name not in sets and name not in models.MODELS:
        raise KeyError(f"there is no model {name}. Choose from {', '.join([*sets, *models.MODELS])}.")
    return sets.get(name, [name])


def speedup(row: Row) -> float | None:
    """The fastest peer's time over Tempra's."""
    peers = [result.milliseconds for name, result in row.items() if name != "tempra" and result.milliseconds]
    ours = row["tempra"].milliseconds
    return min(peers) / ours if peers and ours else None


def is_right(row: Row, tolerance: float) -> bool:
    """Some untrained models amplify rounding beyond the tolerance. The peers then show by how much."""
    peers = [result.error for name, result in row.items() if name != "tempra" and result.error is not None]
    error = row["tempra"].error
    return error is not None and error <= max(tolerance, 1.5 * min(peers, default=0))


def print_row(name: str, row: Row, right: bool) -> None:
    cells = [
        f"{result.milliseconds:.4g} ms ({result.error:.0e})"
        if result.milliseconds
        else result.note.split(":")[0]
        for result in row.values()
    ]
    ratio = speedup(row)
    verdict = "WRONG" if not right else f"{ratio:.2f}x" if ratio else "no peer"
    print_cells(name, cells, verdict)
    for engine, result in row.items():
        if result.note not in ("", "missing"):
            print(f"  {engine}: {result.note}", file=sys.stderr)


def print_cells(name: str, cells: list[str], verdict: str) -> None:
    print(f"{name:<26}{''.join(f'{cell:>22}' for cell in cells)}{verdict:>10}", flush=True)


def main() -> int:
    options = parse_arguments()
    device = importlib.import_module("gpu" if options.device == "cuda" else "cpu")
    report: list[dict[str, object]] = []
    ratios = []
    for argument in options.models:
        workload = from_file(argument) if ".onnx" in argument else from_name(argument)
        row: Row = device.measure(workload, expected_outputs(workload, options.threads), options)
        if not report:
            print_cells("time (relative error)", list(row), "speed-up")
        right, ratio = is_right(row, TOLERANCES[options.precision]), speedup(row)
        print_row(workload.name, row, right)
        if right and ratio:
            ratios.append(ratio)
        engines = {name: dataclasses.asdict(result) for name, result in row.items()}
        report.append({"model": workload.name, "right": right, "speedup": ratio, "engines": engines})
        if options.json:
            options.json.write_text(json.dumps(report, indent=2) + "\n")
    if len(ratios) > 1:
        print_cells(
            f"geometric mean of {len(ratios)}", [""] * len(row), f"{statistics.geometric_mean(ratios):.2f}x"
        )
    return 0 if all(entry["right"] for entry in report) else 1


if __name__ == "__main__":
    sys.exit(main())
