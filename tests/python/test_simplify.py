"""Each rewrite, where it must apply and where it must not. ONNX Runtime judges the results."""

from collections import Counter

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from simplifying import assert_same_results, operators, parse, random_inputs, shape_of, simplified

import tempra

LAST = 2**63 - 1
NORM = {"s": (4,), "b": (4,), "m": (4,), "v": (4,)}
PICTURE = "float[n,4,6,6] x"


def floats(*values):
    return np.array(values, "f")


def case(name, inputs, body, expected, rank=4, opset=17, **weights):
    """`body` computes y, and `expected` lists the operators that remain."""
    shape = f"[{','.join('?' * rank)}]" if rank else ""
    return pytest.param(f"({inputs}) => (float{shape} y) {{ {body} }}", opset, weights, expected, id=name)


# fmt: off
REWRITES = [
    case("conv-norm", PICTURE,
         "c = Conv(x, w) y = BatchNormalization(c, s, b, m, v)", "Conv", w=(4, 4, 3, 3), **NORM),
    case("conv-chain", PICTURE,
         "c = Conv<group=2>(x, w, b) d = Mul(k, c) e = Sub(k, d) f = Div(e, k) y = Add(f, h)",
         "Conv", w=(4, 2, 1, 1), b=(4,), k=(4, 1, 1), h=()),
    case("transposed-conv-norm", PICTURE,
         "c = ConvTranspose<group=2>(x, w, b) y = BatchNormalization(c, s, b, m, v)",
         "ConvTranspose", w=(4, 2, 3, 3), **NORM),
    case("norm-scale", PICTURE,
         "c = BatchNormalization(x, s, b, m, v) d = Mul(c, k) y = Add(d, k)",
         "BatchNormalization", k=(4, 1, 1), **NORM),
    case("scale-along-width", "float[1,4,4,4] x",
         "c = Conv(x, w) y = Mul(c, k)", "Conv Mul", w=(4, 4, 1, 1), k=(4,)),
    case("bias-raises-rank", PICTURE,
         "c = Conv(x, w) y = Add(c, k)", "Conv Add", 5, w=(4, 4, 1, 1), k=(1, 1, 4, 1, 1)),
    case("divisor", PICTURE,
         "c = Conv(x, w, b) d = Exp(c) y = Div(b1, d)", "Conv Exp Div", w=(4, 4, 1, 1), b=(4,), b1=()),
    case("conv-read-twice", PICTURE,
         "c = Conv(x, w) d = BatchNormalization(c, s, b, m, v) y = Add(c, d)",
         "Conv BatchNormalization Add", w=(4, 4, 1, 1), **NORM),
    case("shared-weights", PICTURE,
         "c = Conv(x, w) d = Mul(c, k) y = Conv(d, w)", "Conv Conv", w=(4, 4, 1, 1), k=(4, 1, 1)),
    case("large-shared-weights", "float[1,64] x",
         "c = MatMul(x, w) d = Mul(c, k) y = MatMul(d, w)", "MatMul Mul MatMul", 2, w=(64, 64), k=(64,)),
    case("gemm-norm", "float[n,5] x",
         "c = Gemm<alpha=2.0, beta=0.5, transB=1>(x, w, b) y = BatchNormalization(c, s, b, m, v)",
         "Gemm", 2, w=(4, 5), **NORM),
    case("matmul-bias", "float[n,5] x",
         "c = MatMul(x, w) d = Add(c, b) y = Mul(d, b)", "Gemm", 2, w=(5, 4), b=(4,)),
    case("batched-matmul-norm", "float[n,4,5] x",
         "c = MatMul(x, w) y = BatchNormalization(c, s, b, m, v)",
         "MatMul BatchNormalization", 3, w=(5, 4), **NORM),
    case("gemm-of-inputs", "float[3,5] x, float[4,5] w, float[3,1] z",
         "t = Transpose(w) c = MatMul(x, t) y = Add(z, c)", "Gemm", 2),
    case("bias-enlarges-product", "float[1,5] x, float[3,4] z",
         "c = MatMul(x, w) y = Add(z, c)", "MatMul Add", 2, w=(5, 4)),
    case("gemms-share-rows", "float[n,3,5] x",
         """a = MatMul(x, w) c = Add(b, a) d = Reshape(c, s) e = MatMul(x, v) f = Add(e, b) g = Reshape(f, s)
            y = Mul(d, g)""", "Flatten Gemm Gemm Reshape Reshape Mul",
         w=(5, 4), v=(5, 4), b=(4,), s=[0, 0, 2, 2]),
    case("pad", PICTURE,
         "q = Pad(x, p) y = Conv<pads=[1,0,0,1], strides=[2,1]>(q, w)",
         "Conv", p=[0, 0, 1, 2, 0, 0, 3, 0], w=(4, 4, 3, 3)),
    case("pad-attributes", PICTURE,
         'q = Pad<pads=[0,0,1,2,0,0,3,0]>(x) y = Conv<auto_pad="VALID">(q, w)',
         "Conv", opset=10, w=(4, 4, 3, 3)),
    case("pad-axes", PICTURE,
         "q = Pad(x, p, z, a) y = Conv(q, w)",
         "Conv", opset=18, p=[1, 2], z=np.float32(0), a=[-1], w=(4, 4, 3, 3)),
    case("pad-value", PICTURE,
         "q = Pad(x, p, z) y = Conv(q, w)", "Pad Conv", p=[0, 0, 1, 1] * 2, z=(), w=(4, 4, 3, 3)),
    case("pad-reflect", PICTURE,
         'q = Pad<mode="reflect">(x, p) y = Conv(q, w)', "Pad Conv", p=[0, 0, 1, 1] * 2, w=(4, 4, 3, 3)),
    case("pad-channels", PICTURE,
         "q = Pad(x, p) y = Conv(q, w)", "Pad Conv", p=[0, 1, 0, 0] * 2, w=(4, 6, 3, 3)),
    case("pad-crops", PICTURE,
         "q = Pad(x, p) y = Conv(q, w)", "Pad Conv", p=[0, 0, -1, 0] * 2, w=(4, 4, 3, 3)),
    case("pad-same", PICTURE,
         'q = Pad(x, p) y = Conv<auto_pad="SAME_UPPER">(q, w)',
         "Pad Conv", p=[0, 0, 1, 1] * 2, w=(4, 4, 3, 3)),
    case("no-ops", PICTURE,
         """a = Identity(x) b, mask = Dropout(a) c = Cast<to=1>(b) d = Mul(one, c) e = Sub(d, zero)
            f = Slice(e, i0, last) g = Concat<axis=1>(f) h = Pad(g, p) i = Where(yes, h, one)
            j = CastLike(i, one) y = Relu(j)""",
         "Relu", one=floats(1), zero=floats(0), i0=[0], last=[LAST], p=[0] * 8, yes=True),
    case("zero-enlarges", "float[1,4] x", "y = Add(x, z)", "Add", 2, z=np.zeros((3, 4), "f")),
    case("zero-minus", "float[1,4] x", "y = Sub(z, x)", "Sub", 2, z=floats(0)),
    case("lossy-casts", "float[9] x", "h = Cast<to=10>(x) y = Cast<to=1>(h)", "Cast Cast", 1),
    case("duplicates", PICTURE,
         "a = Add(x, k) b = Add(k2, x) c = Relu(a) d = Relu(b) dead = Exp(x) y = Mul(c, d)",
         "Add Relu Mul", k=floats(2), k2=floats(2)),
    case("different-attributes", PICTURE,
         "a = Softmax<axis=1>(x) b = Softmax<axis=2>(x) y = Mul(a, b)", "Softmax Softmax Mul"),
    case("constants", "float[3] x",
         "a = Constant<value_floats=[1.0, 2.0, 3.0]>() b = Exp(a) c = Mul(b, k) y = Add(x, c)",
         "Add", 1, k=(3,)),
    case("small-result-of-large", "float[3] x",
         "a = Expand(k, s) b = ReduceSum<keepdims=0>(a) y = Add(x, b)", "Add", 1, k=floats(2), s=[100, 100]),
    case("fixed-shape-chain", "float[2,3,4] x",
         "s = Shape(x) a = Gather(s, i) t = Concat<axis=0>(a, rest) y = Reshape(x, t)",
         "Reshape", 2, i=[2], rest=[-1]),
    case("open-shape-chain", "float[n,t,12] x",
         "s = Shape(x) a = Slice(s, i0, i2) t = Concat<axis=0>(a, heads) y = Reshape(x, t)",
         "Reshape", i0=[0], i2=[2], heads=[3, 4]),
    case("swapped-open-axes", "float[n,t] x",
         """s = Shape(x) a = Gather(s, i1) b = Gather(s, i0) c = Unsqueeze(a, z) d = Unsqueeze(b, z)
            t = Concat<axis=0>(c, d) y = Reshape(x, t)""", "Shape Gather Reshape", 2, i0=0, i1=1, z=[0]),
    case("views", "float[n,1,6] x",
         "a = Squeeze(x, i1) b = Unsqueeze(a, i0) c = Flatten<axis=2>(b) y = Reshape(c, t)",
         "Reshape", 3, i0=[0], i1=[1], t=[0, 2, 3]),
    case("unsqueezes", "float[n,t] x",
         "a = Unsqueeze<axes=[0]>(x) y = Unsqueeze<axes=[2]>(a)", "Unsqueeze", opset=11),
    case("transposes", PICTURE, "a = Transpose<perm=[0,2,3,1]>(x) y = Transpose(a)", "Transpose"),
    case("transposes-cancel", PICTURE,
         "a = Transpose<perm=[0,2,3,1]>(x) b = Transpose<perm=[0,3,1,2]>(a) y = Relu(b)", "Relu"),
    case("transposes-around-views", "float[2,1,3,3] x",
         """a = Transpose<perm=[3,1,0,2]>(x) b = Squeeze(a, i1) c = Transpose<perm=[0,2,1]>(b)
            y = Unsqueeze(c, i0)""", "Transpose", i0=[0], i1=[1]),
    case("slices-same-axis", "float[20] x",
         "a = Slice(x, i1, last, i0, i2) y = Slice(a, i2, m1, i0, i2)",
         "Slice", 1, i0=[0], i1=[1], i2=[2], m1=[-1], last=[LAST]),
    case("slices-open-axes", "float[n,t] x",
         "a = Slice(x, i1, last, i0) y = Slice(a, m1, i0, m1, m1)",
         "Slice", 2, i0=[0], i1=[1], m1=[-1], last=[LAST]),
    case("slices-attributes", "float[8,8] x",
         "a = Slice<starts=[1], ends=[7]>(x) y = Slice<starts=[1,2], ends=[-1,5]>(a)", "Slice", 2, opset=9),
    case("slice-of-concat", "float[n,3] x, float[n,4] z",
         "a = Concat<axis=1>(x, z) b = Slice(a, i3, last, i1) y = Relu(b)",
         "Relu", 2, i1=[1], i3=[3], last=[LAST]),
    case("slice-across-concat", "float[n,3] x, float[n,4] z",
         "a = Concat<axis=1>(x, z) y = Slice(a, i1, last, i1)", "Concat Slice", 2, i1=[1], last=[LAST]),
    case("concats", "float[2,3] x",
         "a = Concat<axis=1>(x, k) y = Concat<axis=-1>(a, e, x)", "Concat", 2, k=(2, 1), e=(2, 0)),
    case("concats-other-axis", "float[2,3] x",
         "a = Concat<axis=1>(x, x) y = Concat<axis=0>(a, k)", "Concat Concat", 2, k=(1, 6)),
    case("rejoined", "float[n,4] x",
         "a, b = Split<axis=1>(x) c = Concat<axis=1>(a, b) y = Relu(c)", "Relu", 2),
    case("swapped-halves", "float[n,4] x",
         "a, b = Split<axis=1>(x) y = Concat<axis=1>(b, a)", "Split Concat", 2),
    case("zero-state", "float[5,n,3] x",
         """s = Shape<start=1, end=2>(x) t = Concat<axis=0>(i1, s, i2) h = ConstantOfShape(t)
            y = GRU<hidden_size=2>(x, w, r, "", "", h)""", "GRU", i1=[1], i2=[2], w=(1, 6, 3), r=(1, 6, 2)),
    case("constant-if", "float[n,4] x",
         """s = Shape<start=1>(x) c = Equal(s, i4) y = If(c) <
            then_branch = a () => (float[?,?] r) { t = Mul(x, k) r = Relu(t) },
            else_branch = b () => (float[?,?] r) { t = Neg(x) r = Exp(t) }>""",
         "Mul Relu", 2, i4=[4], k=(4,)),
    case("inside-if", PICTURE + ", bool c",
         """i = Identity(x) y = If(c) <
            then_branch = a () => (float[?,?,?,?] r) { t = Conv(i, w)
            r = BatchNormalization(t, s, b, m, v) },
            else_branch = b () => (float[?,?,?,?] r) { t = Identity(i) r = Identity(t) }>""",
         "If Conv Identity", w=(4, 4, 1, 1), **NORM),
    case("inside-loop", "float[2,3] x",
         """y = Loop(trips, "", x) <body = g (int64 i, bool c, float[2,3] h) => (bool d, float[2,3] r) {
            d = Identity(c) s = Shape(h) t = Reshape(h, s) r = Mul(t, k) }>""",
         "Loop Identity Mul", 2, trips=3, k=(3,)),
    case("growing-loop", "float[2] x",
         """y = Loop(trips, "", x) <body = g (int64 i, bool c, float[?] h) => (bool d, float[?] r) {
            d = Identity(c) s = Shape(h) f = Cast<to=1>(s) r = Concat<axis=0>(h, f) }>""",
         "Loop Identity Shape Cast Concat", 1, trips=3),
    case("inside-scan", "float[3] x, float[4,3] z",
         """y = Scan(x, z) <num_scan_inputs=1, body = g (float[3] h, float[3] e) => (float[3] r) {
            s = Shape(e) t = Reshape(h, s) r = Add(t, e) }>""", "Scan Add", 1),
    case("quantised", "float[3,4] x",
         """a = QuantizeLinear(x, k) b = DequantizeLinear(a, k) q = QuantizeLinear(w, k)
            d = DequantizeLinear(q, k) t = Transpose(d) y = MatMul(b, t)""",
         "QuantizeLinear DequantizeLinear " * 2 + "Transpose MatMul", 2, k=np.float32(0.01), w=(2, 4)),
]
# fmt: on


