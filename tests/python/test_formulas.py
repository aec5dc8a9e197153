"""Operators that are defined from others, in Python or in a file. Each test has names of its own, since
plugins last as long as the process."""

import json
import logging

import numpy as np
import onnx
import pytest
from small_models import assert_close, expected, parse, random, save

import tempra
from tempra import op

X = random(2, 3, 5, 6)
SELU = """<domain: "any", opset_import: ["": 18]> fileSelu <gamma: float = 1.05070102> (x) => (y) {
    a = Elu <alpha = 1.67326319> (x)
    g = Constant <value_float: float = @gamma> ()
    y = Mul(a, g)
}"""


def network(activation, opset=18, element="float"):
    return parse(
        f"""({element}[n, 3, h, w] x) => ({element}[n, 8, h, w] y) {{
            [conv] a = Conv(x, w1)
            [act] y = {activation}(a)
        }}""",
        opset,
        w1=random(8, 3, 1, 1).astype(np.float16 if element == "float16" else np.float32),
    )


@tempra.formula("pySelu")
def selu(x, alpha=1.67326319, gamma=1.05070102):
    return gamma * op.Where(x > 0, x, alpha * (op.Exp(x) - 1))


@pytest.mark.parametrize("attributes", ["", "<alpha = 0.5, gamma = 3.0>"])
def test_a_formula_fuses_and_its_engine_needs_nothing(cli, tmp_path, device, attributes):
    engine = tempra.build(network(f"pySelu {attributes}", opset=9), device, fast=True)
    (wanted,) = expected(network(f"Selu {attributes}"), x=X)
    assert_close(engine(X), wanted)
    assert "conv + act" in [layer.name for layer in engine.profile({"x": X})]

    engine.save(tmp_path / "e.engine")
    np.save(tmp_path / "x.npy", X)
    cli("run", "e.engine", "-i", "x.npy", "-o", "y.npy")
    assert_close(np.load(tmp_path / "y.npy"), wanted)
    assert json.loads(cli("inspect", "e.engine", "--json").stdout)["engine"]["plugins"] == []


def test_exp_minus_one_keeps_its_precision_near_zero(device):
    x = -np.float32([1e-9, 1e-6, 1e-3, 1])
    y = tempra.build(parse("(float[4] x) => (float[4] y) { y = pySelu(x) }"), device, fast=True)(x)
    np.testing.assert_allclose(y, 1.05070102 * 1.67326319 * np.expm1(x.astype(np.float64)), rtol=1e-5)


def test_numbers_take_the_type_of_the_tensors(device):
    y = tempra.build(network("pySelu", element="float16"), device, fast=True)(X.astype(np.float16))
    assert y.dtype == np.float16
    assert_close(y.astype(np.float32), expected(network("Selu"), x=X)[0], atol=3e-2)

    @tempra.formula("Mixed")
    def mixed(x, step=2, scale=0.5):
        return (
            op.Gather(x, 1) * step + 1,
            op.Where(x == 3, 10, -step) + x,
            op.Where(~(scale > 1) & (x != 2), x, np.float32(2) * scale * step * x),
            x,
        )

    model = parse("(int32[3] x) => (int32 a, int32[3] b, int32[3] c, int32[3] d) { a, b, c, d = Mixed(x) }")
    outputs = tempra.build(model, device, fast=True)(np.int32([1, 2, 3]))
    assert [y.tolist() for y in outputs] == [5, [-1, 0, 13], [1, 4, 3], [1, 2, 3]]
    assert all(y.dtype == np.int32 for y in outputs)


def test_attributes_optional_inputs_and_other_formulas():
    @tempra.formula("Inner")
    def inner(x, high=None, *, axis=-1, order=(0, 1)):
        return op.Transpose(op.Softmax(op.Clip(x, None, high), axis=axis), perm=order)

    @tempra.formula("Outer")
    def outer(x, axis=1):
        first, second = op.Split(x, axis=1, num_outputs=2, outputs=2)
        return op.Inner(first, axis=axis, order=[1, 0]) @ op.Inner(second**2, op.ReduceMean(x, keepdims=0))

    def softmax(x, axis):
        return np.exp(x) / np.exp(x).sum(axis, keepdims=True)

    x = random(3, 4)
    y = tempra.build(parse("(float[3, 4] x) => (float[2, 2] y) { y = any.Outer <axis = 0> (x) }"), "cpu")(x)
    assert_close(y, softmax(x[:, :2], 0).T @ softmax(np.minimum(x[:, 2:] ** 2, x.mean()), 1))


