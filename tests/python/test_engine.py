"""Building and running engines from Python."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from small_models import assert_close, convnet, expected, parse, random, save, two_way, unsupported

import tempra


@pytest.fixture(scope="module")
def engine(device):
    return tempra.build(convnet(), device, shapes={"image": (1, 3, 8, 8)})


@pytest.mark.parametrize("shape", [(1, 3, 8, 8), (3, 3, 5, 17), (1, 3, 1, 1), (0, 3, 4, 4)])
def test_open_axes_stay_open(engine, shape):
    x = random(*shape)
    assert_close(engine(x), expected(convnet(), image=x)[0])


def test_describes_itself(engine, device):
    assert engine.inputs == (("image", "float32", (None, 3, None, None)),)
    assert engine.outputs == (("scores", "float32", (None, 4, None, None)),)
    assert engine.device == {"cpu": "cpu", "cuda": "cuda:0"}[device]
    assert engine.precision == "fp32"


def test_model_is_a_path_or_bytes_or_a_proto(tmp_path):
    path = save(two_way(), tmp_path / "café au lait.onnx")
    a, b = random(2, 4), random(2, 4, seed=1)
    for model in (path, str(path), path.read_bytes(), bytearray(path.read_bytes()), two_way()):
        np.testing.assert_array_equal(tempra.build(model)(b, a)[1], a - b)


def test_outputs_are_in_the_models_order(device):
    a, b = random(2, 4), random(2, 4, seed=1)
    outputs = tempra.build(two_way(), device).run({"a": a, "b": b})
    assert list(outputs) == ["total", "gap"]
    np.testing.assert_array_equal(outputs["gap"], a - b)


def test_results_are_not_reused(engine):
    first = engine(random(1, 3, 8, 8))
    kept = first.copy()
    engine(random(1, 3, 8, 8, seed=1))
    np.testing.assert_array_equal(first, kept)
    assert first.flags.writeable


def test_engine_does_not_need_its_models_file(tmp_path):
    path = save(
        parse("(float[1, 512] x) => (float[1, 512] y) { y = Mul(x, w) }", w=random(512)), tmp_path / "m"
    )
    engine = tempra.build(path, "cpu")
    path.write_bytes(b"")
    np.testing.assert_array_equal(engine(np.ones((1, 512), np.float32))[0], random(512))


def test_axes_of_one_name_may_differ(device):
    model = parse("(float[n, 2] a, float[n, 2] b) => (float[n, 2] y) { y = Concat <axis = 0> (a, b) }")
    engine = tempra.build(model, device)
    for rows in (3, 5, 3):
        a, b = random(3, 2), random(rows, 2, seed=1)
        np.testing.assert_array_equal(engine(a, b), np.concatenate([a, b]))


def test_axes_of_one_name_may_broadcast(device):
    a, b = random(1, 4), random(5, 4, seed=1)
    np.testing.assert_array_equal(tempra.build(two_way(), device)(b, a)[0], a + b)


def test_model_that_needs_its_inputs_values_is_lowered_for_each_call(device):
    model = parse(
        "(float[a, b, c] x, int64[1] axes) => (float[d, e] y) { y = ReduceSum <keepdims = 0> (x, axes) }"
    )
    engine = tempra.build(model, device, fast=True)
    axes = np.zeros(1, np.int64)
    for call in [*range(10), 0, 9]:
        x, axes[0] = random(2, 3, 2 + call // 3), call % 3
        assert_close(engine(x, axes), x.sum(call % 3))


def test_input_of_any_rank(device):
    engine = tempra.build(parse("(float[] x) => (float[] y) { y = Neg(x) }"), device)
    assert engine.inputs[0].shape is None
    for shape in [(), (3,), (2, 3)]:
        np.testing.assert_array_equal(engine(random(*shape)), -random(*shape), strict=True)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=3)[..., ::2],
        lambda x: x[..., ::-1].copy()[..., ::-1],
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: x.astype(">f4"),
        unaligned,
        np.ndarray.tolist,
    ],
    ids=["fortran", "strided", "reversed", "read-only", "big-endian", "unaligned", "list"],
)
def test_arrays_as_people_have_them(engine, form):
    x = random(2, 3, 4, 5)
    np.testing.assert_array_equal(engine(form(x)), engine(x))


def test_python_numbers_take_the_inputs_type():
    engine = tempra.build(parse("(int32 x) => (int32 y) { y = Neg(x) }"), "cpu")
    np.testing.assert_array_equal(engine(7), np.array(-7, np.int32), strict=True)
    with pytest.raises(tempra.Error, match="must hold int32, not float64"):
        engine(7.5)
    with pytest.raises(tempra.Error, match="not an array of int32"):
        engine(2**40)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_other_types_at_the_edges(device, dtype):
    x = random(1, 3, 6, 6).astype(dtype)
    y = tempra.build(convnet(), device, io_types=dtype)(x)
    assert y.dtype == dtype
    np.testing.assert_allclose(
        y.astype(np.float32), expected(convnet(), image=x.astype(np.float32))[0], rtol=1e-2, atol=1e-4
    )


def test_type_of_one_input():
    engine = tempra.build(two_way(), "cpu", io_types={"a": "uint8"})
    total, _ = engine(np.full((1, 4), 0.5, np.float32), np.full((1, 4), 200, np.uint8))
    np.testing.assert_array_equal(total, np.full((1, 4), 200.5, np.float32), strict=True)


def product(weights):
    return parse("(float[n, 64] x) => (float[n, 64] y) { [fc] y = MatMul(x, w) }", w=weights)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_halves_the_weights_and_loads_the_same(device, precision):
    model, x = product(random(64, 64) / 8), random(3, 64, seed=1)
    engine = tempra.build(model, device, precision)
    assert_close(engine(x), expected(model, x=x)[0], atol=5e-3 if precision == "fp16" else 5e-2)
    np.testing.assert_array_equal(tempra.load(engine.serialize())(x), engine(x))
    assert len(tempra.load(engine.serialize(), "cpu").serialize()) < 64 * 64 * 2 + 2000


@pytest.mark.parametrize("scale", [1e6, 1e-7])
def test_weights_beyond_fp16_stay_whole(device, scale):
    model, x = product(random(64, 64) * np.float32(scale)), random(3, 64, seed=1)
    assert_close(tempra.build(model, device, "fp16")(x) / scale, expected(model, x=x)[0] / scale, atol=5e-2)


def test_pinned_layer_is_exact(device):
    model, x = product(random(64, 64)), random(3, 64, seed=1)
    assert_close(tempra.build(model, device, "bf16", fp32_layers=["fc"])(x), expected(model, x=x)[0])


def test_cpu_says_that_it_computes_in_fp32(caplog):
    tempra.build(two_way(), "cpu", "fp16")
    assert "the CPU computes in fp32, not fp16" in caplog.text


def test_pickles(engine):
    x = random(1, 3, 8, 8)
    copy = pickle.loads(pickle.dumps(engine))
    assert copy.device == engine.device
    np.testing.assert_array_equal(copy(x), engine(x))


def test_threads_give_the_bits_of_one(engine):
    inputs = [random(1, 3, 8 + i % 5, 16, seed=i) for i in range(200)]
    alone = [engine(x) for x in inputs]
    with ThreadPoolExecutor(8) as pool:
        for result, wanted in zip(pool.map(engine, inputs), alone, strict=True):
            np.testing.assert_array_equal(result, wanted)


def test_profile_names_the_nodes(engine):
    heard = []
    layers = engine.profile({"image": random(1, 3, 8, 8)}, heard.append)
    assert heard == layers
    first = next(layer for layer in layers if "conv1 + relu1" in layer.name)
    assert first.flops >= 2 * 8 * 8 * 16 * 27
    assert first.milliseconds > 0


def test_progress_may_stop_a_build():
    def refuse(stage, done, total):
        raise TimeoutError(stage)

    with pytest.raises(TimeoutError, match="simplifying"):
        tempra.build(convnet(), progress=refuse)


X = random(1, 3, 4, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: e.run({"picture": X}), 'no input called "picture". The model takes "image"'),
        (lambda e: e.run({"image": X, "mask": X}), 'no input called "mask"'),
        (lambda e: e.run({}), 'input "image" is missing'),
        (lambda e: e.run(X), "expected a dict"),
        (lambda e: e({"image": X}), "use engine.run"),
        (lambda e: e(), "got 0 inputs in place of 1"),
        (lambda e: e(X, X), "got 2 inputs in place of 1"),
        (lambda e: e(X.astype(np.float64)), 'input "image" must hold float32, not float64'),
        (lambda e: e(X.astype(np.complex64)), "real numbers"),
        (lambda e: e("cat.png"), "real numbers"),
        (lambda e: e(None), "real numbers"),
        (lambda e: e(X[0]), r'input "image" must have the shape \?x3x\?x\?, not 3x4x4'),
        (lambda e: e(X[:, :2]), "not 1x2x4x4"),
    ],
)
def test_wrong_call_is_an_error_that_leaves_the_engine_usable(engine, call, message):
    with pytest.raises(tempra.Error, match=message):
        call(engine)
    assert_close(engine(X), expected(convnet(), image=X)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, '"gpu" is not a device'),
        ({"device": "cuda:99"}, "cannot use the device cuda:99"),
        ({"precision": "int8"}, '"int8" is not a precision'),
        ({"precision": np.float16}, "Use fp32, tf32, fp16 or bf16"),
        ({"threads": -1}, "threads cannot be -1"),
        ({"threads": 1025}, "threads cannot be 1025"),
        ({"shapes": {"x": (1, 3, 4, 4)}}, 'no input called "x"'),
        ({"shapes": {"image": (1, 4, 4, 4)}}, "must have the shape"),
        ({"shapes": {"image": (-1, 3, 4, 4)}}, "must have the shape"),
        ({"shapes": (1, 3, 4, 4)}, "shapes must look like"),
        ({"fp32_layers": ["conv9"]}, 'no layer is called "conv9"'),
        ({"io_types": {"w1": "float16"}}, '"w1" is neither an input nor an output'),
    ],
)
def test_wrong_option_is_an_error(options, message):
    with pytest.raises(tempra.Error, match=message):
        tempra.build(convnet(), **options)


def test_failed_build_lists_all_unsupported_nodes():
    with pytest.raises(tempra.UnsupportedError, match=r"(?s)act1.*mySelu.*act2.*Mystery"):
        tempra.build(unsupported())
