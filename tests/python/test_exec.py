"""tempra-exec, with trtexec's options and log."""

import json
import re
import shutil

import numpy as np
import pytest
from small_models import assert_close, convnet, expected, parse, random, rename, save, two_way

import tempra

QUICK = ["--warmUp=0", "--duration=0"]


@pytest.fixture
def execute(cli, tmp_path):
    save(convnet(), tmp_path / "net.onnx")
    save(rename(two_way(), "a", "a:0"), tmp_path / "two.onnx")

    def run(*options, status=0):
        result = cli(*options, status=status, program="tempra-exec")
        lines = result.stdout.splitlines()
        assert lines[0].startswith("&&&& RUNNING tempra-exec ") and lines[0].endswith(" ".join(options))
        assert lines[-1] == lines[0].replace("RUNNING", "FAILED" if status else "PASSED", 1)
        return result.stdout + result.stderr

    return run


@pytest.fixture
def inspect(cli):
    return lambda path: json.loads(cli("inspect", path, "--json").stdout)


def test_the_published_command(execute, tmp_path):
    log = execute(
        "--onnx=two.onnx", "--explicitBatch", "--saveEngine=s.trt", "--workspace=1024", "--fp16", *QUICK
    )
    assert all(
        re.match(r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[[IW]\] ", line) for line in log.splitlines()[1:-1]
    )
    assert ("Running on the CPU" in log) == (tempra.devices() == ["cpu"])
    assert "b=1x4,a:0=1x4. No --shapes were given" in log
    figures = r"min = \S+ ms, max = \S+ ms, mean = \S+ ms, median = \S+ ms, percentile\(90%\) = \S+ ms, .*99%"
    names = ["Latency", "Enqueue Time", "H2D Latency", "GPU Compute Time", "D2H Latency"]
    summary = [
        r"=== Performance summary ===",
        r"Throughput: \S+ qps",
        *(f"{name}: {figures}" for name in names),
    ]
    assert re.search(
        r".*\n.*\] ".join([*summary, r"Total Host Walltime: \S+ s", "Total GPU Compute Time"]), log
    )

    engine = tempra.load(tmp_path / "s.trt")
    assert (engine.precision, engine.inputs[0]) == ("fp16", ("b", "float32", (None, 4)))
    assert "b=7x4,a:0=7x4" in execute("--loadEngine=s.trt", "--shapes=*:7x4", *QUICK)


def test_the_published_command_as_typed(execute, shared, tmp_path):
    shutil.copy(shared / "models" / "pytorch_super_resolution.onnx", tmp_path / "super_resolution.onnx")
    command = "--onnx=super_resolution.onnx --explicitBatch --saveEngine=sample.trt --workspace=1024 --fp16"
    assert "Throughput" in execute(*command.split())
    x = np.abs(random(1, 1, 224, 224)) / 3
    wanted = expected(tmp_path / "super_resolution.onnx", input=x)[0]
    assert_close(tempra.load(tmp_path / "sample.trt")(x), wanted, atol=2e-2)


def test_shape_ranges_reach_python_scripts(execute, tmp_path):
    shapes = ["--minShapes=image:1x3x1x1", "--optShapes=image:2x3x8x8", "--maxShapes=image:4x3x9x9"]
    execute("--onnx=net.onnx", "--saveEngine=s.trt", "--buildOnly", *shapes)
    engine = tempra.trt.Runtime(tempra.trt.Logger()).deserialize_cuda_engine(
        (tmp_path / "s.trt").read_bytes()
    )
    assert engine.get_tensor_profile_shape("image", 0) == [(1, 3, 1, 1), (2, 3, 8, 8), (4, 3, 9, 9)]


def test_other_open_axes_need_shapes_only_for_timing(execute, tmp_path):
    log = execute("--onnx=net.onnx", "--saveEngine=s.trt")
    assert "need --shapes" in log and "Throughput" not in log
    assert tempra.load(tmp_path / "s.trt").inputs[0].shape == (None, 3, None, None)


@pytest.mark.parametrize(
    ("options", "setting", "value"),
    [
        ([], "precision", "tf32"),
        (["--noTF32"], "precision", "fp32"),
        (["--bf16"], "precision", "bf16"),
        (["--best"], "precision", "fp16"),
        (["--builderOptimizationLevel=0"], "fast", True),
        (["--builderOptimizationLevel=5"], "fast", False),
        (["--layerPrecisions=conv2:fp32", "--precisionConstraints=obey"], "fp32_layers", ["conv2"]),
        (
            ["--layerPrecisions=conv1:fp16,conv*:fp32", "--precisionConstraints=prefer"],
            "fp32_layers",
            ["conv2"],
        ),
        (["--layerPrecisions=conv2:fp32", "--precisionConstraints=none"], "fp32_layers", []),
        (
            ["--minShapes=image:1x3x1x1", "--optShapes='image':2x3x8x8", "--maxShapes=im*:4x3x9x9"],
            "shapes",
            [{"image": [2, 3, 8, 8]}],
        ),
    ],
)
def test_build_options(execute, inspect, options, setting, value):
    assert "Throughput" not in execute("--onnx=net.onnx", "--saveEngine=s.trt", "--buildOnly", *options)
    assert inspect("s.trt")["engine"][setting] == value


def test_io_formats(execute, inspect):
    formats = ["--inputIOFormats=fp16:chw,int32:chw", "--outputIOFormats=fp16:chw"]
    execute("--onnx=two.onnx", "--saveEngine=s.trt", "--skipInference", "--device=0", *formats)
    report = inspect("s.trt")
    assert [one["type"] for one in report["inputs"] + report["outputs"]] == [
        "float16",
        "int32",
        *["float16"] * 2,
    ]


def test_loads_inputs_and_exports_outputs(execute, tmp_path):
    x = random(2, 3, 4, 5)
    x.tofile(tmp_path / "x.dat")
    options = ["--shapes=image:2x3x4x5", "--loadInputs=image:x.dat", "--exportOutput=o.json", "--dumpOutput"]
    log = execute("--onnx=net.onnx", "--noTF32", *options, *QUICK)
    (output,) = json.loads((tmp_path / "o.json").read_text())
    assert (output["name"], output["dimensions"]) == ("scores", "2x4x4x5")
    assert_close(np.array(output["values"]), expected(convnet(), image=x)[0].ravel())
    assert "scores: (2x4x4x5)" in log and f"{output['values'][0]:g} " in log


def test_scalar_input_and_quantised_model(execute, tmp_path):
    model = parse("(int8 x) => (float y) { y = DequantizeLinear(x, scale) }", scale=np.array(0.5, np.float32))
    save(model, tmp_path / "q.onnx")
    assert "] 0.5 " in execute("--onnx=q.onnx", "--int8", "--shapes=x:scalar", "--dumpOutput", *QUICK)


def test_layer_reports(execute, tmp_path):
    options = ["--dumpProfile", "--dumpLayerInfo", "--exportProfile=p.json", "--exportLayerInfo=l.json"]
    log = execute("--onnx=net.onnx", "--shapes=image:1x3x8x8", "--iterations=4", *options, *QUICK)
    assert log.count("conv1 + relu1") == 2
    count, *layers = json.loads((tmp_path / "p.json").read_text())
    assert count == {"count": 4}
    assert list(layers[0]) == ["name", "timeMs", "averageMs", "medianMs", "percentage"]
    assert sum(layer["percentage"] for layer in layers) == pytest.approx(100)
    info = json.loads((tmp_path / "l.json").read_text())
    assert info["Bindings"] == ["image", "scores"]
    assert [layer["Name"] for layer in info["Layers"]] == [layer["name"] for layer in layers]
    assert list(info["Layers"][0]) == ["Name", "LayerType", "Inputs", "Outputs", "TacticName"]
    known = {"image"}
    for layer in info["Layers"]:
        assert {tensor["Name"] for tensor in layer["Inputs"]} <= known
        known |= {tensor["Name"] for tensor in layer["Outputs"]}
    assert "image" in [tensor["Name"] for layer in info["Layers"] for tensor in layer["Inputs"]]
    (last,) = info["Layers"][-1]["Outputs"]
    assert (last["Name"], np.prod(last["Dimensions"]), last["Format/Datatype"]) == ("scores", 256, "float32")


@pytest.mark.parametrize(
    ("options", "runs"),
    [(["--noDataTransfers"], 12), (["--streams=2", "--includeDataTransfers"], 24), (["--infStreams=3"], 36)],
)
def test_iterations_and_streams(execute, tmp_path, options, runs):
    timing = ["--iterations=12", "--avgRuns=4", "--percentile=50", "--verbose", "--exportTimes=t.json"]
    log = execute("--onnx=two.onnx", *timing, *options, *QUICK)
    times = json.loads((tmp_path / "t.json").read_text())
    assert len(times) == runs and len(times[0]) == 12
    assert log.count("Average on 4 runs") == runs // 4
    assert f"percentile(50%) = {np.median([run['computeMs'] for run in times]):.6f} ms" in log
    transfers = len(tempra.devices()) > 1 and "--noDataTransfers" not in options
    assert (sum(run["h2dMs"] for run in times) > 0) == transfers


def test_warm_up_and_duration_are_minimums(execute, tmp_path):
    log = execute("--onnx=two.onnx", "--warmUp=20", "--duration=0.05", "--iterations=1")
    execute("--onnx=two.onnx", "--warmUp=20", "--duration=0", "--exportTimes=t.json")
    assert json.loads((tmp_path / "t.json").read_text())[0]["startH2dMs"] >= 20
    assert float(re.search(r"Total Host Walltime: (\S+) s", log)[1]) >= 0.05


def test_timing_cache_file(execute, inspect, tmp_path, monkeypatch):
    monkeypatch.setenv("TEMPRA_CACHE_DIR", "")
    for engine in ("a.trt", "b.trt"):
        options = ["--optShapes=image:1x3x32x32", "--timingCacheFile=t.cache", "--buildOnly"]
        execute("--onnx=net.onnx", f"--saveEngine={engine}", *options)
    assert (tmp_path / "t.cache").stat().st_size > inspect("a.trt")["engine"]["cache_bytes"]
    assert (tmp_path / "a.trt").read_bytes() == (tmp_path / "b.trt").read_bytes()


def test_options_without_effect_are_named(execute):
    options = re.findall(r"--\w+", execute("--help").partition("without effect:")[2].partition("&&&&")[0])
    options += ["--memPoolSize=workspace:2G", "--profilingVerbosity=detailed", "--tacticSources=-CUDNN"]
    assert {
        "--avgTiming",
        "--useSpinWait",
        "--stronglyTyped",
        "--useCudaGraph",
        "--separateProfileRun",
    } <= set(options)
    names = " ".join(option.partition("=")[0] for option in options)
    assert f"Without effect here: {names}" in execute("--onnx=two.onnx", "--buildOnly", *options)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--turbo", "unknown option --turbo"),
        ("net.onnx", "Options are --key=value"),
        ("--saveEngine", "needs a value"),
        ("--fp16=0", "takes no value"),
        ("--useDLACore=0", "does not run on a DLA"),
        ("--calib=table", "does not calibrate"),
        ("--int8", "no Q/DQ nodes"),
        ("--plugins=libabsent.so", "cannot load the library"),
        ("--setPluginsToSerialize=lib.so", "never holds or loads a library"),
        ("--device=99", "cannot use the device cuda:99"),
        ("--shapes=c:1x4", 'no input called "c"'),
        ("--maxShapes=b:1x5", "must have the shape ?x4"),
        ("--inputIOFormats=fp16:hwc8", "own layout"),
        ("--loadInputs=b:two.onnx", "takes 16 bytes"),
        ("--iterations=many", "takes a number"),
        ("--timingCacheFile=net.onnx", "not a cache file"),
        ("--loadEngine=net.onnx", "not a Tempra engine"),
    ],
)
def test_failures_say_why(execute, option, message):
    assert message in execute("--onnx=two.onnx", option, status=1)
