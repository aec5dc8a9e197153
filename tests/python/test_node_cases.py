"""The node test cases of the ONNX package."""

import copy
import functools
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from oracle import session

import tempra
import tempra.backend

RANDOM = re.compile(r"bernoulli|random")
TRAINING = re.compile(r"training_dropout|adagrad|adam|momentum")
# Only these may be refused.
LEFT_OUT = re.compile(
    r"string|strnorm|regex|image_decoder|ai_onnx_ml|dequantizepacked|float6e", re.IGNORECASE
)
# What these expect changed between onnx 1.23 and 1.24, and ONNX Runtime's answer did not. So it is the judge.
DISPUTED = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}
SHARDS = 16


@functools.cache
def tensor_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    return [
        case
        for case in cases
        if all(
            value.type.HasField("tensor_type")
            for value in (*case.model.graph.input, *case.model.graph.output)
        )
    ]


def to_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def compare(case, inputs, actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if re.search(r"cast.*FLOAT.*_to_U?INT[24]", case.name):
        # Out of range the result is undefined, and what the case expects depends on the version of ml_dtypes.
        in_range = inputs[0] == expected.astype(np.float32)
        actual, expected = actual[in_range], expected[in_range]
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
    # Some cases expect the rounding error of NumPy's float32 FFT where the true value is 0.
    atol = max(case.atol, 1e-6) if "dft" in case.name else case.atol
    np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol)


def peer_outputs(case, inputs):
    model = copy.deepcopy(case.model)
    model.ir_version = 10
    return session(model).run(None, {info.name: x for info, x in zip(model.graph.input, inputs, strict=True)})


def check(case, device):
    prepared = tempra.backend.prepare(case.model, device, fast=True)
    for given, outputs in case.data_sets:
        inputs = [to_array(value) for value in given]
        wanted = peer_outputs(case, inputs) if case.name in DISPUTED else outputs
        for actual, expected in zip(prepared.run(inputs), wanted, strict=True):
            compare(case, inputs, actual, to_array(expected))


def is_left_out(case):
    return bool(LEFT_OUT.search(case.name))


def counted_cases():
    return [
        case for case in tensor_cases() if not RANDOM.search(case.name) and not TRAINING.search(case.name)
    ]


@pytest.mark.parametrize("shard", range(SHARDS))
def test_cases_pass(device, shard):
    failures = []
    for case in counted_cases()[shard::SHARDS]:
        try:
            if not is_left_out(case):
                check(case, device)
        except (AssertionError, tempra.Error) as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    assert not failures, "\n".join(failures)


def test_few_cases_are_left_out():
    assert sum(map(is_left_out, counted_cases())) <= 0.03 * len(counted_cases())


def test_other_cases_are_refused_or_right(device):
    refused = 0
    for case in tensor_cases():
        if is_left_out(case) or TRAINING.search(case.name):
            try:
                check(case, device)
            except tempra.UnsupportedError:
                refused += 1
    assert refused > 0


def test_backend_runs_a_node_and_names_outputs(device):
    node = onnx.helper.make_node("Split", ["x"], ["left", "right"], num_outputs=2)
    outputs = tempra.backend.run_node(node, [np.arange(4)], device.upper())
    assert tempra.backend.supports_device(device.upper())
    assert not tempra.backend.supports_device("TPU")
    assert outputs[0].tolist() == [0, 1]
    assert outputs["right"].tolist() == [2, 3]
