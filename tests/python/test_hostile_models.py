"""A model file is untrusted. tests/onnx has the graphs that are refused as they are read."""

import os

import numpy as np
import onnx
import pytest
from small_models import assert_close, convnet, expected, parse, random, rename, save

import tempra

SECRET = np.arange(4, dtype=np.float32)


def with_external_data(location, **entries):
    model = parse("(float[4] x) => (float[4] y) { y = Add(x, w) }", w=SECRET)
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weights.external_data.add(key=key, value=str(value))
    return model.SerializeToString()


@pytest.fixture
def folder(tmp_path):
    """A model's folder, with a secret outside it and several ways to that."""
    folder = tmp_path / "model"
    (folder / "sub").mkdir(parents=True)
    (tmp_path / "model2").mkdir()
    for path in ("secret", "model2/secret", "model/sub/wéights"):
        SECRET.tofile(tmp_path / path)
    (folder / "link").symlink_to(tmp_path / "secret")
    (folder / "up").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")
    return folder


def test_external_data_inside_the_folder_is_read(folder):
    (folder / "m.onnx").write_bytes(with_external_data("sub/wéights"))
    np.testing.assert_array_equal(tempra.build(folder / "m.onnx", "cpu")([0.0] * 4), SECRET)


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("../secret", {}, "outside the model's folder"),
        ("sub/../../secret", {}, "outside the model's folder"),
        ("../model2/secret", {}, "outside the model's folder"),
        ("{folder}/../secret", {}, "outside the model's folder"),
        ("link", {}, "outside the model's folder"),
        ("up/secret", {}, "outside the model's folder"),
        ("pipe", {}, "missing"),
        ("", {}, "missing"),
        ("sub/wéights", {"offset": 4}, "ends beyond"),
        ("sub/wéights", {"offset": 2**64 - 8, "length": 16}, "ends beyond"),
        ("sub/wéights", {"offset": -4}, "not an offset"),
    ],
)
def test_external_data_stays_inside_the_folder(folder, location, entries, message):
    (folder / "m.onnx").write_bytes(with_external_data(location.format(folder=folder), **entries))
    with pytest.raises(tempra.Error, match=message):
        tempra.build(folder / "m.onnx", "cpu")
    with pytest.raises(tempra.Error, match=message):
        tempra.simplify_file(folder / "m.onnx", folder / "out.onnx")


def test_model_in_memory_reads_no_file(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(tempra.Error, match="Give the model's path"):
        tempra.build(with_external_data("sub/wéights"), "cpu")


@pytest.mark.parametrize(
    "graph",
    [
        "(float[4294967296, 4294967296] x) => (float[] y) { y = Relu(x) }",
        "(float[0, 4294967296, 4294967296] x) => (float[] y) { y = Transpose(x) }",
        "(float[1, 1] x) => (float[] y) { y = Expand(x, huge) }",
        "(float[2, 2] x) => (float[] y) { y = Tile(x, huge) }",
        "(float[2, 2] x) => (float[] y) { y = Reshape(x, huge) }",
        "(float[2] x) => (float[] y) { y = Pad(x, huge) }",
        "(float[2] x) => (float[] y) { y = ConstantOfShape(huge) }",
    ],
)
def test_sizes_that_overflow_are_refused(device, graph):
    with pytest.raises(tempra.Error, match=r"too (many|large|long)|overflow"):
        tempra.build(parse(graph, huge=np.array([2**62, 2**62])), device, fast=True)


def test_size_that_overflows_in_a_call_is_refused(device):
    model = parse("(float[1, 1] x, int64[2] shape) => (float[] y) { y = Expand(x, shape) }")
    engine = tempra.build(model, device, fast=True)
    with pytest.raises(tempra.Error, match=r"too (many|large|long)|overflow"):
        engine([[1.0]], [2**62, 2**62])
    assert engine([[1.0]], [1, 2]).tolist() == [[1, 1]]


@pytest.mark.parametrize("rank", [8, 64])
def test_reshape_to_many_lengths_that_are_read(rank):
    model = parse(f"(float[n, 4] x, int64[{rank}] shape) => (float[] y) {{ y = Reshape(x, shape) }}")
    x = random(3, 4)
    y = tempra.build(model, "cpu")(x, [0] + [1] * (rank - 3) + [-1, 2])
    np.testing.assert_array_equal(y, x.reshape([3] + [1] * (rank - 3) + [2, 2]))


def test_negative_axes_of_a_transpose_count_from_the_end():
    model = parse("""(float[2, 3, 4] x) => (float[] y) {
        a = Transpose <perm = [0, 2, -2]> (x)
        b = Transpose <perm = [-2, 0, 2]> (a)
        y = Flatten(b)
    }""")
    x = random(2, 3, 4)
    np.testing.assert_array_equal(tempra.build(model, "cpu")(x), x.transpose(2, 0, 1).reshape(4, 6))


def test_long_chain_needs_no_deep_stack():
    count = 20_000
    body = " ".join(f"t{i + 1} = {'Sin' if i % 2 else 'Cos'}(t{i})" for i in range(count))
    model = parse(f"(float[3] t0) => (float[3] t{count}) {{ {body} }}")
    wanted = x = random(3)
    for _ in range(count // 2):
        wanted = np.sin(np.cos(wanted))
    assert_close(tempra.build(model, "cpu", threads=1)(x), wanted)


def test_names_stay_text(device, tmp_path):
    code = '*/ " \\\n#error injected\n{} %s\0'
    model = convnet()
    for old in ("image", "scores", "conv1", "relu1", "conv2", "a"):
        rename(model, old, f"/{old}/x:0{code}")
    x = random(1, 3, 6, 6)
    engine = tempra.load(tempra.build(save(model, tmp_path / "m.onnx"), device, fast=True).serialize())
    outputs = engine.run({f"/image/x:0{code}": x})
    assert_close(outputs[f"/scores/x:0{code}"], expected(convnet(), image=x)[0])


@pytest.mark.parametrize(
    ("node", "shape"),
    [
        ("y = Gather(x, at)", (2,)),
        ("y = GatherElements(x, at)", (1, 3)),
        ("y = GatherND(x, at)", (2, 2)),
        ("y = ScatterElements(x, at, row)", (1, 3)),
        ("y = ScatterND(x, at, row)", (1, 1)),
        ('y = NegativeLogLikelihoodLoss <reduction = "none"> (x, at)', (4,)),
    ],
)
def test_index_from_data_is_checked(device, node, shape):
    at, x = np.ones(shape, np.int64), random(4, 3)
    model = parse(f"(float[4, 3] x, int64{list(shape)} at) => (float[] y) {{ [n] {node} }}", row=random(1, 3))
    engine = tempra.build(model, device, fast=True)
    for index in (4, -5, 2**32 + 1, -(2**63), 2**63 - 1):
        wrong = at.copy()
        wrong.flat[-1] = index
        with pytest.raises(tempra.Error, match=r'node "n".*out of range'):
            engine(x, wrong)
    assert_close(engine(x, at), expected(model, x=x, at=at)[0])
