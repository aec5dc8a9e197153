import copy
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from simplifying import operators, session, shape_of

import tempra

torch = pytest.importorskip("torch")
nn = torch.nn

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::UserWarning")


@pytest.fixture(scope="module", autouse=True)
def registered_backend():
    """Installing the package registers the back end; in a build folder, importing does."""
    assert tempra.torch.backend


def network(device="cpu"):
    torch.manual_seed(0)
    module = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.Conv2d(8, 4, 3, padding=1),
        nn.PixelShuffle(2),
    )
    module(torch.rand(2, 3, 8, 8))
    return module.to(device).eval()


def assert_close(actual, module, *inputs, tolerance=1e-4):
    """Against the module in float64, which a GPU does not round to TF32."""
    with torch.no_grad():
        expected = copy.deepcopy(module).double()(*(x.double() for x in inputs))
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, check_dtype=False)


class Structured(nn.Module):
    def forward(self, x, unused, y):
        return {"sum": x + y, "parts": (x.relu(), None)}


class Impatient(nn.Module):
    """Does something else while it is traced."""

    def forward(self, x):
        return x + (1.0 if torch.jit.is_tracing() else 1.01)


class Padded(nn.Module):
    """Works out its padding in Python, so an export holds the padding for one size."""

    def forward(self, x):
        return nn.functional.avg_pool2d(nn.functional.pad(x, (0, -int(x.shape[3]) % 4)), 4)


@pytest.mark.parametrize("opset", [10, 13, 20])
def test_export(device, opset, tmp_path):
    module = nn.DataParallel(network(device)).train()
    axes = {"picture": {0: "batch"}, "large": {0: "batch"}}
    path = tempra.torch.export(
        module, torch.rand(1, 3, 8, 8), tmp_path / "m.onnx", ["picture"], ["large"], axes, opset
    )
    assert module.training and module.module[1].training
    assert list(tmp_path.iterdir()) == [path]
    model = onnx.load(path)
    assert model.opset_import[0].version == opset and "BatchNormalization" not in operators(model)
    assert shape_of(model.graph.output[0]) == ["batch", 1, 16, 16]
    x = torch.rand(3, 3, 8, 8)
    assert_close(torch.from_numpy(session(path).run(["large"], {"picture": x.numpy()})[0]), network(), x)


def test_an_export_that_disagrees_leaves_the_old_file(tmp_path):
    (tmp_path / "m.onnx").write_text("old")
    with pytest.raises(tempra.Error, match="differs from PyTorch"):
        tempra.torch.export(Impatient(), torch.rand(4), tmp_path / "m.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"opset": 9}, "10 or later"),
        ({"input_names": ["a", "b"]}, "2 names"),
        ({"dynamic_axes": {"x": [0]}}, "there are only"),
    ],
)
def test_wrong_export_arguments(arguments, message, tmp_path):
    with pytest.raises(tempra.Error, match=message):
        tempra.torch.export(nn.ReLU(), torch.rand(4), tmp_path / "m.onnx", **arguments)


@pytest.fixture
def exports(monkeypatch):
    """The shapes that PyTorch's exporter is called with."""
    shapes, export = [], torch.onnx.export

    def spy(module, arguments, *rest, **options):
        shapes.append(tuple(arguments[0].shape[2:]))
        export(module, arguments, *rest, **options)

    monkeypatch.setattr(torch.onnx, "export", spy)
    return shapes


def test_export_resolutions_exports_once(device, exports, tmp_path):
    files = tempra.torch.export_resolutions(
        network(device), torch.rand(1, 3, 8, 8), tmp_path / "m.onnx", "6x10,12x8", opset=10
    )
    names = ["m_1x3x6x10.onnx", "m_1x3x12x8.onnx", "m_1x3xHxW.onnx", "m_Nx3xHxW.onnx"]
    assert files == [(tmp_path / name, None) for name in names]
    assert {path.name for path in tmp_path.iterdir()} == set(names)
    assert exports == [(8, 8)]


