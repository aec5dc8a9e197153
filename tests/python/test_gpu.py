"""What must hold however the GPU's kernels are chosen and launched."""

import numpy as np
import pytest
from oracle import assert_agrees
from small_models import parse, random

import tempra


def branching_network():
    """Branches that may run side by side, a split depth, norms and attention."""
    return parse(
        """(float[2, 64, 20, 20] x) => (float[2, 400, 64] y) {
            a = Conv <pads = [1, 1, 1, 1]> (x, wide)
            b = Conv(x, narrow)
            c = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (b)
            gate = GlobalAveragePool(b)
            d = Mul(c, gate)
            e = Add(a, d)
            flat = Reshape(e, shape)
            rows = Transpose <perm = [0, 2, 1]> (flat)
            q = LayerNormalization(rows, gain)
            k = Transpose <perm = [0, 2, 1]> (q)
            scores = MatMul(q, k)
            weights = Softmax(scores)
            mixed = MatMul(weights, q)
            hidden = MatMul(mixed, up)
            active = Relu(hidden)
            y = MatMul(active, down)
        }""",
        wide=random(64, 64, 3, 3, seed=1) / 24,
        narrow=random(64, 64, 1, 1, seed=2) / 8,
        shape=np.array([2, 64, 400]),
        gain=random(64, seed=3) / 4,
        up=random(64, 2048, seed=4) / 8,
        down=random(2048, 64, seed=5) / 32,
    )


def test_same_bits_on_every_run_with_launches_overlapping_or_not(gpu, monkeypatch):
    overlapping = tempra.build(branching_network(), gpu, "fp16")
    monkeypatch.setenv("TEMPRA_CUDA", "serial")
    serial = tempra.load(overlapping.serialize())
    inputs = [random(2, 64, 20, 20, seed=seed) for seed in range(3)]
    wanted = [serial(x) for x in inputs]
    for _ in range(100):
        for x, y in zip(inputs, wanted, strict=True):
            np.testing.assert_array_equal(overlapping(x), y)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("switches", ["", "portable"])
def test_both_sets_of_kernels_are_right(gpu, monkeypatch, switches, precision):
    monkeypatch.setenv("TEMPRA_CUDA", switches)
    assert_agrees(branching_network(), gpu, {"x": random(2, 64, 20, 20)}, precision=precision)


def test_unknown_switch(gpu, monkeypatch):
    monkeypatch.setenv("TEMPRA_CUDA", "fastest")
    with pytest.raises(tempra.Error, match='unknown switch "fastest"'):
        tempra.build(branching_network(), gpu)
