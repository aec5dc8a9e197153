"""Tempra's simplifier beside onnxsim and onnxslim, file to file, and then how it scales.

python bench/simplify.py [NAME|FILE.onnx ...]   by default the public models, resnet50, vit-b16 and bert-base

Each tool runs in a process of its own. Its time leaves out the imports, and its memory includes them.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from workload import open_session

import tempra

SHARED = Path(os.environ.get("TEMPRA_SHARED", Path(__file__).resolve().parents[2] / "shared"))

TOOLS = {
    "tempra": ("import tempra", "tempra.simplify_file(source, target)"),
    "onnxsim": ("import onnx, onnxsim", "onnx.save(onnxsim.simplify(source)[0], target)"),
    "onnxslim": ("import onnxslim", "onnxslim.slim(source, target)"),
}
PROGRAM = """
import sys, time
{}
source, target = sys.argv[1:]
start = time.perf_counter()
{}
seconds = time.perf_counter() - start
print("\\n", seconds, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def measure(tool: str, source: Path, target: Path) -> tuple[float, float]:
    """The seconds, and the peak of resident memory in bytes."""
    target.unlink(missing_ok=True)
    command = [sys.executable, "-c", PROGRAM.format(*TOOLS[tool]), str(source), str(target)]
    seconds, kibibytes = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[
        -2:
    ]
    return float(seconds), float(kibibytes) * 1024


def best_of(rounds: int, tool: str, source: Path, target: Path) -> tuple[float, float]:
    """A run of over ten seconds is not repeated."""
    first = measure(tool, source, target)
    return min([first, *(measure(tool, source, target) for _ in range(rounds - 1 if first[0] < 10 else 0))])


def nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nodes(attribute.g)


def node_count(path: Path) -> int:
    """Without Constant nodes, which differ from initializers only in where they stand."""
    return sum(node.op_type != "Constant" for node in nodes(onnx.load(path).graph))


def unfolded_count(path: Path) -> int:
    """The nodes of the main graph that only make constants, which folding would put into the file."""
    graph = onnx.load(path).graph
    constants, count = {"", *(weight.name for weight in graph.initializer)}, 0
    for node in graph.node:
        if constants.issuperset(node.input) and not node.op_type.endswith("uantizeLinear"):
            constants.update(node.output)
            count += node.op_type != "Constant"
    return count


def run_on_noise(path: Path) -> list[Any]:
    session = open_session(path, threads=2, optimize=False)
    random = np.random.default_rng(0)
    inputs = {}
    for info in session.get_inputs():
        # An open axis is a batch, or else the side of a picture or a window of sound.
        is_long = [i >= min(2, len(info.shape) - 1) for i in range(len(info.shape))]
        shape = [n if isinstance(n, int) else 256 if is_long[i] else 1 for i, n in enumerate(info.shape)]
        floats = info.type == "tensor(float)"
        inputs[info.name] = np.asarray(
            random.random(shape, "f") if floats else random.integers(1, 100, shape)
        )
    return list(session.run(None, inputs))


def difference(expected: list[Any], actual: list[Any]) -> float:
    """The largest relative norm."""
    return max(
        float(np.linalg.norm(a - e) / max(np.linalg.norm(e), 1e-3))
        for e, a in zip(expected, actual, strict=True)
    )


def compare(source: Path, folder: Path, tools: list[str], rounds: int) -> None:
    print(f"{source.stem}: {node_count(source)} nodes, {source.stat().st_size / 1e6:.2f} MB")
    expected = run_on_noise(source)
    for tool in tools:
        target = folder / f"{tool}.onnx"
        seconds, peak = best_of(rounds, tool, source, target)
        try:
            verdict = f"differs by {difference(expected, run_on_noise(target)):.0e}"
        except Exception as error:  # ONNX Runtime's errors have no other common base
            verdict = f"does not run: {str(error)[-100:]}"
        print(
            f"  {tool:9}{node_count(target):5} nodes ({unfolded_count(target)} constant)"
            f"{target.stat().st_size / 1e6:8.2f} MB{seconds:9.3f} s"
            f"{peak / 1e6:7.0f} MB at the peak, {verdict}",
            flush=True,
        )
        target.unlink()


def chain(blocks: int) -> Any:
    """Ten nodes a block: a shape chain under open axes, a Conv with a BatchNorm, and two that cancel."""
    block = """s{0} = Shape(v{0}) a{0} = Reshape(v{0}, s{0}) c{0} = Conv(a{0}, w{0})
        n{0} = BatchNormalization(c{0}, k, k, k, k) t{0} = Transpose(n{0}) u{0} = Transpose(t{0})
        i{0} = Identity(u{0}) r{0} = Relu(i{0}) e{0} = Exp(k) v{1} = Add(r{0}, v{0})"""
    body = " ".join(block.format(i, i + 1) for i in range(blocks))
    signature = f"(float[n,4,h,w] v0) => (float[n,4,h,w] v{blocks})"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> chain {signature} {{ {body} }}')
    random = np.random.default_rng(0)
    shapes = {"k": (4,)} | {f"w{i}": (4, 4, 1, 1) for i in range(blocks)}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(random.random(shape, "f"), name) for name, shape in shapes.items()
    )
    return model


def scaling(folder: Path) -> None:
    for count in (1_000, 10_000, 25_000, 50_000, 100_000):
        onnx.save(chain(count // 10), folder / "chain.onnx")
        seconds, _ = best_of(3, "tempra", folder / "chain.onnx", folder / "out.onnx")
        print(f"{count:7} nodes become {node_count(folder / 'out.onnx'):6} in {seconds:.3f} s")


def presets(source: Path, folder: Path) -> None:
    for preset in ("multiples-of-32", "video"):
        start = time.perf_counter()
        written = sum(file.error is None for file in tempra.resolutions(source, preset, folder))
        print(f"{source.stem}, {preset}: {written} files in {time.perf_counter() - start:.3f} s")


def model_file(name: str) -> Path:
    if name.endswith(".onnx"):
        return Path(name)
    from models import export

    return export(name)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", help="names from bench/models.py, or ONNX files")
    parser.add_argument("--scaling", action="store_true", help="only the long graphs and the presets")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each tool, of which the best counts")
    arguments = parser.parse_args()
    tools = [tool for tool in TOOLS if importlib.util.find_spec(tool) is not None]
    public = sorted(map(str, SHARED.glob("models/*.onnx")))
    with tempfile.TemporaryDirectory() as folder:
        for name in (
            [] if arguments.scaling else arguments.models or [*public, "resnet50", "vit-b16", "bert-base"]
        ):
            compare(model_file(name), Path(folder), tools, arguments.rounds)
        if not arguments.models:
            scaling(Path(folder))
            tutorial = SHARED / "models" / "super-resolution-10.onnx"
            presets(tutorial if tutorial.exists() else model_file("super-resolution"), Path(folder))


if __name__ == "__main__":
    main()