@pytest.mark.parametrize(("text", "opset", "weights", "expected"), REWRITES)
def test_rewrite(text, opset, weights, expected):
    model = parse(text, opset, **weights)
    assert operators(simplified(model)) == Counter(expected.split())


@st.composite
def movements(draw):
    """A chain of nodes that move elements, some of it under open axes."""
    shape = draw(st.lists(st.sampled_from([1, 1, 2, 3, 4]), min_size=2, max_size=4))
    declared = [draw(st.sampled_from([n, n, n, "?"])) for n in shape]
    x = np.arange(np.prod(shape), dtype="f").reshape(shape)
    value, lines, weights = x, [], {}

    def constant(numbers):
        weights[f"k{len(weights)}"] = np.array(numbers, np.int64)
        return f"k{len(weights) - 1}"

    steps = draw(st.integers(2, 6))
    for step in range(steps):
        v, axis = f"v{step}", draw(st.integers(-value.ndim, value.ndim - 1))
        kind = draw(
            st.sampled_from(["Transpose", "Reshape", "Unsqueeze", "Squeeze", "Slice", "Concat", "Gather"])
        )
        if kind == "Transpose":
            order = draw(st.permutations(range(value.ndim)))
            value, line = value.transpose(order), f"Transpose<perm={list(order)}>({v})"
        elif kind == "Reshape":
            value = value.reshape(draw(st.permutations(value.shape)))
            line = f"Reshape({v}, {constant([-1, *value.shape[1:]])})"
        elif kind == "Squeeze" and value.shape[axis] == 1 and value.ndim > 1:
            value, line = value.squeeze(axis), f"Squeeze({v}, {constant([axis])})"
        elif kind == "Gather" and value.ndim > 1:
            value, line = value.take(0, axis), f"Gather<axis={axis}>({v}, {constant(0)})"
        elif kind == "Slice":
            length, stride = value.shape[axis], draw(st.sampled_from([1, 1, 2, -1]))
            start = draw(st.integers(-length, length - 1))
            end = -LAST if stride < 0 else draw(st.sampled_from([LAST, start % length + 1, length]))
            value = value.take(np.arange(length)[start:end:stride], axis)
            line = f"Slice({v}, {', '.join(constant([n]) for n in (start, end, axis, stride))})"
        elif kind == "Concat":
            lines.append(f"n{step} = Neg({v})")
            value, line = np.concatenate([value, -value], axis), f"Concat<axis={axis}>({v}, n{step})"
        else:
            value, line = np.expand_dims(value, axis), f"Unsqueeze({v}, {constant([axis])})"
        lines.append(f"v{step + 1} = {line}")
    signature = (
        f"(float[{','.join(map(str, declared))}] v0) => (float[{','.join('?' * value.ndim)}] v{steps})"
    )
    return parse(f"{signature} {{ {' '.join(lines)} }}", **weights), x


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(movements())
def test_any_run_of_movements_keeps_its_result(example):
    model, x = example
    assert len(simplified(model, {"v0": x}).graph.node) <= len(model.graph.node)


