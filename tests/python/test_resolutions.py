"""Other input sizes for a model that was exported at one. PyTorch, run at each size, judges the results."""

import warnings

import numpy as np
import onnx
import pytest
from simplifying import parse, session, shape_of

import tempra

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional

NATIVE = (32, 32)
SIZES = [(32, 32), (48, 80), (64, 32), (45, 71)]


class Network(nn.Module):
    """`forward(x, *layers)` as a module. Lengths that it takes with `size` become constants in the file."""

    def __init__(self, forward, *layers):
        super().__init__()
        self.function, self.layers = forward, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def size(x):
    return [int(length) for length in x.shape]


def conv(inputs=4, outputs=4, stride=1):
    return nn.Conv2d(inputs, outputs, 3, stride, 1)


def shuffle(x, layer):
    n, c, h, w = size(x := layer(x))
    return x.view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, -1, h, w)


def pyramid(x, first, second, lateral):
    fine = first(x)
    return functional.interpolate(second(fine), size=size(fine)[2:]) + lateral(fine)


def attention(x, embed, project):
    n, c, h, w = size(x := embed(x))
    tokens = x.reshape(n, c, h * w).transpose(1, 2)
    q, k, v = project(tokens).reshape(n, h * w, 3, 2, c // 2).permute(2, 0, 3, 1, 4)
    mixed = (q @ k.transpose(2, 3)).softmax(-1) @ v
    return mixed.transpose(2, 3).reshape(n, c, h, w)


def heads(x, first, second):
    maps = [fine := first(x), second(fine)]
    return torch.cat(
        [m.permute(0, 2, 3, 1).reshape(size(m)[0], size(m)[2] * size(m)[3] * 2, 2) for m in maps], 1
    )


def pooled_context(x, layer):
    context = functional.adaptive_avg_pool2d(x := layer(x), 1)
    return torch.cat([x, functional.interpolate(context, size=size(x)[2:], mode="bilinear")], 1)


def pixels(x, layer):
    n, _, h, w = size(x := layer(x))
    return x.reshape(-1, 1, 2, 2, h, w).permute(0, 1, 4, 2, 5, 3).reshape(n, 1, 2 * h, 2 * w)


ARCHITECTURES = {
    "pixel-shuffle": lambda: Network(pixels, conv(3)),
    "channel-shuffle": lambda: Network(shuffle, conv(3, stride=2)),
    "feature-pyramid": lambda: Network(pyramid, conv(3, stride=2), conv(stride=2), conv()),
    "attention": lambda: Network(attention, conv(3, stride=4), nn.Linear(4, 12)),
    "detection-heads": lambda: Network(heads, conv(3, stride=2), conv(stride=2)),
    "pooled-context": lambda: Network(pooled_context, conv(3)),
    "group-norm": lambda: nn.Sequential(conv(3), nn.GroupNorm(2, 4), conv()),
}


def exported(module, path, native=NATIVE):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(), torch.rand(1, 3, *native), path, input_names=["x"], opset_version=17, dynamo=False
        )
    return path


def assert_agrees(path, module, *shape):
    onnx.checker.check_model(path, full_check=True)
    x = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        np.testing.assert_allclose(
            session(path).run(None, {"x": x.numpy()})[0], module(x), rtol=1e-3, atol=1e-5
        )


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_size_agrees_with_pytorch(name, tmp_path):
    module = ARCHITECTURES[name]()
    files = tempra.resolutions(exported(module, tmp_path / "m.onnx"), SIZES, tmp_path, dynamic=True)
    assert [file.error for file in files] == [None] * 6
    forms = [f"1x3x{h}x{w}" for h, w in SIZES] + ["1x3xHxW", "Nx3xHxW"]
    assert [file.path.name for file in files] == [f"m_{form}.onnx" for form in forms]
    for file, (height, width) in zip(files, SIZES, strict=False):
        assert_agrees(file.path, module, 1, 3, height, width)
        assert all(node.op_type != "Shape" for node in onnx.load(file.path).graph.node)
    assert_agrees(files[-2].path, module, 1, 3, 37, 52)
    assert_agrees(files[-1].path, module, 3, 3, 52, 37)


