"""What a long-lived process meets: signals, forks, and too little memory or disk."""

import ctypes
import gc
import os
import pickle
import resource
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from small_models import assert_close, convnet, expected, parse, random, save, two_way

import tempra

PROGRAM = Path(tempra.__file__).parent / "bin" / "tempra"
LOOP = """y = Loop <body = step (int64 i, bool on, float[2] a) => (bool more, float[2] b) {
    more = Identity(on)
    b = Neg(a)
}> ("", go, x)"""


@pytest.fixture
def python(tmp_path):
    """Runs a script in a process of its own, in the test's folder, and gives what it prints."""

    def run(script):
        command = [sys.executable, "-c", "import os, signal, tempra\n" + textwrap.dedent(script)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def endless_build():
    """A few lines whose functions expand to four million nodes."""
    model = parse("(float[2] x) => (float[2] y) { y = local.f21(x) }")
    model.opset_import.add(domain="local", version=1)
    for i in range(22):
        call = f"local.f{i - 1}" if i > 0 else "Sin"
        header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
        model.functions.append(
            onnx.parser.parse_function(f"{header} f{i} (x) => (y) {{ a = {call}(x) y = {call}(a) }}")
        )
    return model


INTERRUPTED = """
import threading
signal.signal(signal.SIGINT, signal.default_int_handler)
engine = tempra.build("loop.onnx", {device!r}, fast=True)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {work}
except KeyboardInterrupt as interrupt:
    print(engine([1, 2], False))
"""


@pytest.mark.parametrize(
    "work",
    [
        "engine([1, 2], True)",
        "tempra.build('long.onnx', engine.device)",
        "tempra.simplify_file('long.onnx', 'out.onnx')",
        "tempra.simplify_file('loop.onnx', 'out.onnx', check=1)",
    ],
)
def test_ctrl_c_stops_long_work(python, tmp_path, device, work):
    save(parse(f"(float[2] x, bool go) => (float[2] y) {{ {LOOP} }}"), tmp_path / "loop.onnx")
    save(endless_build(), tmp_path / "long.onnx")
    assert python(INTERRUPTED.format(device=device, work=work)) == "[1. 2.]\n"
    assert not (tmp_path / "out.onnx").exists()


def test_progress_is_told_while_a_step_lasts():
    heard = []

    def listen(*step):
        heard.append(step)
        if len(heard) == 3:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        tempra.build(endless_build(), "cpu", progress=listen)
    assert heard == [("simplifying", 0, 1)] * 3


@pytest.mark.parametrize("is_killed", [False, True], ids=["full disk", "kill"])
@pytest.mark.parametrize(
    "command", ["build m.onnx -o old", "simplify m.onnx old", "run m.onnx -i x.npy -o old.npy"]
)
def test_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, command, is_killed):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)

    save(convnet(), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", random(1, 3, 16, 16))
    old = tmp_path / command.split()[-1]
    old.write_bytes(b"old")
    result = subprocess.run(
        [PROGRAM, *command.split()],
        cwd=tmp_path,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "TEMPRA_CACHE_DIR": ""},
        preexec_fn=limit_files,
        capture_output=True,
        text=True,
    )
    assert result.returncode == (-signal.SIGXFSZ if is_killed else 1)
    assert is_killed or f"{old.name}: cannot write the file" in result.stderr
    assert old.read_bytes() == b"old"
    if not is_killed or has_nameless_files(tmp_path):
        assert sorted(os.listdir(tmp_path)) == ["m.onnx", old.name, "x.npy"]


def has_nameless_files(folder):
    try:
        os.close(os.open(folder, os.O_WRONLY | os.O_TMPFILE))
    except OSError:
        return False
    return True


def test_builds_share_a_cache_and_mend_it(gpu, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TEMPRA_CACHE_DIR", str(tmp_path / "cache"))
    save(convnet(), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x := random(1, 3, 8, 8))

    def run(number):
        cli("run", "m.onnx", "-i", "x.npy", "-o", f"{number}.npy", "--device", gpu, "--fast")
        assert_close(np.load(tmp_path / f"{number}.npy"), expected(convnet(), image=x)[0])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(4)))
    damaged = {path: path.read_bytes()[:-1] + b"?" for path in (tmp_path / "cache").iterdir()}
    assert damaged
    for path, contents in damaged.items():
        path.write_bytes(contents)
    run(4)
    assert all(path.read_bytes() != contents for path, contents in damaged.items())