@pytest.mark.parametrize("node", ["Expand(k, s)", "Tile(k, s)", "ConstantOfShape<value = float[1] {2}>(s)"])
def test_folding_does_not_bloat(node):
    model = parse(
        f"(float[1] x) => (float[?,?] y) {{ a = {node} b = Exp(a) y = Add(x, b) }}", k=(1, 1), s=[300, 300]
    )
    assert simplified(model).ByteSize() < 1000


def test_huge_constants_are_not_computed():
    model = parse(
        "(float[1] x) => (float[1] y) { a = Expand(k, s) b = ReduceSum<keepdims=0>(a) y = Add(x, b) }",
        k=(2,),
        s=[10**6, 10**6, 2],
    )
    assert operators(simplified(model, run=False)) == operators(model)


def test_random_numbers_are_neither_folded_nor_merged():
    model = parse(
        "() => (float[3] y) { a = RandomNormal<shape=[3]>() b = RandomNormal<shape=[3]>() y = Sub(a, b) }"
    )
    assert operators(simplified(model, run=False)) == operators(model)


def test_scale_that_overflows_half_stays():
    model = parse(
        "(float16[1,1] x) => (float16[1,1] y) { a = MatMul(x, w) y = Mul(a, w) }",
        w=np.full((1, 1), 1000, "e"),
    )
    assert operators(simplified(model, run=False)) == operators(model)


