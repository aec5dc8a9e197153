"""Branches, loops, sequences and functions against ONNX Runtime, and what Tempra says about bad graphs."""

import numpy as np
import pytest
from oracle import assert_agrees, noise, parse

import tempra

MATRICES = [{"x": abs(noise(1, 3))}, {"x": -abs(noise(4, 3))}, {"x": abs(noise(5, 3))}]
CONSTANTS = {
    "zero": np.array(0),
    "one": np.array(1),
    "three": np.array(3),
    "first": np.array([0]),
    "yes": np.array(True),
    "nought": np.float32(0),
    "limit": np.float32(500),
}
IS_POSITIVE = "sum = ReduceSum<keepdims=0>(x) positive = Greater(sum, nought)"
ROWS = "shape = Shape(x) rows = Gather(shape, zero)"

BODIES = {
    "branches with different lengths": f"""{IS_POSITIVE}
        y = If(positive) <then_branch = a () => (float[?,?] r) {{ r = Concat<axis=1>(x, x) }},
                          else_branch = b () => (float[?,?] r) {{ r = Transpose(x) }}>""",
    "a rank that depends on a length": f"""{ROWS} single = Equal(rows, one)
        y = If(single) <then_branch = a () => (r) {{ r = Squeeze(x, first) }},
                        else_branch = b () => (r) {{ r = Identity(x) }}>""",
    "a rank that depends on data, for a while": f"""{IS_POSITIVE}
        z = If(positive) <then_branch = a () => (r) {{ r = Unsqueeze(x, first) }},
                          else_branch = b () => (r) {{ r = Neg(x) }}>
        y = Flatten<axis=1>(z)""",
    "an output whose rank depends on data": f"""{IS_POSITIVE}
        y = If(positive) <then_branch = a () => (r) {{ r = Unsqueeze(x, first) }},
                          else_branch = b () => (r) {{ r = Neg(x) }}>""",
    "sequences from branches": f"""{IS_POSITIVE}
        list = If(positive) <then_branch = a () => (r) {{ r = SequenceConstruct(x, x) }},
                             else_branch = b () => (r) {{ r = SequenceConstruct(x) }}>
        y = ConcatFromSequence<axis=0>(list)""",
    "a loop that grows until a condition fails": """
        y = Loop("", yes, x) <body = a (int64 i, bool c, float[?,?] s) => (bool more, float[?,?] next) {
            next = Concat<axis=0>(s, s, x)
            size = ReduceL1<keepdims=0>(next)
            more = Less(size, limit)
        }>""",
    "nested loops with stacked results": f"""{ROWS}
        y = Loop(rows, yes) <body = a (int64 i, bool c) => (bool d, float[?] last) {{
            d = Identity(c)
            row = Gather(x, i)
            last = Loop(i, yes, row) <body = b (int64 j, bool e, float[?] s) => (bool f, float[?] t) {{
                f = Identity(e)
                t = Add(s, row)
            }}>
        }}>""",
    "a sequence that a loop appends to": f"""{ROWS} empty = SequenceEmpty()
        list = Loop(rows, yes, empty) <body = a (int64 i, bool c, s) => (bool d, t) {{
            d = Identity(c)
            row = Gather(x, i)
            t = SequenceInsert(s, row)
        }}>
        y = ConcatFromSequence<axis=0>(list)""",
    "a sequence that a loop reads and reorders": f"""{ROWS} start = SequenceConstruct(x)
        list = Loop(rows, yes, start) <body = a (int64 i, bool c, s) => (bool d, t) {{
            d = Identity(c)
            head = SequenceAt(s, zero)
            longer = Concat<axis=0>(head, x)
            t = SequenceInsert(s, longer, zero)
        }}>
        y = ConcatFromSequence<axis=0>(list)""",
    "a tensor split into a sequence": """
        list = SplitToSequence<keepdims=0>(x)
        count = SequenceLength(list)
        last = Sub(count, one)
        row = SequenceAt(list, last)
        rest = SequenceInsert(list, row)
        shorter = SequenceErase(rest, zero)
        y = ConcatFromSequence<axis=1, new_axis=1>(shorter)""",
    "uneven parts, mapped": """
        list = SplitToSequence(x, three)
        mapped = SequenceMap(list) <body = a (float[?,?] s) => (float[?,?] t) { t = Softmax<axis=0>(s) }>
        y = ConcatFromSequence<axis=0>(mapped)""",
    "an optional": """
        maybe = Optional(x)
        present = OptionalHasElement(maybe)
        y = If(present) <then_branch = a () => (r) { r = OptionalGetElement(maybe) },
                         else_branch = b () => (r) { r = Neg(x) }>""",
    "a backward scan along the last axis": """
        start = ReduceMax<keepdims=0>(x)
        end, y = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
                                 scan_output_axes=[-1],
                                 body = a (float s, float[?] column) => (float t, float[?] u) {
            u = Mul(s, column)
            t = ReduceSum<keepdims=0>(u)
        }>""",
    "functions with attributes": "z = local.twice<slope=0.5>(x) y = local.twice(z)",
}
FUNCTIONS = """
<domain: "local", opset_import: ["": 18]>
leaky <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
<domain: "local", opset_import: ["": 18, "local": 1]>
twice <slope: float = 3.0> (a) => (b) { c = local.leaky<slope: float = @slope>(a) b = local.leaky(c) }
"""


