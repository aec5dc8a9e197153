"""Times the SELU example's network with built-in Selu, with the formula and with the kernel.

python bench/plugins.py --device cpu
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import onnx

import tempra

PACKAGE = Path(tempra.__file__).parent
LIBRARIES = PACKAGE.parents[1] / "examples" / "selu_plugin"
MODEL = Path(__file__).resolve().parents[1] / "examples" / "selu_plugin" / "lenet.onnx"


def median_microseconds(model: Path, *options: object) -> float:
    command = [str(word) for word in (PACKAGE / "bin" / "tempra", "bench", model, "--json", *options)]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return 1000 * report["results"][0]["median_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Times plugins beside the built-in operator.")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 256])
    arguments = parser.parse_args()

    model = onnx.load(MODEL)
    for node in model.graph.node:
        node.op_type = node.op_type.replace("mySelu", "Selu")
    print("| Batch | Built-in Selu | Formula | Kernel |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, built_in := Path(folder) / "built_in.onnx")
        for batch in arguments.batches:
            options = [
                "--device",
                arguments.device,
                "--threads",
                arguments.threads,
                "--shape",
                f"{batch}x1x28x28",
            ]
            times = [median_microseconds(built_in, *options)]
            for kind in ("formula", "kernel"):
                times.append(
                    median_microseconds(MODEL, *options, "--plugin", LIBRARIES / f"libselu_{kind}.so")
                )
            print(f"| {batch} | {' | '.join(f'{time:.1f} us' for time in times)} |", flush=True)


if __name__ == "__main__":
    main()
