"""The examples selu_plugin and depthwise_plugin."""

import csv
import gzip
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image
from small_models import ROOT, assert_close, expected, parse, random, save

import tempra

SELU = ROOT / "examples" / "selu_plugin"
DEPTHWISE = ROOT / "examples" / "depthwise_plugin"
BOTH = pytest.mark.parametrize("kind", ["formula", "kernel"])


def with_built_in_selu(path=SELU / "lenet.onnx"):
    model = onnx.load(path)
    for node in model.graph.node:
        node.op_type = node.op_type.replace("mySelu", "Selu")
    return model


def held_out(shared):
    pictures, labels = (
        gzip.decompress(path.read_bytes()) for path in sorted((shared / "mnist").glob("t10k*"))
    )
    pictures = np.frombuffer(pictures, np.uint8, offset=16).reshape(-1, 1, 28, 28) / np.float32(255)
    return pictures[8000:], np.frombuffer(labels, np.uint8, offset=8)[8000:]


@pytest.fixture
def selu(built):
    return lambda kind: built(f"examples/selu_plugin/libselu_{kind}.so")


@pytest.fixture
def sample(built):
    program = built("examples/selu_plugin/sample_selu")
    return lambda *arguments: subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)


def test_without_the_plugin_the_build_fails_helpfully(sample):
    result = sample("-d", SELU / "digits")
    assert result.returncode == 1 and result.stdout.endswith("&&&& FAILED sample_selu\n")
    for part in (
        'node "act1" uses the operator mySelu',
        "--plugin LIB.so",
        "closest built-in operator is Selu",
    ):
        assert part in result.stderr


@BOTH
def test_the_sample(sample, selu, device, kind):
    result = sample("-d", SELU / "digits", "--plugin", selu(kind), "--device", device)
    assert result.returncode == 0 and result.stdout.endswith("&&&& PASSED sample_selu\n"), result
    assert re.search(r"IR version: +4\nOpset version: +9\nProducer name: +pytorch\n", result.stdout)
    picture = result.stdout.partition("Input:\n")[2].partition("Output:")[0].splitlines()
    assert [len(line) for line in picture] == [28] * 28 and "@" in picture[14] + picture[13]
    bars = re.findall(r"Prob \d +\d\.\d{4} +Class \d: (\**)", result.stdout)
    assert len(bars) == 10 and max(map(len, bars)) >= 9


def test_the_sample_reads_any_pgm_and_can_fail(sample, selu, tmp_path):
    ink = 255 - np.asarray(Image.open(SELU / "digits" / "3.pgm"))
    (tmp_path / "3.pgm").write_text(
        "P2\r\n# light on dark\r\n28 28\r\n255\r\n" + " ".join(map(str, ink.flat))
    )
    shutil.copy(SELU / "digits" / "3.pgm", tmp_path / "4.pgm")
    (tmp_path / "5.pgm").write_bytes((SELU / "digits" / "5.pgm").read_bytes()[:500])
    arguments = ["-d", tmp_path, "--plugin", selu("formula"), "--device", "cpu", "--digit"]
    three, four, five = (sample(*arguments, digit) for digit in (3, 4, 5))
    assert (three.returncode, four.returncode) == (0, 1)
    assert four.stdout == three.stdout.replace("PASSED", "FAILED")
    assert "5.pgm: the picture is cut short" in five.stderr


@BOTH
def test_it_agrees_with_selu_on_all_drawn_digits(cli, tmp_path, selu, device, kind):
    pictures = np.float32(
        [[1 - np.asarray(Image.open(SELU / "digits" / f"{n}.pgm")) / 255] for n in range(10)]
    )
    np.save(tmp_path / "x.npy", pictures)
    cli("run", SELU / "lenet.onnx", "-i", "x.npy", "-o", "y.npy", "--plugin", selu(kind), "--device", device)
    chances = np.load(tmp_path / "y.npy")
    assert_close(chances, expected(with_built_in_selu(), input=pictures)[0])
    assert chances.diagonal().min() > 0.9


@BOTH
def test_it_scores_97_percent(cli, tmp_path, shared, selu, device, kind):
    pictures, labels = held_out(shared)
    np.save(tmp_path / "x.npy", pictures)
    cli("run", SELU / "lenet.onnx", "-i", "x.npy", "-o", "y.npy", "--plugin", selu(kind), "--device", device)
    assert np.mean(np.load(tmp_path / "y.npy").argmax(1) == labels) >= 0.97