def model_of(body):
    return parse(f"g (float[N,3] x) => (float[] y) {{ {body} }} {FUNCTIONS}", **CONSTANTS)


@pytest.mark.parametrize("name", BODIES)
def test_graph_agrees(device, name):
    assert_agrees(model_of(BODIES[name]), device, *MATRICES)


def test_invalid_branch_fails_only_when_taken(device):
    body = f"""{IS_POSITIVE} y = If(positive) <then_branch = a () => (r) {{ r = Neg(x) }},
                                               else_branch = b () => (r) {{ [bad] r = Squeeze(x, one) }}>"""
    engine = tempra.build(model_of(body), device, fast=True)
    np.testing.assert_array_equal(engine.run(MATRICES[0])["y"], -MATRICES[0]["x"])
    with pytest.raises(tempra.Error, match=r'"bad" \(Squeeze\): axis 1'):
        engine.run(MATRICES[1])


def test_all_unsupported_nodes_are_named_at_once():
    body = """[act1] a = mySelu(x) [text] b = StringSplit(a) go = IsNaN(b)
              y = If(go) <then_branch = t () => (r) { r = Neg(b) },
                           else_branch = e () => (r) { [inner] r = ai.onnx.ml.Binarizer(b) }>"""
    with pytest.raises(
        tempra.UnsupportedError, match=r"(?s)act1.*mySelu.*is Selu.*text.*inner.*ai\.onnx\.ml"
    ):
        tempra.build(model_of(body), "cpu")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[n] y = Gather(x, three)", "index"),
        ("at = Constant<value = int64[1,2] {0, 3}>() [n] y = GatherND(x, at)", "index"),
        ("[n] y = Squeeze(x, first)", "must have length 1"),
        ("[n] y = MatMul(x, x)", "cannot multiply"),
        ("[n] y, z = Split<axis=1>(x, first)", "split must have 2"),
        ("[n] y = Transpose<perm=[0, 0]>(x)", "twice"),
        ("[n] y = Add(x, one)", "one type"),
        ("[n] y = Elu<alpha=1>(x)", "alpha has the wrong type"),
    ],
)
def test_errors_name_the_node(device, body, message):
    with pytest.raises(tempra.Error, match=f'"n".*{message}'):
        tempra.build(model_of(body), device, fast=True)(noise(2, 3))


def test_newer_operator_sets_are_refused():
    with pytest.raises(tempra.UnsupportedError, match="operator set 99"):
        tempra.build(parse("g (float[2] x) => (y) { y = Relu(x) }", opset=99), "cpu")