def windows(x):
    n, c, h, w = size(x)
    return x.reshape(n, c, h // 4, 4, w // 4, 4).mean((3, 5))


TIED = {
    "flattened-linear": (lambda: nn.Sequential(conv(3), nn.Flatten(), nn.Linear(4 * 16 * 32, 2)), "Gemm"),
    "anchors": (lambda: Network(lambda x: x.flatten(2) + torch.arange(512.0)), "Add"),
    "windows": (lambda: Network(windows), "Reshape"),
    "crop": (lambda: Network(lambda x: x[..., 1:15, 1:31]), "Slice"),
    "centre": (lambda: Network(lambda x: x[..., 16]), "Gather"),
    "whole-pool": (lambda: Network(lambda x: functional.avg_pool2d(x, size(x)[2:])), "AveragePool"),
    "fixed-resize": (lambda: Network(lambda x: functional.interpolate(x, size=(21, 21))), "Resize"),
}


@pytest.mark.parametrize("name", TIED)
def test_a_model_that_is_tied_to_its_size_is_refused(name, tmp_path):
    """32x16 has as many pixels as 16x32, so most of these would run, and be wrong."""
    make, culprit = TIED[name]
    path = exported(make(), tmp_path / "m.onnx", (16, 32))
    native, *others = tempra.resolutions(path, [(16, 32), (32, 16)], tmp_path, dynamic=True)
    assert native.error is None and native.path.exists()
    for file in others:
        assert f"({culprit})" in file.error and not file.path.exists()


def test_a_resize_with_two_readings_is_refused_where_they_differ(tmp_path):
    module = Network(lambda x, layer: functional.interpolate(layer(x), size=size(x)[2:]), conv(3, stride=2))
    even, odd = tempra.resolutions(exported(module, tmp_path / "m.onnx"), [(48, 64), (47, 64)], tmp_path)
    assert_agrees(even.path, module, 1, 3, 48, 64)
    assert "may stand for H or for 2*floor((H+1)/2)" in odd.error


def test_an_unknown_operator_hides_what_a_reshape_means(tmp_path):
    text = "(float[1,3,8,8] x) => (float[1,192] y) { u = custom.Mystery(x) y = Reshape(u, s) }"
    onnx.save(parse(text, s=[1, 192]), tmp_path / "m.onnx")
    assert "Mystery" in tempra.resolutions(tmp_path / "m.onnx", [(4, 4)], tmp_path)[0].error


def test_channels_last_and_stereo_inputs(tmp_path):
    text = "(float[1,8,8,3] a, float[1,8,8,3] b) => (float[1,64,3] y) { d = Sub(a, b) y = Reshape(d, s) }"
    onnx.save(parse(text, s=[1, 64, 3]), tmp_path / "m.onnx")
    tempra.resolutions(tmp_path / "m.onnx", "6x10", tmp_path)
    graph = onnx.load(tmp_path / "m_1x6x10x3.onnx").graph
    assert [shape_of(info) for info in [*graph.input, *graph.output]] == [[1, 6, 10, 3]] * 2 + [[1, 60, 3]]


def test_command_reports_a_size_that_fails_and_writes_the_others(cli, tmp_path):
    module = Network(
        lambda x, layer: pixels(x, layer) + functional.interpolate(x[:, :1], scale_factor=1.0),
        conv(3, stride=2),
    )
    exported(module, tmp_path / "m.onnx")
    result = cli(
        "resolutions", "m.onnx", "--sizes", "7x8,16x24", "-o", "out", "--engines", "--device", "cpu", status=1
    )
    assert result.stdout.split() == ["out/m_1x3x16x24.onnx", "out/m_1x3x16x24.engine"]
    assert 'm_1x3x7x8.onnx was not written: node "/Add"' in result.stderr
    assert "[-1, 1, 2, 2, 16, 16] becomes [-1, 1, 2, 2, floor((H+1)/2), floor((W+1)/2)]" in result.stderr
    x = torch.rand(1, 3, 16, 24)
    torch.testing.assert_close(
        tempra.load(tmp_path / "out/m_1x3x16x24.engine")(x), module(x), rtol=1e-3, atol=1e-5
    )
    assert "preset" in cli("resolutions", "m.onnx", "--sizes", "vidoe", status=2).stderr


@pytest.mark.parametrize(("preset", "count"), [("multiples-of-32", 34), ("video", 41)])
def test_presets_of_the_public_super_resolution_model(shared, tmp_path, preset, count):
    files = tempra.resolutions(shared / "models/super-resolution-10.onnx", preset, tmp_path, dynamic=True)
    listed = (shared / "resolutions" / f"{preset}.txt").read_text().split()
    assert [file.path.stem.split("_1x1x")[1] for file in files[:-2]] == listed and len(listed) == count
    assert all(file.path.exists() for file in files)
    # The same weights, with the shuffle as DepthToSpace, which holds no size.
    other = onnx.load(shared / "models/pytorch_super_resolution.onnx")
    for info in (other.graph.input[0], other.graph.output[0]):
        info.type.tensor_type.ClearField("shape")
    inputs = {"input": np.random.default_rng(0).random((2, 1, 20, 36), "f")}
    np.testing.assert_allclose(
        session(files[-1].path).run(None, inputs), session(other).run(None, inputs), atol=1e-5
    )


def test_public_detectors(shared, tmp_path):
    model = shared / "models/nanodet_m_320.onnx"
    fixed, _, dynamic = tempra.resolutions(model, [(192, 416)], tmp_path, dynamic=True)
    onnx.checker.check_model(fixed.path, full_check=True)
    assert shape_of(onnx.load(fixed.path).graph.output[0]) == [1, 24 * 52, 80]
    x = np.random.default_rng(0).random((2, 3, 320, 320), "f")
    for got, wanted in zip(
        session(dynamic.path).run(None, {"input.1": x}),
        session(model).run(None, {"input.1": x[1:]}),
        strict=True,
    ):
        np.testing.assert_allclose(got[1:], wanted, rtol=1e-3, atol=1e-5)
    assert (
        "tied to H = 240"
        in tempra.resolutions(shared / "models/ultraface_rfb_320.onnx", "320x240", tmp_path)[0].error
    )