def test_the_formula_has_the_layers_of_built_in_selu(cli, tmp_path, selu, device):
    def layers(model):
        options = ["--plugin", selu("formula"), "--device", device, "--fast", "--iterations", 1]
        cli("profile", model, *options, "--json", "p.json")
        return [layer["name"] for layer in json.loads((tmp_path / "p.json").read_text())["layers"]]

    assert layers(SELU / "lenet.onnx") == layers(save(with_built_in_selu(), tmp_path / "built_in.onnx"))


def test_training(shared, tmp_path):
    pytest.importorskip("torch")
    command = [
        sys.executable,
        SELU / "train_lenet.py",
        shared / "mnist",
        "--epochs",
        "1",
        "--output",
        "m.onnx",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    model = onnx.load(tmp_path / "m.onnx")
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 9)]
    assert [node.domain for node in model.graph.node if node.op_type == "mySelu"] == [""] * 3
    pictures, labels = held_out(shared)
    assert (
        np.mean(expected(with_built_in_selu(tmp_path / "m.onnx"), input=pictures)[0].argmax(1) == labels)
        > 0.9
    )


@pytest.fixture
def depthwise(built):
    return built("examples/depthwise_plugin/libdepthwise.so")


def test_the_depthwise_script(cli, tmp_path, depthwise):
    pytest.importorskip("torch")
    subprocess.run([sys.executable, DEPTHWISE / "make_models.py", tmp_path], check=True)
    cli("build", "builtin.onnx")
    cli("build", "plugin.onnx", "--plugin", depthwise)
    command = [sys.executable, DEPTHWISE / "compare.py", depthwise, "plugin.engine", "builtin.engine"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and "outputs agree: True" in result.stdout, result
    assert float(re.search(r"mean relative error: (\S+)", result.stdout)[1]) < 1e-3
    with open(tmp_path / "layers.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["layer_name", *(f"iter {i}" for i in range(1, 11))]
    assert {"plugin: depthwise", "builtin: depthwise"} <= {row[0] for row in rows}
    assert all(float(time) > 0 for row in rows for time in row[1:])


def test_depthwise_between_other_layers_at_any_size(depthwise, device):
    def model(element, node, dtype):
        return parse(
            f"""({element}[n, 5, h, w] x) => ({element}[n, 5, ?, ?] y) {{
                a = Relu(x)
                [filter] b = {node} (a, weights)
                y = Neg(b)
            }}""",
            weights=random(5, 1, 3, 2).astype(np.float16).astype(dtype),
        )

    tempra.load_plugin(depthwise)
    engine = tempra.build(model("float16", "DepthwiseConv <stride = 2, padding = 1>", np.float16), device)
    conv = model("float", "Conv <strides = [2, 2], pads = [1, 1, 1, 1], group = 5>", np.float32)
    for shape, scale in [((1, 5, 1, 1), 1), ((3, 5, 17, 40), 1), ((3, 5, 17, 40), 1e-5)]:
        x = (scale * random(*shape)).astype(np.float16)
        assert_close(
            engine(x).astype(np.float32), expected(conv, x=x.astype(np.float32))[0], atol=scale * 4e-3
        )
    assert np.isnan(engine(np.full((1, 5, 1, 1), np.nan, np.float16))).all()


def test_depthwise_without_nvcc_rounds_every_half_as_numpy_does(cli, tmp_path):
    flags = ["-std=c++17", "-shared", "-fPIC", f"-I{ROOT / 'include'}", "-xc++"]
    subprocess.run(["c++", *flags, DEPTHWISE / "depthwise.cu", "-o", tmp_path / "libplain.so"], check=True)
    w = np.float16([1, 0.3, 1.5]).reshape(3, 1, 1, 1)
    model = parse("(float16[1, 3, 1, n] x) => (float16[1, 3, 1, n] y) { y = DepthwiseConv(x, w) }", w=w)
    x = np.tile(np.arange(1 << 16).astype(np.uint16).view(np.float16), (1, 3, 1, 1))
    np.save(tmp_path / "x.npy", x)
    cli("run", save(model, tmp_path / "m.onnx"), "-i", "x.npy", "-o", "y.npy", "--plugin", "libplain.so")
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x * w.reshape(1, 3, 1, 1))