def test_export_resolutions_exports_again_where_it_has_to(exports, tmp_path):
    files = tempra.torch.export_resolutions(
        Padded(), torch.rand(1, 3, 8, 8), tmp_path / "m.onnx", [(8, 12), (8, 10)]
    )
    assert exports == [(8, 8), (8, 10)]
    assert (
        [file.path.exists() for file in files]
        == [file.error is None for file in files]
        == [True, True, False, False]
    )
    x = torch.rand(1, 3, 8, 10)
    np.testing.assert_allclose(
        session(files[1].path).run(None, {"input": x.numpy()})[0], Padded()(x), atol=1e-6
    )


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
def test_compile(device, precision, tolerance):
    module, x = network(device), torch.rand(3, 3, 8, 8, device=device)
    compiled = tempra.torch.compile(module, x[:1], precision, dynamic_axes={"input": {0: "batch"}}, fast=True)
    assert isinstance(compiled, nn.Module) and compiled.engine.device.startswith(device)
    assert_close(compiled(x), module, x, tolerance=tolerance)


def test_compile_keeps_the_structure_of_results(device):
    inputs = tuple(torch.randn(3, 5, device=device))
    result = tempra.torch.compile(Structured(), inputs, fast=True)(*inputs)
    assert result["parts"][1] is None
    torch.testing.assert_close((result["sum"], result["parts"][0]), (inputs[0] + inputs[2], inputs[0].relu()))


def test_compiled_module_follows_the_current_stream(gpu):
    module, x = network(gpu), torch.zeros(1, 3, 8, 8, device=gpu)
    compiled = tempra.torch.compile(module, x, fast=True)
    compiled(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        result = compiled(x.fill_(1))
    torch.cuda.synchronize()
    assert_close(result, module, x)


def test_torch_compile_follows_shapes_and_weights(device):
    module = network(device)
    compiled = torch.compile(module, backend="tempra", options={"fast": True})
    for shape in [(1, 3, 8, 8), (2, 3, 6, 10), (2, 3, 4, 4)]:
        x = torch.rand(shape, device=device)
        with torch.inference_mode():
            assert_close(compiled(x.clone()), module, x)
    for _ in range(2):
        assert_close(compiled(x), module, x)
        with torch.no_grad():
            module[0].weight.neg_()
    with pytest.raises(tempra.Error, match="no gradients"):
        compiled(x).sum().backward()


def test_transformer_layers_export_under_their_names(tmp_path):
    """Their forward() has defaults, and without gradients they call fused operators."""
    module, x = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True).eval(), torch.randn(2, 5, 16)
    graph = onnx.load(tempra.torch.export(module, x, tmp_path / "m.onnx")).graph
    assert "/linear1/MatMul" in [node.name for node in graph.node]
    assert "linear1.bias" in [weight.name for weight in graph.initializer]
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.parametrize(
    ("options", "masks"),
    [
        ({}, {"src_key_padding_mask": torch.arange(5) >= torch.tensor([[5], [3]])}),
        ({"norm_first": True, "activation": "gelu"}, {"src_mask": torch.ones(5, 5).triu(1).bool()}),
    ],
)
def test_torch_compile_takes_fused_transformer_layers(options, masks):
    module = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, **options).eval()
    x = torch.randn(2, 5, 16)
    with torch.no_grad():
        for weight in module.parameters():
            weight.normal_(std=0.3)
        actual = torch.compile(module, backend="tempra")(x, **masks)
    torch.testing.assert_close(actual, module(x, **masks), rtol=1e-4, atol=1e-5)


def test_compile_turns_to_the_newer_exporter():
    pytest.importorskip("onnxscript")
    module, x = nn.Sequential(nn.RMSNorm(8), nn.Linear(8, 3)).eval(), torch.randn(2, 8)
    with torch.no_grad():
        assert_close(torch.compile(module, backend="tempra")(x), module, x)


def test_an_opset_that_pytorch_cannot_write_is_an_error(tmp_path):
    pytest.importorskip("onnxscript")
    with pytest.raises(tempra.Error, match="opset 99"):
        tempra.torch.export(nn.ReLU(), torch.rand(4), tmp_path / "m.onnx", opset=99)


def test_torch_compile_refuses_training():
    with pytest.raises(tempra.Error, match="eval"):
        torch.compile(network().train(), backend="tempra")(torch.rand(2, 3, 8, 8))


def test_example(capsys, monkeypatch, tmp_path):
    script = Path(__file__).resolve().parents[2] / "examples/from_pytorch/super_resolution.py"
    monkeypatch.setattr(sys, "argv", [str(script), "--output", str(tmp_path)])
    runpy.run_path(str(script), run_name="__main__")
    differences = [
        float(line.split()[-1]) for line in capsys.readouterr().out.splitlines() if " against " in line
    ]
    assert len(differences) == 3 and differences[0] < 1e-5 and max(differences) < 5e-3
    assert (tmp_path / "super_resolution.engine").exists()
