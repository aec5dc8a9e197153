"""Holds Tempra to ONNX Runtime."""

import copy

import numpy as np
import onnx
import onnx.parser
import pytest
from PIL import Image
from small_models import PHOTOGRAPH

import tempra

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2, "bf16": 8e-2}


def session(model):
    """ONNX Runtime without its rewrites, which change the results of quantised models."""
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def assert_close(actual, expected, tolerance=1e-4, name=""):
    """Floats agree in the relative norm of their difference, and everything else exactly."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    exact = ~np.isfinite(expected) if expected.dtype.kind == "f" else np.ones(expected.shape, bool)
    np.testing.assert_array_equal(actual[exact], expected[exact], name)
    a, b = actual[~exact].astype(np.float64), expected[~exact].astype(np.float64)
    # ONNX Runtime's sigmoid errs by 1e-7 however small its result is.
    error, norm = np.linalg.norm(a - b), np.linalg.norm(b)
    assert error <= tolerance * norm + 1e-7 * np.sqrt(b.size), f"{name} differs by {error:.2g} in {norm:.2g}"


def assert_agrees(model, device, *feeds, precision="fp32", tolerance=None):
    """Runs one engine on each dict of inputs, and returns its last outputs."""
    peer, engine = session(model), tempra.build(model, device, precision, fast=True)
    for feed in feeds:
        outputs = engine.run(feed)
        for (name, actual), expected in zip(outputs.items(), peer.run(None, feed), strict=True):
            assert_close(actual, expected, tolerance or TOLERANCES[precision], name)
    return list(outputs.values())


def fp16_tolerance(path, *feeds):
    """For a model that amplifies rounding: twice ONNX Runtime's error with products' operands in fp16."""
    model, nodes = onnx.load(path), []
    for node in model.graph.node:
        for i in (0, 1) if node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul") else ():
            half, rounded = f"{node.output[0]}_half{i}", f"{node.output[0]}_rounded{i}"
            nodes.append(onnx.helper.make_node("Cast", [node.input[i]], [half], to=onnx.TensorProto.FLOAT16))
            nodes.append(onnx.helper.make_node("Cast", [half], [rounded], to=onnx.TensorProto.FLOAT))
            node.input[i] = rounded
        nodes.append(copy.deepcopy(node))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    peers = session(model), session(path)
    pairs = [[peer.run(None, feed)[0] for peer in peers] for feed in feeds]
    error = max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs)
    assert error < 0.05
    return max(TOLERANCES["fp16"], 2 * error)


def parse(text, opset=18, **constants):
    """A model from ONNX's text form. `constants` become its initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in constants.items())
    return model


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def photograph(height, width, batch=1, low=0.0, high=1.0):
    """NASA's portrait of Eileen Collins, as [batch, 3, height, width]. Every other copy is mirrored."""
    picture = np.asarray(Image.open(PHOTOGRAPH).resize((width, height), box=(20, 0, 340, 320))) / 255
    pictures = np.stack([picture[:, :: (-1) ** i].transpose(2, 0, 1) for i in range(batch)])
    return (low + (high - low) * pictures).astype(np.float32)
