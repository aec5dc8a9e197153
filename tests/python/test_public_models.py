"""The main job on public models, through a saved engine."""

import numpy as np
import onnx
import pytest
from small_models import expected

import tempra


def through_a_file(path, device, precision="fp32"):
    return tempra.load(tempra.build(path, device, precision).serialize())


def test_super_resolution_of_ones(shared, device):
    y = through_a_file(shared / "models/super-resolution-10.onnx", device)(
        np.ones((1, 1, 224, 224), np.float32)
    )
    assert y.shape == (1, 1, 672, 672)
    np.testing.assert_allclose(y[0, 0, 0, :3], [0.76511073, 0.8740847, 0.90481126], atol=1e-5)
    np.testing.assert_allclose(y[0, 0, -1, -3:], [0.75390404, 0.8017341, 0.7727227], atol=1e-5)


@pytest.mark.parametrize(("precision", "rtol", "atol"), [("fp32", 1e-3, 1e-5), ("fp16", 0, 5e-3)])
def test_super_resolution_matches_onnx_runtime(shared, device, precision, rtol, atol):
    path = shared / "models/super-resolution-10.onnx"
    engine = through_a_file(path, device, precision)
    for batch in (1, 3):
        shape = (batch, 1, 224, 224)
        for x in (np.ones(shape, np.float32), np.random.default_rng(0).random(shape, np.float32)):
            np.testing.assert_allclose(engine(x), expected(path, input=x)[0], rtol=rtol, atol=atol)


@pytest.mark.parametrize("outlier", [30, -100, 100])
def test_super_resolution_keeps_its_tolerance_beside_outliers(shared, outlier):
    path, random = shared / "models/super-resolution-10.onnx", np.random.default_rng(0)
    x = random.random((1, 1, 224, 224), np.float32)
    x.flat[random.integers(0, x.size, 20)] = outlier
    y = tempra.build(path, "cpu", threads=2)(x)
    np.testing.assert_allclose(y, expected(path, input=x)[0], rtol=1e-3, atol=1e-5)


def super_resolution_in_fp64(path, x):
    graph = onnx.load(path).graph
    weights = {
        tensor.name: onnx.numpy_helper.to_array(tensor).astype(np.float64) for tensor in graph.initializer
    }
    y = x[0].astype(np.float64)
    for i, node in enumerate(node for node in graph.node if node.op_type == "Conv"):
        taps, bias = weights[node.input[1]], weights[node.input[2]]
        pad = taps.shape[-1] // 2
        padded = np.pad(np.maximum(y, 0) if i else y, [(0, 0), (pad, pad), (pad, pad)])
        y = bias[:, None, None] + sum(
            np.tensordot(taps[..., a, b], padded[:, a : a + 224, b : b + 224], 1)
            for a, b in np.ndindex(taps.shape[2:])
        )
    return y.reshape(3, 3, 224, 224).transpose(2, 0, 3, 1).reshape(1, 1, 672, 672)


@pytest.mark.parametrize("outlier", [1e3, 1e4, 1e8])
def test_beside_huge_outliers_super_resolution_is_about_as_exact_as_onnx_runtime(shared, outlier):
    """Large terms then cancel, and neither keeps the tolerance everywhere."""
    path, random = shared / "models/super-resolution-10.onnx", np.random.default_rng(0)
    x = random.random((1, 1, 224, 224), np.float32)
    x.flat[random.integers(0, x.size, 20)] = outlier
    exact = super_resolution_in_fp64(path, x)
    ours, theirs = (
        np.count_nonzero(~np.isclose(y, exact, rtol=1e-3, atol=1e-5))
        for y in (tempra.build(path, "cpu", threads=2)(x), expected(path, input=x)[0])
    )
    assert theirs < 50
    assert ours <= 1.5 * theirs + 3


def test_mnist_matches_onnx_runtime(shared, device):
    path = shared / "models/mnist-8.onnx"
    x = np.random.default_rng(0).random((1, 1, 28, 28), np.float32)
    np.testing.assert_allclose(
        through_a_file(path, device)(x), expected(path, Input3=x)[0], rtol=1e-3, atol=1e-5
    )