def test_outputs_keep_their_names_and_values():
    text = """(float[3] x) => (float[3] a, float[3] b, float[3] c, float[3] d, float[3] e, float[3] f) {
        r = Relu(x) a = Identity(r) b = Relu(x) c = Identity(x) d = Neg(k) e = Neg(k) f = Identity(a) }"""
    assert operators(simplified(parse(text, k=(3,)))) == {"Relu": 1, "Identity": 4}


def test_shapes_are_written_with_formulas_and_declarations_are_only_hints():
    model = parse(
        """(float[n,4,h,w] x) => (float[7] y) <float[1,1] c> {
            c = Conv<strides=[2,1]>(x, k) y = Flatten<axis=2>(c) }""",
        k=(8, 4, 1, 3),
    )
    result = simplified(model, run=False)
    assert shape_of(result.graph.value_info[0]) == ["n", 8, "floor((h+1)/2)", "w-2"]
    assert shape_of(result.graph.output[0])[0] == "8*n"


def test_axes_of_one_name_may_differ():
    model = parse(
        """(float[n] x, float[n] z) => (float[n] y) {
            s = Shape(z) a = Relu(x) b = Relu(z) e = Expand(one, s) y = Concat<axis=0>(a, b, e) }""",
        one=floats(1),
    )
    result = simplified(model, {"x": floats(1, 2), "z": floats(3, 4, 5)})
    names = {info.name: shape_of(info) for info in result.graph.value_info}
    assert names["a"] != names["b"] == names["e"]


