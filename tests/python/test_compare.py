"""The command compare."""

import numpy as np
import pytest
from small_models import convnet, expected, parse, random, save, two_way


@pytest.fixture(autouse=True)
def files(tmp_path):
    save(convnet(), tmp_path / "net.onnx")
    np.save(tmp_path / "x.npy", random(1, 3, 6, 6))


def rows(result):
    return [line.split(maxsplit=6) for line in result.stdout.splitlines()[1:]]


def test_against_the_reference_evaluator(cli, device):
    assert rows(cli("compare", "net.onnx", "--shape", "1x3x9x9", "--device", device))[0][-1] == "ok"
    cli("build", "net.onnx", "--device", device, "--precision", "fp16", "--io-type", "fp16")
    assert rows(cli("compare", "net.engine", "--shape", "1x3x6x6"))[0][-1] == "ok"


def test_two_precisions_and_two_devices(cli, device):
    arguments = ["compare", "net.onnx", "-i", "x.npy", "--device", device, "--precision", "fp16"]
    assert 0 < float(rows(cli(*arguments, "--device-b", "cpu"))[0][2]) < 2e-3
    cli(*arguments, "--precision-b", "fp32", "--rtol", 0, "--atol", 1e-6, status=1)


def test_model_against_engine_and_saved_outputs(cli, tmp_path):
    cli("build", "net.onnx")
    cli("compare", "net.onnx", "net.engine", "-i", "x.npy")
    np.save(tmp_path / "y.npy", expected(convnet(), image=random(1, 3, 6, 6))[0])
    cli("compare", "net.engine", "y.npy", "-i", "x.npy")
    assert "net.engine is taken as A" in cli("compare", "y.npy", "net.engine", "-i", "x.npy").stderr
    result = cli("compare", "net.engine", "y.npy", "--shape", "1x3x6x7", status=1)
    assert "MISMATCH: float32 1x4x6x7 against float32 1x4x6x6" in result.stdout


def test_outputs_are_matched_by_name(cli, tmp_path):
    swapped = parse("(float[n, 4] a, float[n, 4] b) => (float[n, 4] gap, float[n, 4] total) {\n"
                    "gap = Sub(a, b)\n total = Add(b, a) }")  # fmt: skip
    cli("compare", save(two_way(), tmp_path / "a.onnx"), save(swapped, tmp_path / "b.onnx"))


def test_the_figures(cli, tmp_path):
    sides = {
        "a": {"big": [2**60], "nan": [np.nan, 1, np.inf], "same": [np.nan, -np.inf], "turned": [3.0, 4]},
        "b": {"big": [2**60 + 1], "nan": [0.0, 1, np.inf], "same": [np.nan, -np.inf], "turned": [4.0, 3]},
    }
    for folder, outputs in sides.items():
        (tmp_path / folder).mkdir()
        for name, values in outputs.items():
            np.save(tmp_path / folder / f"{name}.npy", values)
    big, nan, same, turned = rows(cli("compare", "a", "b", status=1))
    assert big[-1] == "MISMATCH in 1 of 1"
    assert nan[4:] == ["1", "0", "MISMATCH in 1 of 3"]
    assert same[4:] == ["1", "1", "ok"]
    assert turned[1:4] == ["1.00e+00", "2.83e-01", "0.960000"]


def test_layers_names_those_to_pin(cli, tmp_path, device):
    """Rounding loses the small part of two layers' weights, which is all that the next node keeps."""
    eye = np.eye(16, dtype=np.float32)
    model = parse(
        """(float[1, 16] x) => (float[1, 16] y) {
            [fc1] a = MatMul(x, w1)
            a1 = Sign(a)
            [fc2] b = MatMul(a1, w2)
            b1 = Sub(b, a1)
            b2 = Sign(b1)
            [fc3] c = MatMul(b2, w3)
            c1 = Sign(c)
            [fc4] d = MatMul(c1, w4)
            d1 = Sub(d, c1)
            y = Sign(d1)
        }""",
        w1=eye * 2,
        w2=eye * np.float32(1.0001),
        w3=eye * 4,
        w4=eye * np.float32(1.0002),
    )
    arguments = ["compare", save(model, tmp_path / "m.onnx"), "--precision", "fp16", "--device", device]
    assert cli(*arguments, "--layers", status=1).stdout.splitlines()[2:] == [
        'Layer "fc2" diverges in fp16.',
        'Layer "fc4" diverges in fp16.',
        "They agree with: --fp32-layer fc2 --fp32-layer fc4",
    ]
    cli(*arguments, "--fp32-layer", "fc2", "--fp32-layer", "fc4")


def test_layers_names_an_overflow(cli, tmp_path, gpu):
    model = parse(
        """(float[16, 16] x) => (float[16, 16] y) {
            [fc1] a = MatMul(x, w)
            large = Max(a, million)
            [fc2] y = MatMul(large, w)
        }""",
        w=np.eye(16, dtype=np.float32),
        million=np.array(1e6, np.float32),
    )
    arguments = ["compare", save(model, tmp_path / "m.onnx"), "--precision", "fp16", "--device", gpu]
    assert cli(*arguments, "--layers", status=1).stdout.splitlines()[2:] == [
        'Layer "fc2" overflows in fp16.',
        "They agree with: --fp32-layer fc2",
    ]


def test_layers_knows_when_rounding_is_not_the_cause(cli, tmp_path):
    np.save(tmp_path / "y.npy", np.zeros((1, 4, 6, 6), np.float32))
    result = cli("compare", "net.onnx", "y.npy", "-i", "x.npy", "--precision", "fp16", "--layers", status=1)
    assert result.stdout.endswith("They differ with every layer in fp32 too.\n")
