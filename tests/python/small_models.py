"""Small ONNX models for the tests of the engine, the commands and the Python package."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
ESPCN = ROOT / "examples" / "upscale" / "espcn.onnx"
PHOTOGRAPH = ROOT / "examples" / "upscale" / "astronaut.png"


def parse(graph, opset=18, **weights):
    """A model from ONNX's text syntax, with NumPy arrays as initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> main {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in weights.items())
    return model


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def convnet():
    """Two convolutions, with open batch, height and width."""
    return parse(
        """(float[batch, 3, height, width] image) => (float[batch, 4, height, width] scores) {
            [conv1] a = Conv <pads = [1, 1, 1, 1]> (image, w1, b1)
            [relu1] b = Relu(a)
            [conv2] scores = Conv(b, w2)
        }""",
        w1=random(16, 3, 3, 3, seed=1) / 5,
        b1=random(16, seed=2),
        w2=random(4, 16, 1, 1, seed=3) / 4,
    )


def two_way():
    """Two inputs, two outputs, and only the batch open."""
    return parse(
        """(float[n, 4] b, float[n, 4] a) => (float[n, 4] total, float[n, 4] gap) {
            total = Add(a, b)
            gap = Sub(a, b)
        }"""
    )


def unsupported():
    return parse(
        """(float[2] x) => (float[2] y) {
            [act1] a = mySelu(x)
            b = Relu(a)
            [act2] y = Mystery(b)
        }"""
    )


def rename(model, old, new):
    """Gives a tensor or a node a name that the text syntax cannot spell."""
    for item in [*model.graph.input, *model.graph.output, *model.graph.node]:
        item.name = new if item.name == old else item.name
    for names in [side for node in model.graph.node for side in (node.input, node.output)]:
        names[:] = [new if name == old else name for name in names]
    return model


def save(model, path):
    onnx.save(model, path)
    return path


def expected(model, **inputs):
    """ONNX Runtime's outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


def assert_close(actual, wanted, atol=1e-4):
    assert actual.shape == wanted.shape
    np.testing.assert_allclose(actual, wanted, rtol=1e-3, atol=atol)
