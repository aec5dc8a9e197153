"""Models written as text, and what must hold for every simplified model."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import tempra

onnxruntime.set_default_logger_severity(3)


def parse(text, opset=17, functions="", **weights):
    """A weight is an array, or a shape to fill with positive random numbers."""
    header = f'<ir_version: 9, opset_import: ["": {opset}, "custom": 1]>'
    model = onnx.parser.parse_model(f"{header} model {text} {functions}")
    random = np.random.default_rng(0)
    for name, value in weights.items():
        array = random.uniform(0.5, 1.5, value).astype("f") if isinstance(value, tuple) else np.asarray(value)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nodes(attribute.g)


def operators(model):
    return Counter(node.op_type for node in nodes(model.graph))


def shape_of(info):
    return [axis.dim_param or axis.dim_value for axis in info.type.tensor_type.shape.dim]


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def random_inputs(model, lengths=(3, 5, 4, 6), seed=0):
    """An open axis takes the length at its position."""
    random = np.random.default_rng(seed)
    weights = {weight.name for weight in model.graph.initializer}
    inputs = {}
    for info in model.graph.input:
        if info.name not in weights:
            shape = [n if isinstance(n, int) and n > 0 else lengths[i] for i, n in enumerate(shape_of(info))]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
            values = random.uniform(-1, 1, shape) if dtype.kind == "f" else random.integers(0, 2, shape)
            inputs[info.name] = np.asarray(values, dtype)
    return inputs


def assert_same_results(before, after, inputs, tolerance=1e-4):
    expected, actual = session(before).run(None, inputs), session(after).run(None, inputs)
    for wanted, got in zip(expected, actual, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        wanted, got = wanted.astype("d"), got.astype("d")
        assert np.linalg.norm(got - wanted) <= tolerance * np.linalg.norm(wanted)


def simplified(model, *calls, run=True):
    """Simplifies, and holds the result to the checker, to a second run and to ONNX Runtime."""
    result = tempra.simplify(model)
    onnx.checker.check_model(result, full_check=True)
    assert tempra.simplify(result) == result
    assert [info.name for info in result.graph.output] == [info.name for info in model.graph.output]
    assert {o.domain: o.version for o in result.opset_import} == {
        o.domain: o.version for o in model.opset_import
    }
    for inputs in calls or ([random_inputs(model, seed=seed) for seed in (0, 1)] if run else []):
        assert_same_results(model, result, inputs)
    return result