def test_an_empty_axis_does_not_meet_an_inferred_one():
    text = """(float[n,t,u] x) => (float[?,?,?,?] y) {
        s = Shape(x) c = Concat<axis=0>(s, one) d = Gather(c, order) y = Reshape<allowzero=1>(x, d) }"""
    simplified(parse(text, one=[1], order=[2, 1, 3, 0]), {"x": np.zeros((2, 0, 3), "f")})


def test_unknown_operators_and_metadata_stay():
    text = """(float[1,4,6,6] x) => (float[1,4,6,6] y) <float[1,4,6,6] u> {
        u = custom.Mystery<level=3, names=["a", "b"]>(x)
        c = Conv(u, w) y = BatchNormalization(c, s, b, m, v) }"""
    model = parse(text, w=(4, 4, 1, 1), **NORM)
    model.doc_string, model.graph.doc_string, model.graph.node[0].doc_string = "model", "graph", "node"
    model.graph.input[0].type.denotation = "IMAGE"
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    helper.set_model_props(model, {"labels": "cat, dog"})
    result = simplified(model, run=False)
    assert operators(result) == {"Mystery": 1, "Conv": 1}
    assert result.graph.node[0] == model.graph.node[0]
    assert (result.graph.input, result.graph.value_info) == (model.graph.input, model.graph.value_info)
    assert (result.metadata_props, result.doc_string, result.graph.doc_string) == (
        model.metadata_props,
        "model",
        "graph",
    )


