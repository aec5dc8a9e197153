"""Operators against ONNX Runtime: older operator sets, open lengths, and what the node cases leave out."""

import itertools

import numpy as np
import onnx
import pytest
from oracle import assert_agrees, noise

import tempra


class Open:
    """An input of the graph whose lengths stay open. Other arrays become initializers."""

    def __init__(self, *arrays):
        self.arrays = [noise(*x) if isinstance(x, tuple) else np.asarray(x) for x in arrays]

    def declare(self, name):
        shapes = [x.shape for x in self.arrays]
        shape = [n[0] if len(set(n)) == 1 else None for n in zip(*shapes, strict=True)]
        dtype = onnx.helper.np_dtype_to_tensor_dtype(self.arrays[0].dtype)
        return onnx.helper.make_tensor_value_info(name, dtype, shape)


def case(op_type, opset, *inputs, outputs=1, **attributes):
    label = "-".join([op_type, str(opset), *(str(value).replace(" ", "") for value in attributes.values())])
    return pytest.param(op_type, opset, inputs, outputs, attributes, id=label)


def floats(*values):
    return np.array(values, np.float32)


def integers(*shape, high=5, dtype=np.int64):
    return np.random.default_rng(shape).integers(0, high, shape).astype(dtype)


IMAGES = Open((1, 4, 9, 8), (2, 4, 6, 11))
LINES = Open((1, 4, 13), (3, 4, 8))
VOLUMES = Open((1, 4, 5, 6, 7), (2, 4, 6, 5, 4))
MAX = np.iinfo(np.int64).max


def shape_cases():
    for opset in (7, 11, 13):
        yield from (case(op, opset, IMAGES, axis=1) for op in ("Softmax", "LogSoftmax", "Hardmax"))
    yield case("Squeeze", 11, Open((3, 1, 2), (1, 1, 4)), axes=[-2])
    yield case("Squeeze", 13, Open((3, 1, 2), (1, 1, 4)))
    yield case("Unsqueeze", 11, IMAGES, axes=[-1, 0])
    yield case("Reshape", 14, IMAGES, [0, 2, -1, 2])
    yield case("Reshape", 14, IMAGES, Open([0, -1, 4], [3, 0, -1]))
    yield case("Flatten", 13, IMAGES, axis=-1)
    yield case("Tile", 13, IMAGES, [2, 1, 0, 3])
    yield case("Expand", 13, Open((3, 1), (1, 1)), Open([2, 1, 4], [1, 5, 1]))
    yield case("Split", 11, IMAGES, axis=1, split=[1, 3], outputs=2)
    yield case("Split", 18, IMAGES, axis=3, num_outputs=3, outputs=3)
    yield case("Slice", 9, IMAGES, starts=[1, -4], ends=[2**31 - 1, -1], axes=[2, 3])
    bounds = [(-MAX, MAX, 2), (MAX, -MAX, -1), (-2, -100, -3), (7, 10, 1), (-7, 3, 1), (20, 2, -2), (5, 2, 1)]
    for start, end, step in bounds:
        yield case("Slice", 13, IMAGES, [start, start], [end, end], [2, -1], [step, step])
        yield case("Slice", 13, IMAGES, Open([start], [1]), Open([end], [-1]), [2], [step])
    for mode in ("constant", "reflect", "edge"):
        yield case("Pad", 10, IMAGES, mode=mode, pads=[0, 0, 2, 0, 0, 0, 1, 3])
        yield case("Pad", 19, IMAGES, [-1, 2, 3, -2], None, [2, 3], mode=mode)
    yield case("Pad", 19, IMAGES, Open([1, 2], [0, 5]), None, [-1], mode="wrap")
    yield case("CenterCropPad", 18, IMAGES, [7, 9], axes=[2, 3])
    yield case("Clip", 7, IMAGES, min=-0.5)
    yield case("DepthToSpace", 13, IMAGES, blocksize=2, mode="CRD")
    yield case("SpaceToDepth", 13, Open((1, 2, 4, 6), (2, 2, 2, 8)), blocksize=2)
    yield case("Range", 11, Open(7, -3), np.array(-2), np.array(-3))
    yield case("Trilu", 14, IMAGES, np.array(-1), upper=0)


