"""Graphs that overflow or lose their meaning if everything is computed in 16 bits."""

import numpy as np
import pytest
from oracle import assert_agrees, assert_close, noise, parse

import tempra

WEIGHTS = noise(64, 64) / 8
LAYER_NORM = """
    mean = ReduceMean<axes=[-1]>(h) centered = Sub(h, mean) squares = Pow(centered, two)
    variance = ReduceMean<axes=[-1]>(squares) padded = Add(variance, epsilon) spread = Sqrt(padded)
    normal = Div(centered, spread) y = MatMul(normal, w)"""


@pytest.fixture(params=["fp16", "bf16"])
def precision(request):
    return request.param


@pytest.mark.parametrize(("scale", "shift"), [(1, 300), (300, 0)])
def test_spelled_out_layer_norm_near_300(device, precision, scale, shift):
    text = f"g (float[N,64] x) => (y) {{ p = MatMul(x, w) h = Add(p, shift) {LAYER_NORM} }}"
    numbers = {"shift": np.float32(shift), "two": np.float32(2), "epsilon": np.float32(1e-12)}
    assert_agrees(
        parse(text, 17, w=WEIGHTS, **numbers), device, {"x": scale * noise(9, 64)}, precision=precision
    )


def test_layer_norm_of_a_float16_model_does_not_overflow(device):
    def normalize(name, dtype):
        numbers = {"w": WEIGHTS.astype(dtype), "two": dtype(2), "epsilon": dtype(1e-5)}
        return parse(f"g ({name}[N,64] h) => (y) {{ {LAYER_NORM} }}", 17, **numbers)

    h = (300 * noise(9, 64)).astype(np.float16)
    (expected,) = assert_agrees(normalize("float", np.float32), device, {"h": h.astype(np.float32)})
    assert_close(tempra.build(normalize("float16", np.float16), device)(h).astype(np.float32), expected, 1e-2)


@pytest.mark.parametrize("fill", [-1e12, np.finfo(np.float32).min])
@pytest.mark.parametrize("masking", ["Add(scores, bias)", "Where(keep, scores, fill)"])
def test_huge_masks_before_softmax(device, precision, fill, masking):
    text = f"""g (float[2,24,64] x, bool[2,1,24] keep) => (y) {{
        q = MatMul(x, w) k = Transpose<perm=[0, 2, 1]>(x) product = MatMul(q, k) scores = Mul(product, scale)
        drop = Not(keep) dropped = Cast<to=1>(drop) bias = Mul(dropped, fill)
        masked = {masking} weights = Softmax(masked) y = MatMul(weights, x) }}"""
    keep = np.arange(24) < np.array([17, 0]).reshape(2, 1, 1)
    model = parse(text, w=WEIGHTS, scale=np.float32(0.125), fill=np.float32(fill))
    assert_agrees(model, device, {"x": noise(2, 24, 64), "keep": keep}, precision=precision)


@pytest.mark.parametrize(
    "body",
    [
        "p = MatMul(x, w) q = Mul(p, huge) y = Add(q, huge)",
        "p = MatMul(x, w) q = Mul(p, huge) r = Relu(q) s = Div(r, huge) y = MatMul(s, w)",
        "p = MatMul(x, big) q = Div(p, huge) y = MatMul(q, w)",
    ],
)
def test_constants_beyond_65504(device, precision, body):
    model = parse(
        f"g (float[N,64] x) => (y) {{ {body} }}", w=WEIGHTS, big=WEIGHTS * 1e6, huge=np.float32(1e6)
    )
    assert_agrees(model, device, {"x": noise(9, 64)}, precision=precision)


def test_index_and_box_arithmetic_in_floats(device, precision):
    text = """g (float[N,64] x, float[N,1] rows) => (picked, boxes) {
        p = MatMul(x, w) shift = Sigmoid(p) corner = Mul(rows, width) boxes = Add(corner, shift)
        flat = Add(corner, one) index = Cast<to=7>(flat) picked = Gather(table, index) }"""
    model = parse(text, w=WEIGHTS, width=np.float32(1001), one=np.float32(1), table=np.arange(100_000))
    rows = np.arange(90, 99, dtype=np.float32).reshape(9, 1)
    assert_agrees(model, device, {"x": noise(9, 64), "rows": rows}, precision=precision, tolerance=1e-6)


def test_rotary_frequencies_are_not_rounded(device, precision):
    text = "g (float[1,N] at) => (y) { angles = MatMul(frequencies, at) y = Cos(angles) }"
    frequencies = (1e4 ** -np.linspace(0, 1, 32, dtype=np.float32)).reshape(32, 1)
    at = np.arange(0, 4000, 7, dtype=np.float32)[None]
    assert_agrees(
        parse(text, frequencies=frequencies), device, {"at": at}, precision=precision, tolerance=1e-4
    )


def test_pinned_layer_stays_in_fp32(device, precision):
    model = parse("g (float[N,64] x) => (y) { [exact] y = MatMul(x, w) }", w=WEIGHTS)
    engine = tempra.build(model, device, precision, fast=True, fp32_layers=["exact"])
    assert_close(engine(noise(9, 64)), noise(9, 64) @ WEIGHTS, 1e-6)
