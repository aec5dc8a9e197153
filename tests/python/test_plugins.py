"""Plugin libraries, with those in tests/plugins. What needs a process without plugins runs in a new one."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from small_models import ROOT, assert_close, parse, random, save

import tempra

JOINED = """(float[n, k] a, float[m, j] b) => (float[?, ?] y) {
    r = Relu(a)
    [first] s = Join(r, b)
    t = Neg(s)
    [second] u = Join(t, w)
    y = Add(u, u)
}"""


@pytest.fixture(scope="module")
def library(built):
    path = built("tests/libtest_kernels.so")
    tempra.load_plugin(path)
    return path


def compile_plain(folder, *macros):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    source = ROOT / "tests" / "plugins" / "plain.c"
    flags = ["-std=c99", "-pedantic", "-shared", "-fPIC", f"-I{ROOT / 'include'}", *macros]
    subprocess.run(["cc", *flags, source, "-o", folder / "libplain.so"], check=True)
    save(parse("(float[n] x) => (float[n] y) { [flip] y = Negate(x) }"), folder / "negate.onnx")
    return folder / "libplain.so"


def python(code, folder):
    result = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    return result.stdout + result.stderr


def test_open_shapes_scratch_memory_and_constants(library, device, precision):
    w = random(2, 4)
    engine = tempra.build(parse(JOINED, w=w), device, precision, fast=True)

    def check(rows):
        a, b = random(rows, 4), random(rows % 3, 4, seed=1)
        assert_close(engine(a, b), 2 * np.concatenate([-np.maximum(a, 0), -b, w]))

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(check, [1, 0, 5, 5, 5, 70_000, 2, 5, 1]))
    with pytest.raises(tempra.Error, match=r'node "first": the rows \{ \} differ in length \(4 against 3\)'):
        engine(random(1, 4), random(1, 3))
    layers = engine.profile({"a": w, "b": w})
    assert [layer.name for layer in layers if layer.kernel == "plugin Join"] == ["first", "second"]


def test_cuda_tensors_on_the_callers_stream(library, gpu):
    torch = pytest.importorskip("torch")
    w = random(2, 4)
    engine = tempra.build(parse(JOINED.replace("Join", "JoinOnGpu"), w=w), gpu, fast=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(4):
            a = torch.randn(300_000, 4, device=gpu).cumsum(0).sin()
            wanted = 2 * torch.cat([-a.relu(), -a, torch.tensor(w, device=gpu)])
            assert torch.equal(engine(a, a), wanted)


def test_the_callers_cuda_graph_captures_a_kernel(library, gpu):
    torch = pytest.importorskip("torch")
    model = parse("(float[8, 4] a) => (float[16, 4] y) { r = Relu(a)  s = JoinOnGpu(r, a)  y = Neg(s) }")
    engine, a = tempra.build(model, gpu, fast=True), torch.randn(8, 4, device=gpu)
    engine(a)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = engine(a)
    for _ in range(3):
        eager, wanted = engine(a), -torch.cat([a.relu(), a])
        a.normal_()
        graph.replay()
        assert torch.equal(y, -torch.cat([a.relu(), a])) and torch.equal(eager, wanted)


def test_a_cuda_kernel_is_refused_on_the_cpu(library):
    with pytest.raises(tempra.UnsupportedError, match=r'node "first".*JoinOnGpu has no CPU function'):
        tempra.build(parse(JOINED.replace("Join", "JoinOnGpu"), w=random(2, 4)), "cpu")


def test_shapes_from_data_and_optional_inputs(library, device):
    model = parse(
        """(float[n, 3] x, int64[2] s) => (int32[?, ?] a, bool b, int32[?, ?] c, bool d) {
            own = Shape(x)
            a, b = Count(x, own)
            [counter] c, d = Count("", s)
        }"""
    )
    engine = tempra.build(model, device, fast=True)
    assert engine.outputs[0] == ("a", "int32", (None, 3))
    a, b, c, d = engine(random(2, 3), np.int64([1, 4]))
    assert (a.tolist(), bool(b), c.tolist(), bool(d)) == ([[0, 1, 2], [3, 4, 5]], True, [[0, 1, 2, 3]], False)
    with pytest.raises(tempra.Error, match=r'node "counter".*the shape -1x4'):
        engine(random(2, 3), np.int64([-1, 4]))


def test_every_kind_of_attribute(library):
    model = parse("() => (float[?] y) { y = List() }")
    values = {"i": 3, "f": 0.5, "s": b"a\0b", "ints": [1, 2], "floats": [0.25], "strings": ["", "four"]}
    values["t"] = onnx.numpy_helper.from_array(np.float64([[8], [9]]))
    model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*item) for item in values.items())
    assert tempra.build(model, "cpu")().tolist() == [3, 0.5, 7, 3, 1, 2, 0.25, 0, 4, 8, 9]


def test_keys_loops_and_built_in_operators_first(library, device):
    model = parse(
        """(float[2] x, int64 trips) => (float[2] a, float[2] b, float[2] c, float[2] d) {
            a = Relu(x)
            b = any.Scale <plugin_version = "2"> (x)
            c = Scale <plugin_namespace = "acme"> (constant)
            d = Loop (trips, "", x) <body = body (int64 i, bool go, float[2] v) => (bool more, float[2] w) {
                more = Identity(go)
                w = Scale(v)
            }>
        }""",
        constant=np.float32([1, 2]),
    )
    outputs = tempra.build(model, device, fast=True)(np.float32([1, -1]), np.int64(3))
    assert [y.tolist() for y in outputs] == [[1, 0], [3, -3], [5, 10], [8, -8]]


def test_in_a_branch_and_in_a_loop_that_grows(library, device):
    model = parse(
        """(float[2, n] x, int64 trips, bool yes) => (float[?, 2] a, float[?, 2] b, float[?, 2] c) {
            t = Transpose(x)
            a = Loop (trips, "", t) <body = g (int64 i, bool go, float[?, 2] v) => (bool go2, float[?, 2] w) {
                go2 = Identity(go)
                w = Join(v, t)
            }>
            b = If (yes) <then_branch = one () => (float[?, 2] r) { r = Join(a, t) },
                          else_branch = other () => (float[?, 2] r) { r = Join(t, t) }>
            c = Join(b, b)
        }"""
    )
    engine, x = tempra.build(model, device, fast=True), random(2, 3)
    for trips, yes, copies in [(2, True, (3, 4, 8)), (0, False, (1, 2, 4))]:
        for y, count in zip(engine(x, np.int64(trips), np.bool_(yes)), copies, strict=True):
            np.testing.assert_array_equal(y, np.tile(x.T, (count, 1)))


def test_a_formula_in_cpp_and_a_kernel_in_a_formula(library, cli, tmp_path):
    torch = pytest.importorskip("torch")
    x = random(3, 4)
    model = parse("(float[3, 4] x) => (float[3, 2] a, float[1, 1] b) { a, b = Halves <axis = 1> (x) }")
    a, b = tempra.build(model, "cpu")(x)
    assert_close(a, np.minimum(-x[:, :2], 0.5))
    assert b.item() == pytest.approx(torch.nn.GELU("tanh")(torch.tensor(x[:, 2:].sum() / 4)).item(), abs=1e-5)

    tempra.formula("Sextuple")(lambda x: tempra.op.Scale(x + x, plugin_version="2"))
    engine = tempra.build(parse("(float[3, 4] x) => (float[3, 4] y) { y = Sextuple(x) }"), "cpu")
    assert_close(engine(x), 6 * x)
    engine.save(tmp_path / "e.engine")
    assert 'Scale (version "2", namespace "") from libtest_kernels.so' in cli("inspect", "e.engine").stdout


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ('"refuses"', "it refuses this node"),
        ('"silent"', "describes no output"),
        ('"type"', "unknown element type 99"),
        ('"negative"', "the shape -1"),
        ('"overflow"', "overflow"),
        ("1", "the attribute fault has the wrong type"),
        ('"at run time"', "the plugin Faulty failed: the moon is full"),
    ],
)
def test_a_failure_names_the_node(library, device, fault, message):
    model = parse(f"(float[2] x) => (float[2] y) {{ [culprit] y = Faulty <fault = {fault}> (x) }}")
    with pytest.raises(tempra.Error, match=f'node "culprit".*{message}'):
        tempra.build(model, device)(random(2))


def test_an_engine_names_its_plugin_and_never_loads_it(cli, tmp_path, device):
    compile_plain(tmp_path)
    np.save(tmp_path / "x.npy", np.float32([1, -2]))
    assert "--plugin LIB.so" in cli("build", "negate.onnx", status=1).stderr
    cli("build", "negate.onnx", "--plugin", "libplain.so", "--device", device)
    assert json.loads(cli("inspect", "negate.engine", "--json").stdout)["engine"]["plugins"] == [
        {"op_type": "Negate", "version": "1", "namespace": "", "library": "libplain.so"}
    ]
    error = cli("run", "negate.engine", "-i", "x.npy", status=1).stderr
    assert "negate.engine: the engine needs the plugin Negate, which came from libplain.so" in error
    log = cli("run", "negate.engine", "-i", "x.npy", "-o", "y.npy", "--plugin", "libplain.so", "--verbose")
    assert f"the engine needs Negate: found a CPU kernel from {tmp_path}/libplain.so" in log.stderr
    assert np.load(tmp_path / "y.npy").tolist() == [-1, 2]
    cli("compare", "negate.engine", "-i", "x.npy", "--plugin", "libplain.so")


def test_ctypes_registers_before_or_after_the_import(tmp_path):
    compile_plain(tmp_path)
    load = "import ctypes; ctypes.CDLL('./libplain.so')\n"
    run = "import numpy, tempra; print(tempra.build('negate.onnx', 'cpu')(numpy.float32([4])))\n"
    assert python(load + run, tmp_path) == "[-4.]\n"
    miss = "import tempra\ntry: tempra.build('negate.onnx', 'cpu')\nexcept tempra.Error: print('missed')\n"
    assert python(miss + load + run, tmp_path) == "missed\n[-4.]\n"


@pytest.mark.parametrize("option", ["plugins", "staticPlugins", "dynamicPlugins"])
def test_trtexec_options_and_the_verbose_log(cli, library, tmp_path, option):
    compile_plain(tmp_path)
    arguments = ["--onnx=negate.onnx", "--verbose", "--buildOnly", f"--{option}={library}"]
    log = cli(*arguments, program="tempra-exec", status=1).stdout
    assert '[V] node "flip": Negate is not built in; not a function of the model; searched plugins' in log
    assert 'for version "1", namespace "": none among [Halves, Faulty' in log
    log = cli(*arguments, f"--{option}=libplain.so", program="tempra-exec").stdout
    assert "found a CPU kernel from" in log


def test_the_last_of_two_plugins_is_taken_with_a_note(cli, tmp_path):
    shutil.copy(compile_plain(tmp_path), tmp_path / "libother.so")
    log = cli("build", "negate.onnx", "--plugin", "libother.so", "--plugin", "libplain.so").stderr
    assert "libplain.so, which was loaded last, and not a CPU kernel from" in log


@pytest.mark.parametrize(
    ("macro", "message"),
    [
        ("-DABI=2", "has version 2 of the plugin ABI, and this release has 1"),
        ("-DRUN=NULL", "the operator Negate: it must be a formula, or else"),
        ("-Dtempra_plugin=getCreators", "A TensorRT plugin must be ported"),
    ],
)
def test_a_wrong_library_is_refused(cli, tmp_path, macro, message):
    compile_plain(tmp_path, macro)
    assert message in cli("build", "negate.onnx", "--plugin", "libplain.so", status=1).stderr
    if "ABI" in macro:
        code = "import ctypes, tempra; ctypes.CDLL('./libplain.so'); tempra.build('negate.onnx')"
        assert message in python(code, tmp_path)


def test_a_wrong_file_is_refused(library, tmp_path):
    (tmp_path / "half.so").write_bytes(library.read_bytes()[:20_000])
    (tmp_path / "text.so").write_text("hello")
    (tmp_path / "cut.so").write_bytes(b"\x7fELF\2\1")
    save(parse("(float x) => (float y) { y = Neg(x) }"), tmp_path / "m.onnx")
    for name, message in [
        (tmp_path / "absent.so", "cannot read the file"),
        (tmp_path / "text.so", "a plugin is a shared library or a file of ONNX functions"),
        (tmp_path / "cut.so", "cannot load the library"),
        (tmp_path / "half.so", "is cut short"),
        (tmp_path / "m.onnx", "has no functions"),
    ]:
        with pytest.raises(tempra.Error, match=f"{name}: .*{message}"):
            tempra.load_plugin(name)