def window_cases():
    pads = [{"pads": [1, 0, 2, 1]}, *({"auto_pad": mode} for mode in ("VALID", "SAME_UPPER", "SAME_LOWER"))]
    for pad in pads:
        yield case("Conv", 11, IMAGES, noise(6, 2, 3, 2), noise(6), group=2, strides=[2, 3], **pad)
        yield case("ConvTranspose", 11, IMAGES, noise(4, 3, 4, 3), noise(6), group=2, strides=[2, 3], **pad)
        yield case("MaxPool", 12, IMAGES, kernel_shape=[3, 3], strides=[2, 1], outputs=2, **pad)
        yield case("LpPool", 18, IMAGES, kernel_shape=[3, 3], strides=[2, 1], p=3, **pad)
    for ceil, include in itertools.product((0, 1), repeat=2):
        window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 1, 1, 1], "ceil_mode": ceil}
        yield case("AveragePool", 19, IMAGES, count_include_pad=include, **window)
        yield case("MaxPool", 12, IMAGES, storage_order=include, outputs=2, **window)
    for stride, dilation, taps in itertools.product((1, 2, 3), (1, 2), (1, 2, 5)):
        window = {"strides": [stride], "dilations": [dilation], "output_padding": [stride - 1]}
        yield case("ConvTranspose", 11, LINES, noise(4, 3, taps), pads=[3, 1], **window)
    yield case(
        "ConvTranspose", 11, IMAGES, noise(4, 1, 4, 3), noise(4), group=4, strides=[2, 3], pads=[1] * 4
    )
    yield case("ConvTranspose", 11, VOLUMES, noise(4, 1, 2, 3, 2), noise(4), group=4, strides=[2, 1, 2])
    yield case(
        "ConvTranspose", 11, Open((1, 4, 5, 5)), noise(4, 2, 3, 3), strides=[2, 2], output_shape=[10, 8]
    )
    yield case("Conv", 11, LINES, Open((5, 4, 3), (2, 4, 2)), dilations=[2])
    yield case("Conv", 11, VOLUMES, noise(3, 4, 2, 3, 1), pads=[1, 1, 0, 0, 1, 0])
    yield case("AveragePool", 7, VOLUMES, kernel_shape=[2, 2, 3], pads=[1, 0, 1, 1, 0, 1])
    yield case(
        "MaxPool", 12, Open(integers(1, 2, 9, high=200, dtype=np.uint8)), kernel_shape=[3], pads=[1, 1]
    )
    yield case("LRN", 13, IMAGES, size=3, alpha=0.5)