def test_a_formula_may_draw_random_numbers():
    tempra.formula("Noisy")(lambda x: x + op.RandomUniformLike(x))
    engine = tempra.build(
        parse("(float[99] x) => (float[99] y) { a = Noisy(x)  b = Noisy(x)  y = Sub(a, b) }")
    )
    first, second = (engine(np.ones(99, np.float32)) for _ in range(2))
    assert 0.5 < np.abs(first).max() < 1 and (first != second).any()
    assert engine.profile({"x": first})


def test_lookup_order_versions_and_namespaces(caplog):
    tempra.formula("Abs")(lambda x: x * 100)
    tempra.formula("Own")(lambda x: x * 100)
    tempra.formula("Keyed")(lambda x: x * 100)
    tempra.formula("Keyed")(lambda x: x * 2)
    tempra.formula("Keyed", version="2")(lambda x: x * 3)
    tempra.formula("Keyed", namespace="acme")(lambda x: x * 5)
    model = parse(
        """(float x, bool yes) => (float a, float b, float c, float d, float e) {
            a = Abs(x)
            [own] b = local.Own(x)
            c = one.Keyed(x)
            [keyed] d = two.Keyed <plugin_version = "2"> (x)
            e = If (yes) <then_branch = t () => (float r) { r = Keyed <plugin_namespace = "acme"> (x) },
                          else_branch = f () => (float r) { r = Identity(x) }>
        }
        <domain: "local", opset_import: ["": 18]> Own (x) => (y) { t = Keyed(x)  y = Neg(t) }"""
    )
    with caplog.at_level(logging.DEBUG, "tempra"):
        outputs = tempra.build(model, "cpu")(np.float32(1), np.bool_(True))
    assert [float(y) for y in outputs] == [1, -2, 2, 3, 5]
    assert 'node "own": Own is not built in; found a function of the model' in caplog.text
    assert 'searched plugins for version "2", namespace "": found a formula from Python' in caplog.text

    with pytest.raises(tempra.UnsupportedError, match='Python has it with version "2" and namespace ""'):
        tempra.build(parse('(float x) => (float y) { y = Keyed <plugin_version = "3"> (x) }'))


@pytest.mark.parametrize("in_a_model", [False, True])
def test_an_onnx_function_in_a_file(cli, tmp_path, in_a_model):
    contents = function = onnx.parser.parse_function(SELU)
    if in_a_model:
        contents = onnx.helper.make_model(onnx.helper.make_graph([], "none", [], []), functions=[function])
    (tmp_path / "selu.onnx").write_bytes(contents.SerializeToString())
    save(network("fileSelu <gamma = 2.0>"), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", expected(network("Selu <gamma = 2.0>"), x=X)[0])
    log = cli("compare", "m.onnx", "y.npy", "-i", "x.npy", "--plugin", "selu.onnx", "--verbose").stderr
    assert "found a formula from selu.onnx" in log
    cli("compare", "m.onnx", "-i", "x.npy", "--plugin", "selu.onnx")
    cli("simplify", "m.onnx", "s.onnx", "--check", 1, "--plugin", "selu.onnx")
    assert "unsupported" in cli("inspect", "m.onnx").stdout
    assert "unsupported" not in cli("inspect", "m.onnx", "--plugin", "selu.onnx").stdout


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x > 0 else -x, "cannot branch on a value"),
        (lambda x: None, "must return its outputs"),
        (lambda x: (), "has no output"),
        (lambda *x: x[0], "names each input"),
        (lambda x: x + np.ones((2, 2)), "a constant in a formula is"),
        (lambda x: op.Softmax(x, axis=x), "not a computed value"),
        (lambda x: op.Split(x, outputs=0), "cannot have 0 outputs"),
    ],
)
def test_a_wrong_formula_is_refused_at_once(function, message):
    with pytest.raises(tempra.Error, match=message):
        tempra.formula("Wrong")(function)


def test_a_formula_that_cannot_serve_names_the_node():
    tempra.formula("Endless")(lambda x: op.Endless(x))
    tempra.formula("Misspelt")(lambda x: op.Sigmoit(x))
    tempra.formula("Misshapen")(lambda x: x + [1.0, 2.0, 3.0, 4.0])  # noqa: RUF005
    for node, message in [
        ("Endless", "call themselves"),
        ("Misspelt", "Sigmoit.*closest built-in operator is Sigmoid"),
        ("Misshapen", r'node "act" \(Misshapen\)'),
        ("pySelu <alpha = 1>", 'node "act".*alpha has another type'),
    ]:
        with pytest.raises(tempra.Error, match=message):
            tempra.build(parse(f"(float[3] x) => (float[3] y) {{ [act] y = {node} (x) }}"))
    with pytest.raises(tempra.Error, match="works only in a function"):
        op.Relu(1)