@pytest.mark.parametrize(
    "body",
    [
        "y = Expand(x, shape)",
        "a = Expand(x, shape) b = CumSum(a, axis) y = ReduceMax <keepdims = 0> (b, axes)",
    ],
    ids=["output", "working memory"],
)
def test_too_little_memory_leaves_the_engine_usable(device, body):
    graph = f"(float[1] x, int64[2] shape) => (float[] y) {{ {body} }}"
    model = parse(graph, axis=np.array(0), axes=np.array([0, 1]))
    engine = tempra.build(model, device, fast=True)
    for _ in range(2):
        with pytest.raises(tempra.Error, match="out of memory"):
            engine([2.0], [2**24 if device == "cpu" else 2**18] * 2)
        assert_close(engine([2.0], [2, 3]), expected(model, x=np.float32([2]), shape=np.array([2, 3]))[0])


def test_limit_on_the_process_is_an_error(python, tmp_path):
    save(endless_build(), tmp_path / "long.onnx")
    save(two_way(), tmp_path / "two.onnx")
    script = """
        import resource
        engine = tempra.build("two.onnx", "cpu", threads=1)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 50_000_000, -1))
        try:
            tempra.build("long.onnx", "cpu", threads=1)
        except tempra.Error as error:
            print("out of memory" in str(error), engine([[1, 2, 3, 4]], [[1, 1, 1, 1]])[0])
    """
    assert python(script) == "True [[2. 3. 4. 5.]]\n"


def test_fork_works_on_the_cpu_and_is_an_error_on_a_gpu(python, tmp_path, device):
    save(convnet(), tmp_path / "m.onnx")
    script = f"""
        import numpy as np
        engine, x = tempra.build("m.onnx", {device!r}, threads=2, fast=True), np.ones((2, 3, 96, 96), "f4")
        wanted = engine(x)
        if os.fork() == 0:
            signal.alarm(60)
            for make in (lambda: engine, lambda: tempra.build("m.onnx", {device!r}, threads=2, fast=True)):
                try:
                    print(np.array_equal(make()(x), wanted))
                except tempra.Error as error:
                    print("after a fork" in str(error) and "refused")
            del engine
            print(end='', flush=True)
            os._exit(0)
        else:
            print(os.wait()[1], np.array_equal(engine(x), wanted))
    """
    child = ["True"] * 2 if device == "cpu" else ["refused"] * 2
    assert python(script).split() == [*child, "0", "True"]


def test_pickled_engine_runs_in_another_process(python, tmp_path, device):
    engine = tempra.build(two_way(), device, fast=True)
    (tmp_path / "engine.pickle").write_bytes(pickle.dumps(engine))
    script = """
        import pickle
        engine = pickle.load(open("engine.pickle", "rb"))
        print(engine.device, engine([[1, 2, 3, 4]], [[1, 1, 1, 1]])[0])
    """
    assert python(script) == f"{engine.device} [[2. 3. 4. 5.]]\n"


class Heap(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = (
        ("_a", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("_b", ctypes.c_size_t * 2),
        ("used", ctypes.c_size_t),
        ("_c", ctypes.c_size_t * 2),
    )


def holdings():
    """The bytes that malloc has handed out, which unlike resident pages are exact, and threads and files."""
    gc.collect()
    if (mallinfo2 := getattr(ctypes.CDLL(None), "mallinfo2", None)) is None:
        pytest.skip("needs glibc 2.33 or later")
    mallinfo2.restype = Heap
    heap = mallinfo2()
    return np.array(
        [heap.mapped + heap.used, *(len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd"))]
    )


def assert_nothing_leaks(work, times, bytes_each):
    for i in range(times // 10):
        work(i)
    before = holdings()
    for i in range(times):
        work(i)
    # A thread that has been joined may linger in /proc for a moment.
    np.testing.assert_array_less(holdings() - before, [times * bytes_each, 3, 1])


def test_100_000_runs_leak_nothing(device):
    engine = tempra.build(convnet(), device, threads=1, fast=True)
    # There are more sizes than a context keeps plans for.
    inputs = [random(1, 3, 2, 1 + i) for i in range(20)]
    assert_nothing_leaks(lambda i: engine(inputs[i // 50 % 20]), 100_000, 4)


def test_dropped_engines_leak_nothing(device):
    model, x = convnet().SerializeToString(), random(1, 3, 4, 4)
    times, bytes_each = (1000, 32) if device == "cpu" else (200, 2000)  # the driver keeps records of its own
    assert_nothing_leaks(lambda _: tempra.build(model, device, threads=2, fast=True)(x), times, bytes_each)
