"""Seeded random ONNX graphs, on each device against ONNX Runtime. TEMPRA_RANDOM_GRAPHS sets how many."""

import os
import random
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import tempra

GRAPHS = int(os.environ.get("TEMPRA_RANDOM_GRAPHS", "160"))
SHARDS = 8


@dataclass(eq=False)
class Value:
    """A float tensor. Each graph runs at two sizes, so `shape` has two lengths for each axis."""

    name: str
    shape: np.ndarray

    @property
    def rank(self):
        return len(self.shape)

    def fixed(self, axis):
        """The axis's length, or 0 if it is open."""
        return int(self.shape[axis, 0]) if self.shape[axis, 0] == self.shape[axis, 1] else 0


def shape_of(*lengths):
    return np.array([np.broadcast_to(length, 2) for length in lengths], np.int64).reshape(-1, 2)


def replaced(shape, axis, *lengths):
    return shape_of(*shape[:axis], *lengths, *shape[axis + 1 :])


class Graph:
    """Grows by rules that return None where they do not apply. All are continuous in their inputs."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.weights = [], []
        is_open = self.random.random() < 0.4
        batch, height, width = (self.length(most, is_open) for most in (3, 17, 17))
        self.input = Value("x", shape_of(batch, self.pick(1, 3, 4, 8, 12, 16, 33), height, width))
        self.pool = [self.input]
        rules = [self.unary, self.binary, self.binary, self.conv, self.conv, self.conv_transpose, self.pool2d]
        rules += [self.matmul, self.attention, self.transpose, self.reshape, self.shuffle, self.slice]
        rules += [self.concat, self.pad, self.resize, self.reduce, self.normalize, self.gather]
        count = self.random.randint(3, 16)
        while len(self.pool) < count:
            x = self.pool[-1] if self.random.random() < 0.7 else self.pick(*self.pool)
            mark = len(self.nodes), len(self.weights)
            y = self.pick(*rules)(x)
            if y is not None and y.shape.min() > 0 and y.shape.prod(0).max() < 100_000 and y.rank <= 5:
                self.pool.append(y)
            else:
                del self.nodes[mark[0] :], self.weights[mark[1] :]
        self.outputs = [y for y in self.pool[1:-1] if self.random.random() < 0.15] + self.pool[-1:]

    def length(self, most, is_open):
        lengths = self.random.sample(range(1, most + 1), 2)
        return lengths if is_open and self.random.random() < 0.7 else lengths[0]

    def pick(self, *choices):
        return self.random.choice(choices)

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape, terms=1):
        return self.constant((self.numbers.standard_normal(shape) / np.sqrt(terms)).astype(np.float32))

    def node(self, kind, *inputs, **attributes):
        def name(x):
            return x.name if isinstance(x, Value) else x if isinstance(x, str) else self.constant(x)

        output = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [name(x) for x in inputs], [output], output, **attributes))
        return output

    def unary(self, x):
        kind = self.pick(
            "Relu", "Sigmoid", "Tanh", "Selu", "HardSwish", "LeakyRelu", "Erf", "Softplus", "Neg"
        )
        return Value(self.node(kind, x), x.shape)

    def binary(self, x):
        def fits(y):
            return y.rank == x.rank and ((y.shape == x.shape).all(1) | (y.shape == 1).all(1)).all()

        lengths = [self.pick(1, x.fixed(axis) or 1) for axis in range(self.random.randrange(x.rank), x.rank)]
        y = self.pick(*filter(fits, self.pool)) if self.random.random() < 0.6 else self.weight(*lengths)
        kind = self.pick("Add", "Add", "Sub", "Mul", "Max")
        return Value(
            self.node(kind, *self.random.sample([x, self.node("Tanh", y) if kind == "Mul" else y], 2)),
            x.shape,
        )

    def window(self, x, dilation):
        """Attributes, and the result's spatial lengths."""
        taps = [self.pick(1, 2, 3, 3, 3, 5)] * (x.rank - 2)
        taps[0] = self.pick(taps[0], taps[0], 1, 3)
        strides = [self.pick(1, 1, 1, 2, 3) for _ in taps]
        pads = [self.pick(tap // 2, tap // 2, 0, tap - 1) for tap in taps * 2]
        reach = (np.array(taps) - 1) * dilation + 1
        spare = x.shape[2:] + (np.add(pads[: len(taps)], pads[len(taps) :]) - reach)[:, None]
        attributes = {"kernel_shape": taps, "strides": strides, "pads": pads}
        return attributes, spare // np.array(strides)[:, None] + 1

    def conv(self, x):
        if x.rank < 3 or not 0 < x.fixed(1) <= 64:
            return None
        channels, dilation = x.fixed(1), self.pick(1, 1, 1, 2)
        groups = self.pick(1, 1, channels, *(g for g in (2, 3) if channels % g == 0))
        outputs = self.pick(channels, groups * self.random.randint(1, max(2, 40 // groups)))
        attributes, lengths = self.window(x, dilation)
        kernel = [channels // groups, *attributes["kernel_shape"]]
        inputs = [x, self.weight(outputs, *kernel, terms=np.prod(kernel)), self.weight(outputs, terms=9)]
        y = self.node(
            "Conv",
            *inputs[: self.pick(2, 3, 3)],
            group=groups,
            dilations=[dilation] * len(lengths),
            **attributes,
        )
        return Value(y, shape_of(x.shape[0], outputs, *lengths))

    def conv_transpose(self, x):
        if x.rank != 4 or not x.fixed(1):
            return None
        taps, stride, pad = self.pick((2, 2, 0), (4, 2, 1), (3, 2, 1), (3, 1, 1), (3, 3, 0))
        outputs = self.random.randint(1, 9)
        weights = self.weight(x.fixed(1), outputs, taps, taps, terms=x.fixed(1) * taps)
        y = self.node("ConvTranspose", x, weights, self.weight(outputs), strides=[stride] * 2, pads=[pad] * 4)
        return Value(y, shape_of(x.shape[0], outputs, *((x.shape[2:] - 1) * stride + taps - 2 * pad)))

    def pool2d(self, x):
        if x.rank != 4:
            return None
        attributes, lengths = self.window(x, 1)
        return Value(
            self.node(self.pick("MaxPool", "AveragePool"), x, **attributes), shape_of(*x.shape[:2], *lengths)
        )

    def matmul(self, x):
        if not x.fixed(-1):
            return None
        outputs = self.pick(x.fixed(-1), self.random.randint(1, 70))
        y = self.node("MatMul", x, self.weight(x.fixed(-1), outputs, terms=x.fixed(-1)))
        return Value(self.node("Add", y, self.weight(outputs)), replaced(x.shape, x.rank - 1, outputs))

    def attention(self, x):
        if x.rank < 2 or not x.fixed(-1) or (x.shape[:-1].prod(0) * x.shape[-2]).max() > 100_000:
            return None
        width, size = x.fixed(-1), self.pick(8, 16, 32)
        q, k, v = (self.node("MatMul", x, self.weight(width, size, terms=width)) for _ in range(3))
        k = self.node("Transpose", k, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
        scores = self.node("Div", self.node("MatMul", q, k), np.float32(size))
        return Value(
            self.node("MatMul", self.node("Softmax", scores), v), replaced(x.shape, x.rank - 1, size)
        )

    def transpose(self, x):
        order = self.random.sample(range(x.rank), x.rank)
        return Value(self.node("Transpose", x, perm=order), x.shape[order])

    def reshape(self, x):
        axis = self.random.randrange(x.rank)
        if axis + 1 < x.rank and self.random.random() < 0.5:
            merged, taken = [-1], 2
            shape = shape_of(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :])
        else:
            factor = self.pick(*(f for f in (1, 2, 3, 4) if (x.fixed(axis) or 1) % f == 0))
            merged, taken = [factor, -1], 1
            shape = replaced(x.shape, axis, factor, x.shape[axis] // factor)
        before, after = self.node("Shape", x, end=axis), self.node("Shape", x, start=axis + taken)
        return Value(self.node("Reshape", x, self.node("Concat", before, merged, after, axis=0)), shape)

    def shuffle(self, x):
        if x.rank != 4 or not x.fixed(1) or x.fixed(1) % 4:
            return None
        y = self.node("DepthToSpace", x, blocksize=2, mode=self.pick("DCR", "CRD"))
        return Value(y, shape_of(x.shape[0], x.shape[1] // 4, *(x.shape[2:] * 2)))

    def slice(self, x):
        axis, step, skipped = self.random.randrange(x.rank), self.pick(1, 1, 2, -1, -3), self.pick(0, 1, 2)
        start, end = (skipped, 2**62) if step > 0 else (-1 - skipped, -(2**62))
        y = self.node("Slice", x, [start], [end], [axis], [step])
        return Value(y, replaced(x.shape, axis, -((skipped - x.shape[axis]) // abs(step))))

    def concat(self, x):
        axis = self.random.randrange(x.rank)
        alike = [y for y in self.pool if y.rank == x.rank and not np.delete(y.shape - x.shape, axis, 0).any()]
        parts = [x, *self.random.choices(alike, k=self.pick(1, 1, 2))]
        self.random.shuffle(parts)
        return Value(
            self.node("Concat", *parts, axis=axis), replaced(x.shape, axis, sum(y.shape[axis] for y in parts))
        )

    def pad(self, x):
        pads = np.array([[self.pick(0, 0, 1, 2) * (axis > 0) for axis in range(x.rank)] for _ in range(2)])
        mode = self.pick(
            "constant", "constant", "edge", "reflect" if (x.shape > pads.max(0)[:, None]).all() else "edge"
        )
        return Value(self.node("Pad", x, pads.ravel(), mode=mode), x.shape + pads.sum(0)[:, None])

    def resize(self, x):
        if x.rank != 4:
            return None
        scales = [1, 1, self.pick(1, 2, 3), 2]
        y = self.node("Resize", x, "", np.float32(scales), mode=self.pick("nearest", "linear"))
        return Value(y, x.shape * np.array(scales)[:, None])

    def reduce(self, x):
        axes = sorted({self.random.randrange(x.rank) for _ in range(2)})
        shape = x.shape.copy()
        shape[axes] = 1
        y = self.node(self.pick("ReduceMean", "ReduceMax"), x, axes=axes)
        return (
            Value(y, shape)
            if self.random.random() < 0.4
            else Value(self.node("Mul", x, self.node("Sigmoid", y)), x.shape)
        )

    def normalize(self, x):
        choice = self.random.randrange(4)
        if choice == 0 and x.fixed(-1):
            y = self.node(
                "LayerNormalization", x, self.weight(x.fixed(-1)), self.weight(x.fixed(-1)), epsilon=0.1
            )
        elif choice == 1 and x.rank > 2 and x.fixed(1):
            y = self.node(
                "InstanceNormalization", x, self.weight(x.fixed(1)), self.weight(x.fixed(1)), epsilon=0.1
            )
        elif choice == 2:
            axes = [self.random.randrange(x.rank)]
            centered = self.node("Sub", x, self.node("ReduceMean", x, axes=axes))
            variance = self.node("ReduceMean", self.node("Pow", centered, np.float32(2)), axes=axes)
            y = self.node("Div", centered, self.node("Sqrt", self.node("Add", variance, np.float32(0.1))))
        else:
            y = self.node("Softmax", x, axis=self.random.randrange(x.rank))
        return Value(y, x.shape)

    def gather(self, x):
        axis = self.random.randrange(x.rank)
        shortest, count = x.shape[axis].min(), self.random.randint(1, 4)
        y = self.node("Gather", x, self.numbers.integers(-shortest, shortest, count), axis=axis)
        return Value(y, replaced(x.shape, axis, count))

    def model(self):
        lengths = [self.input.fixed(axis) or f"n{axis}" for axis in range(4)]
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, lengths)]
        outputs = [
            helper.make_tensor_value_info(y.name, TensorProto.FLOAT, [None] * y.rank) for y in self.outputs
        ]
        graph = helper.make_graph(self.nodes, "random", inputs, outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def peer_for(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_graphs_match_onnx_runtime(device, shard):
    for seed in range(shard, GRAPHS, SHARDS):
        graph = Graph(seed)
        model = graph.model()
        story = f"seed {seed}\n{onnx.printer.to_text(model.graph)[-3000:]}"
        engine, peer = tempra.build(model, device=device, fast=True), peer_for(model)
        for shape in graph.input.shape.T:
            feed = {"x": graph.numbers.standard_normal(shape).astype(np.float32)}
            for actual, expected in zip(engine.run(feed).values(), peer.run(None, feed), strict=True):
                margin = 2e-4 * max(1, np.abs(expected).max())
                np.testing.assert_allclose(actual, expected, rtol=0, atol=margin, err_msg=story, strict=True)