def resize_cases():
    coordinates = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric")
    for mode, how in itertools.product(("nearest", "linear", "cubic"), coordinates):
        options = {"mode": mode, "coordinate_transformation_mode": how}
        yield case("Resize", 19, IMAGES, None, floats(1, 1, 2, 0.7), **options)
        yield case("Resize", 19, IMAGES, None, None, [4, 17], axes=[2, 3], **options)
    for rounding, how in itertools.product(
        ("floor", "ceil", "round_prefer_ceil"), ("half_pixel", "asymmetric")
    ):
        options = {"nearest_mode": rounding, "coordinate_transformation_mode": how}
        yield case("Resize", 13, IMAGES, None, floats(1, 1, 3, 2), **options)
    for mode in ("nearest", "linear"):
        yield case("Upsample", 7, IMAGES, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
        yield case("Upsample", 9, IMAGES, floats(1, 1, 3, 2), mode=mode)
        yield case("Resize", 10, IMAGES, floats(1, 1, 0.6, 2.5), mode=mode)
    yield case("Resize", 18, IMAGES, None, floats(1, 1, 0.4, 0.6), mode="cubic", antialias=1)
    yield case("Resize", 18, VOLUMES, None, floats(1, 1, 2, 1.5, 0.5), mode="linear")


def sampling_cases():
    grid = Open(noise(1, 5, 3, 2) * 1.5, noise(2, 2, 4, 2) * 1.5)
    modes = itertools.product(("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1))
    for mode, padding, corners in modes:
        yield case("GridSample", 20, IMAGES, grid, mode=mode, padding_mode=padding, align_corners=corners)
    rois = floats([0, 1, 7.5, 6], [-3, -2, 4, 20], [3, 3, 3.2, 3.1])
    for opset, mode, ratio in itertools.product((10, 16), ("avg", "max"), (0, 2)):
        options = {"mode": mode, "sampling_ratio": ratio, "output_height": 2, "output_width": 3}
        yield case("RoiAlign", opset, IMAGES, Open(rois, rois[:1]), Open([0, 0, 0], [1]), **options)
    boxes = floats([0, 1, 1, 9, 12], [0, 4.5, 3, 30, 5])
    yield case("MaxRoiPool", 7, IMAGES, boxes, pooled_shape=[2, 3], spatial_scale=0.7)


def recurrent_cases():
    x, lengths = Open((5, 3, 4), (2, 2, 4)), Open(np.int32([5, 1, 3]), np.int32([2, 1]))
    cells = [("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})]
    for (op, gates, options), way in itertools.product(cells, ("forward", "reverse", "bidirectional")):
        d = 2 if way == "bidirectional" else 1
        weights = [noise(d, gates * 6, 4), noise(d, gates * 6, 6) / 2, noise(d, gates * 12)]
        state = Open((d, 3, 6), (d, 2, 6))
        rest = [state, state, noise(d, 18)] if op == "LSTM" else [state]
        options = {"direction": way, "hidden_size": 6, "outputs": len(rest) // 2 + 2, **options}
        yield case(op, 14, x, *weights, lengths, *rest, **options)
    weights = [noise(1, 24, 4), noise(1, 24, 6)]
    yield case("LSTM", 14, x, *weights, hidden_size=6, clip=0.7, input_forget=1)
    gates = {"activation_alpha": [0.3, 0.1], "activation_beta": [0.4]}
    yield case(
        "LSTM", 14, x, *weights, hidden_size=6, activations=["HardSigmoid", "LeakyRelu", "Softsign"], **gates
    )


def selection_cases():
    ties = Open(integers(6, 3, high=2), integers(9, 2, high=3))
    yield case("NonZero", 13, Open(integers(2, 3, 4, high=2), np.zeros((1, 2, 2), np.int64)))
    yield case("Compress", 11, IMAGES, Open([True, False, True], [False]), axis=-1)
    yield case("TopK", 9, IMAGES, k=3, axis=2, outputs=2)
    yield case("TopK", 11, ties, Open([4], [0]), axis=0, largest=0, outputs=2)
    yield case("TopK", 11, Open((2, 6000)), [5000], outputs=2)
    for order in (0, 1):
        yield case("Unique", 11, ties, sorted=order, outputs=4)
        yield case("Unique", 11, ties, sorted=order, axis=0, outputs=4)
        boxes, scores = Open(abs(noise(2, 90, 4)), abs(noise(1, 7, 4))), Open((2, 3, 90), (1, 2, 7))
        yield case(
            "NonMaxSuppression", 11, boxes, scores, [20], floats(0.2), floats(-0.5), center_point_box=order
        )
    yield case("GatherElements", 13, LINES, Open(integers(1, 2, 3) - 3, integers(2, 4, 9)), axis=2)
    yield case("GatherND", 13, LINES, Open(integers(1, 5, 1) - 2, integers(3, 2, 1, high=4)), batch_dims=1)
    yield case("ScatterND", 18, LINES, [[0, -1], [0, 3]], Open((2, 13), (2, 8)), reduction="max")
    yield case(
        "ScatterElements", 18, LINES, integers(1, 3, 4, high=2), noise(1, 3, 4), axis=1, reduction="add"
    )
    yield case("OneHot", 11, Open(integers(2, 3) - 2, integers(1, 4)), np.array(4), floats(-1, 2), axis=1)


def arithmetic_cases():
    for op in ("Sum", "Mean", "Max", "Prod", "L1", "L2", "LogSumExp", "SumSquare"):
        yield case(f"Reduce{op}", 11, IMAGES, axes=[-1, 0], keepdims=0)
    yield case("ReduceSum", 13, IMAGES, Open([1], [-1]))
    yield case("CumSum", 14, IMAGES, np.array(2), exclusive=1, reverse=1)
    yield case("Add", 14, Open([2**62 + 1], [-(2**53) - 1, 5]), [2**53 + 3])
    yield case("Mod", 13, Open(integers(9) - 2), [-3])
    yield case("BatchNormalization", 9, IMAGES, noise(4), noise(4, seed=1), noise(4, seed=2), abs(noise(4)))
    yield case("InstanceNormalization", 7, LINES, noise(4), noise(4, seed=1))
    yield case("GroupNormalization", 21, IMAGES, noise(4), noise(4, seed=1), num_groups=2)
    yield case("LayerNormalization", 17, IMAGES, noise(4, 1, 1), axis=1, outputs=3)
    yield case("MatMul", 13, Open((2, 1, 3, 4), (1, 5, 0, 4)), Open((3, 4, 2), (5, 4, 1)))
    yield case("Det", 11, Open((2, 6, 6), (1, 3, 3)))
    yield case("Einsum", 12, LINES, LINES, equation="bci,bcj->bij")
    yield case("Einsum", 12, IMAGES, noise(4, 3), noise(3), equation="bc...,cd,d->...b")
    yield case("Einsum", 12, Open((3, 2, 3), (2, 5, 2)), equation="iji")
    yield case("DFT", 20, Open((2, 2048, 2), (1, 12, 2)), inverse=1)
    yield case("STFT", 17, Open((1, 100, 1), (2, 50, 1)), np.array(7), noise(16))
    data, weights = (
        Open(integers(2, 4, 5, 5, high=256, dtype=np.uint8)),
        integers(6, 2, 3, 3, high=256, dtype=np.uint8),
    )
    deep = Open(255 - integers(3, 1000, dtype=np.uint8)), 255 - integers(1000, 5, dtype=np.uint8)
    yield case("MatMulInteger", 10, *deep)
    yield case("ConvInteger", 10, data, weights, np.uint8(100), np.uint8(128), group=2, pads=[1, 1, 1, 1])
    yield case(
        "MatMulInteger", 10, data, weights.reshape(-1)[:15].reshape(5, 3), np.uint8(7), np.uint8([1, 2, 3])
    )


def one_node_model(op_type, opset, inputs, outputs, attributes):
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if name}
    fed = {name: x for name, x in given.items() if isinstance(x, Open)}
    results = [f"y{i}" for i in range(outputs)]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op_type, names, results, **attributes)],
        op_type,
        [x.declare(name) for name, x in fed.items()],
        [onnx.helper.make_empty_tensor_value_info(name) for name in results],
        [onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in given.items() if name not in fed],
    )
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", opset)])
    runs = zip(*(x.arrays for x in fed.values()), strict=True)
    return model, [dict(zip(fed, arrays, strict=True)) for arrays in runs]


FAMILIES = (
    shape_cases,
    window_cases,
    resize_cases,
    sampling_cases,
    recurrent_cases,
    selection_cases,
    arithmetic_cases,
)
CASES = [case for family in FAMILIES for case in family()]
PARAMETERS = ("op_type", "opset", "inputs", "outputs", "attributes")


@pytest.mark.parametrize(PARAMETERS, CASES)
def test_operator_agrees(device, op_type, opset, inputs, outputs, attributes):
    model, feeds = one_node_model(op_type, opset, inputs, outputs, attributes)
    assert_agrees(onnx.shape_inference.infer_shapes(model), device, *feeds)


def damaged(random, value):
    """Another value in the place of an input or an attribute."""
    numbers = [-(2**63), -7, -1, 0, 1, 2, 3, 40, 2**63 - 1]
    if isinstance(value, int):
        return int(random.choice(numbers))
    if isinstance(value, list) and isinstance(value[0], int):
        return [int(random.choice([x, x, *numbers])) for x in value * 2][
            : len(value) + random.choice([0, 0, 1])
        ]
    shape = tuple(random.integers(0, 5, random.integers(0, 5)))
    array = random.integers(-3, 9, shape).astype(
        random.choice(["float32", "int64", "bool"], p=[0.6, 0.3, 0.1])
    )
    return (
        [None, array, array, Open(array, array)][random.integers(4)]
        if not isinstance(value, str | float)
        else value
    )


@pytest.mark.parametrize("seed", range(4))
def test_damaged_nodes_run_or_are_refused(seed):
    random, refusals = np.random.default_rng(seed), 0
    for op_type, opset, inputs, outputs, attributes in (case.values for case in CASES):
        values = [
            Open(*(x.arrays * 2)[:2]) if isinstance(x, Open) else x for x in (*inputs, *attributes.values())
        ]
        spot = random.integers(len(values))
        values[spot] = damaged(random, values[spot])
        if spot >= len(inputs) and not isinstance(values[spot], int | list | str | float):
            values[spot] = None
        changed = dict(zip(attributes, values[len(inputs) :], strict=True))
        model, feeds = one_node_model(op_type, opset, values[: len(inputs)], outputs, changed)
        try:
            tempra.build(model, "cpu", threads=1, fast=True).run(feeds[0] if feeds else {})
        except tempra.Error as error:
            assert "internal error" not in str(error), onnx.printer.to_text(model)
            refusals += 1
    assert refusals > len(CASES) // 4