def test_functions_stay_while_they_are_called():
    header = '<domain: "custom", opset_import: ["": 17]>'
    functions = f"""{header} Used <a> (x) => (y) {{ y = Elu<alpha: float = @a>(x) }}
                    {header} Unused (x) => (y) {{ y = Neg(x) }}"""
    model = parse("(float[n] x) => (float[n] y) { y = custom.Used<a=0.5>(x) }", functions=functions)
    assert [function.name for function in simplified(model).functions] == ["Used"]


def test_a_long_chain_settles():
    links = " ".join(f"m{i} = Identity(v{i}) v{i + 1} = Transpose(m{i})" for i in range(10_000))
    model = parse(f"(float[2,3] v0) => (float[2,3] y) {{ {links} y = Relu(v10000) }}")
    assert operators(tempra.simplify(model)) == {"Relu": 1}


@pytest.mark.parametrize("code", sorted(set(helper.get_all_tensor_dtypes()) - {onnx.TensorProto.STRING}))
@pytest.mark.parametrize("raw", [True, False])
def test_every_tensor_encoding_is_read_and_written(code, raw):
    values = np.array([1, 0, 1, 1, 0] if code != onnx.TensorProto.FLOAT8E8M0 else [1, 2, 4, 2, 1])
    values = values.astype(helper.tensor_dtype_to_np_dtype(code))
    tensor = numpy_helper.from_array(values, "k") if raw else helper.make_tensor("k", code, [5], values)
    graph = helper.make_graph([], "g", [], [helper.make_tensor_value_info("k", code, [5])], [tensor])
    result = numpy_helper.to_array(tempra.simplify(helper.make_model(graph)).graph.initializer[0])
    assert (result.dtype, result.tobytes()) == (values.dtype, values.tobytes())


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors_become_dense(indices):
    model = parse("(float[2,3] x) => (float[2,3] y) { y = Mul(x, k) }")
    parts = numpy_helper.from_array(floats(7, 8), "k"), numpy_helper.from_array(np.array(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert numpy_helper.to_array(tempra.simplify(model).graph.initializer[0]).tolist() == [
        [0, 7, 0],
        [0, 0, 8],
    ]


@pytest.mark.parametrize("offset", range(4))
def test_large_weights_at_any_offset_in_the_file(tmp_path, offset):
    body = (
        "t = Transpose(w) a = MatMul(x, t) b = MatMul(a, v) c = Mul(b, k) d = MatMul(c, u) y = Mul(d, ones)"
    )
    weights = dict.fromkeys("wvu", (256, 256)) | {"k": (256,), "ones": np.ones((256, 256), "f")}
    model = parse(f"(float[256,256] x) => (float[256,256] y) {{ {body} }}", **weights)
    model.producer_name = "x" * offset
    onnx.save(model, tmp_path / "m.onnx")
    result = tempra.simplify(tmp_path / "m.onnx")
    assert operators(result) == {"MatMul": 3}
    assert_same_results(model, result, random_inputs(model))


def test_external_data_is_read_from_the_models_folder_only(tmp_path):
    model = parse("(float[300] x) => (float[300] y) { y = Mul(x, k) }", k=(300,))
    weights = numpy_helper.to_array(model.graph.initializer[0]).copy()
    (tmp_path / "model").mkdir()
    path = tmp_path / "model" / "m.onnx"
    onnx.save(model, path, save_as_external_data=True, location="m.data")
    assert np.array_equal(numpy_helper.to_array(tempra.simplify(path).graph.initializer[0]), weights)

    (path.parent / "m.data").rename(tmp_path / "m.data")
    with pytest.raises(tempra.Error, match=r'"m\.data", which is missing'):
        tempra.simplify(path)
    (path.parent / "link").symlink_to(tmp_path / "m.data")
    (path.parent / "short").write_bytes(b"\0" * 100)
    for location, message in [
        ("../m.data", "outside"),
        (tmp_path / "m.data", "outside"),
        ("link", "outside"),
        ("short", "cut short"),
    ]:
        model.graph.initializer[0].external_data[0].value = str(location)
        path.write_bytes(model.SerializeToString())
        with pytest.raises(tempra.Error, match=message):
            tempra.simplify(path)


def test_command_prints_a_table_and_checks(cli, tmp_path):
    onnx.save(
        parse(
            f"({PICTURE}) => (float[n,4,6,6] y) {{ c = Conv(x, w) y = BatchNormalization(c, s, b, m, v) }}",
            w=(4, 4, 1, 1),
            **NORM,
        ),
        tmp_path / "m.onnx",
    )
    plain = cli("simplify", "m.onnx", "plain.onnx").stdout
    rows = [line.split() for line in plain.splitlines()]
    assert ["BatchNormalization", "1", "0"] in rows and ["all", "nodes", "2", "1"] in rows
    assert "checked" not in plain
    checked = cli("simplify", "m.onnx", "m.onnx", "--check", 3, "--shape", "x=5x4x6x6").stdout
    assert "checked on 3 random inputs (x=5x4x6x6)" in checked
    assert shape_of(onnx.load(tmp_path / "m.onnx").graph.output[0]) == [5, 4, 6, 6]
    assert "has 4 axes, not 2" in cli("simplify", "m.onnx", "o.onnx", "--shape", "4x4", status=1).stderr
    assert "no input called" in cli("simplify", "m.onnx", "o.onnx", "--shape", "z=4x4", status=1).stderr
    cli("simplify", "m.onnx", "o.onnx", "--shape", "four", status=2)


def test_a_model_with_noise_can_be_checked(cli, tmp_path):
    text = "(float[9] x) => (float[9] y) { a = Identity(x) r = RandomNormalLike(a) y = Add(a, r) }"
    onnx.save(parse(text), tmp_path / "m.onnx")
    assert "difference is 0\n" in cli("simplify", "m.onnx", "out.onnx", "--check", 2).stdout


def test_a_check_that_cannot_run_is_an_error(cli, tmp_path):
    onnx.save(parse("(float[3] x) => (float[3] y) { y = custom.Mystery(x) }"), tmp_path / "m.onnx")
    result = cli("simplify", "m.onnx", "out.onnx", "--check", 1, status=1)
    assert "could not run" in result.stderr and "Mystery" in result.stderr
    assert not result.stdout and not (tmp_path / "out.onnx").exists()


PUBLIC_MODELS = {
    "blazeface_back_tf2onnx": 149, "blazeface_front_e2e": 101, "gtcrn_stream": 403, "micro_kws_qdq": 60,
    "mnist-8": 8, "nanodet_m_320": 238, "ppocr_v2_rec_en": 187, "ppocr_v3_det": 229,
    "pytorch_super_resolution": 8, "silero_vad": 152, "super-resolution-10": 10, "ultraface_rfb_320": 122,
    "yunet_n_dynamic": 109,
}  # fmt: skip


@pytest.mark.parametrize("name", PUBLIC_MODELS)
def test_public_model(shared, name):
    model = onnx.load(shared / "models" / f"{name}.onnx")
    inputs = random_inputs(model, (1, 512, 64, 96))
    if name == "ppocr_v3_det":  # it finds nothing in noise, so these are strokes like a line of text
        inputs["x"][:] = 2
        inputs["x"][..., 24:40, 10:86:4] = inputs["x"][..., 31:33, 10:86] = -2
    if name == "silero_vad":
        inputs |= {"state": np.zeros((2, 1, 128), "f"), "sr": np.array(16000)}
    if name == "blazeface_front_e2e":
        inputs |= {
            "max_output_boxes": np.array(5),
            "iou_threshold": np.array(0.3, "f"),
            "score_threshold": np.array(0, "f"),
        }
    result = simplified(model, run=False)
    assert operators(result).total() <= PUBLIC_MODELS[name]
    assert result.ByteSize() < 1.1 * model.ByteSize()
    assert_same_results(model, result, inputs)
