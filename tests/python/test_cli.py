"""The commands build, run, bench, inspect and doctor."""

import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps
from small_models import assert_close, convnet, expected, parse, random, rename, save, two_way, unsupported

import tempra

X = random(2, 3, 5, 7)


@pytest.fixture(autouse=True)
def files(tmp_path):
    save(convnet(), tmp_path / "net.onnx")
    save(two_way(), tmp_path / "two.onnx")
    np.save(tmp_path / "x.npy", X)


@pytest.fixture
def echo(cli, tmp_path):
    """What `tempra run` makes of a file, for an input of this type and shape."""

    def run(signature, file, *options):
        save(parse(f"({signature} x) => ({signature} y) {{ y = Identity(x) }}"), tmp_path / "echo.onnx")
        cli("run", "echo.onnx", "-i", file, "-o", "y.npy", "--device", "cpu", *options)
        return np.load(tmp_path / "y.npy")

    return run


def test_build_then_run(cli, tmp_path, device):
    built = cli("build", "net.onnx", "--device", device, "--shape", "image=2x3x5x7", "--shape", "1x3x8x8")
    assert built.stdout == ""
    assert built.stderr.startswith("device: ")
    assert (
        cli("run", "net.engine", "-i", "image=x.npy", "-o", "y.npy").stdout
        == "scores  float32  2x4x5x7  y.npy\n"
    )
    assert_close(np.load(tmp_path / "y.npy"), expected(convnet(), image=X)[0])


def test_run_prints_values_without_an_output(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.array([[1, 2, 3, 4.5]], np.float32))
    lines = cli("run", "two.onnx", "-i", "a=a.npy", "-i", "b=a.npy").stdout.splitlines()
    assert lines == ["total  float32  1x4  2 4 6 9", "gap    float32  1x4  0 0 0 0"]


def test_names_stay_inside_the_output_folder(cli, tmp_path):
    model = rename(rename(rename(two_way(), "total", "../up:0"), "gap", "_._up_0"), "a", "k=v:0")
    save(model, tmp_path / "odd näme.onnx")
    np.save(tmp_path / "a=1.npy", np.ones((1, 4), np.float32))
    cli("run", "odd näme.onnx", "-i", "k=v:0=a=1.npy", "-i", "b=a=1.npy", "-o", "out/deep")
    assert sorted(os.listdir(tmp_path / "out/deep")) == ["_._up_0.npy", "_._up_0_2.npy"]
    assert np.load(tmp_path / "out/deep/_._up_0.npy").tolist() == [[2] * 4]


def write_version_2(path):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, X, version=(2, 0))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("f.npy", lambda path: np.save(path, np.asfortranarray(X))),
        ("big.npy", lambda path: np.save(path, X.astype(">f4"))),
        ("v2.NPY", write_version_2),
        ("x.pb", lambda path: onnx.save_tensor(onnx.numpy_helper.from_array(X), path)),
        ("x.raw", X.tofile),
    ],
)
def test_tensor_files(echo, tmp_path, name, write):
    write(tmp_path / name)
    np.testing.assert_array_equal(echo("float[n, 3, 5, 7]", name), X, strict=True)


@pytest.mark.parametrize(
    ("signature", "value"),
    [("int64", np.array(-(2**62))), ("bool[2]", np.array([True, False])), ("float16[0]", np.zeros(0, "f2"))],
)
def test_npy_types_and_ranks(echo, tmp_path, signature, value):
    np.save(tmp_path / "v.npy", value)
    np.testing.assert_array_equal(echo(signature, "v.npy"), value, strict=True)


def test_raw_file_with_a_shape(echo, tmp_path):
    X.tofile(tmp_path / "x.bin")
    np.testing.assert_array_equal(echo("float[n, 3, h, w]", "x.bin", "--shape", "2x3x5x7"), X)


RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P"])
def test_picture_takes_the_inputs_layout(echo, tmp_path, mode):
    picture = Image.fromarray(RGB).convert(mode)
    picture.save(tmp_path / "p.png")
    pixels = np.asarray(picture.convert("RGB"))
    assert_close(echo("float[n, 3, h, w]", "p.png"), pixels.transpose(2, 0, 1)[None] / 255)
    np.testing.assert_array_equal(echo("uint8[1, h, w, 3]", "p.png"), pixels[None], strict=True)
    assert_close(echo("float[h, w]", "p.png"), np.asarray(picture.convert("L")) / 255, atol=0.01)


def test_16_bit_picture_keeps_its_depth(echo, tmp_path):
    pixels = np.arange(1000, 1012, dtype=np.uint16).reshape(3, 4)
    Image.fromarray(pixels).save(tmp_path / "p.png")
    np.testing.assert_allclose(echo("float[1, 1, h, w]", "p.png")[0, 0] * 65535, pixels, atol=0.01)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photograph_is_turned_upright(echo, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB[..., 0]).save(tmp_path / "p.JPG", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "p.JPG")))
    assert_close(echo("float[h, w]", "p.JPG"), upright / 255, atol=0.01)


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"icc_profile": b"\xff\xc4" * 200}])
def test_kinds_of_jpeg(echo, tmp_path, mode, options):
    Image.fromarray(RGB).convert(mode).save(tmp_path / "p.jpg", subsampling=0, **options)
    pixels = np.asarray(Image.open(tmp_path / "p.jpg").convert("RGB"))
    assert_close(echo("float[h, w, 3]", "p.jpg"), pixels / 255, atol=0.02)


def test_jpeg_with_too_many_codes_is_refused(cli, tmp_path):
    table = b"\xff\xc4" + (2 + 17 + 16 * 255).to_bytes(2, "big") + b"\x13" + b"\xff" * (16 + 16 * 255)
    (tmp_path / "p.jpg").write_bytes(b"\xff\xd8" + table)
    assert (
        "p.jpg: the JPEG's code tables are damaged" in cli("run", "net.onnx", "-i", "p.jpg", status=1).stderr
    )


def test_jpeg_without_code_tables_is_refused(cli, tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "p.jpg")
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.index(b"\xff\xc4")] + whole[whole.index(b"\xff\xda") :])
    assert "code tables are damaged or missing" in cli("run", "net.onnx", "-i", "p.jpg", status=1).stderr


@pytest.mark.parametrize("name", ["p.bmp", "p.jpg", "p.png"])
def test_picture_that_is_cut_short_is_refused(cli, echo, tmp_path, name):
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / name)
    assert echo("float[h, w, 3]", name).shape == pixels.shape
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) * 3 // 4])
    assert f"{name}: " in cli("run", "net.onnx", "-i", name, status=1).stderr


def test_bench(cli, device):
    report = json.loads(cli("bench", "two.onnx", "--device", device, "--json").stdout)
    (result,) = report["results"]
    assert result["shapes"] == "b=1x4,a=1x4"
    assert result["samples"] >= 15
    assert 0 < result["min_ms"] <= result["median_ms"] <= result["max_ms"]


def test_bench_times_the_shapes_that_an_engine_was_tuned_for(cli):
    cli("build", "two.onnx", "--shape", "a=5x4")
    header, row = cli("bench", "two.engine").stdout.splitlines()
    assert header.split() == ["shapes", "median", "fastest", "slowest", "runs/s"]
    assert row.startswith("b=5x4,a=5x4 ")


def test_inspect_model(cli):
    assert "image: float32 [batch, 3, height, width]" in cli("inspect", "net.onnx").stdout
    report = json.loads(cli("inspect", "net.onnx", "--json").stdout)
    assert report["outputs"] == [
        {"name": "scores", "type": "float32", "shape": ["batch", 4, "height", "width"]}
    ]
    assert report["operators"] == {"Conv": 2, "Relu": 1}
    assert (report["parameters"], report["opsets"], report["unsupported"]) == (512, {"ai.onnx": 18}, [])


def test_inspect_engine(cli):
    options = [
        "--precision",
        "fp16",
        "--shape",
        "image=1x3x8x8",
        "--fp32-layer",
        "conv2",
        "--io-type",
        "fp16",
    ]
    cli("build", "net.onnx", "-o", "e", "--fast", "--threads", "1", *options)
    assert "image [1, 3, 8, 8]" in cli("inspect", "e").stdout
    report = json.loads(cli("inspect", "e", "--json").stdout)
    assert report["inputs"][0]["type"] == "float16"
    assert report["weight_bytes"] == 432 * 2 + (16 + 64) * 4
    assert (report["engine"]["precision"], report["engine"]["fp32_layers"]) == ("fp16", ["conv2"])


def test_all_unsupported_nodes_are_listed_at_once(cli, tmp_path):
    save(unsupported(), tmp_path / "bad.onnx")
    for text in (cli("inspect", "bad.onnx").stdout, cli("build", "bad.onnx", status=1).stderr):
        assert '"act1"' in text and '"act2"' in text
    assert not (tmp_path / "bad.engine").exists()


def test_doctor(cli):
    rows = dict(line.split(maxsplit=1) for line in cli("doctor").stdout.splitlines())
    assert rows["tempra"] == tempra.__version__
    assert set(tempra.devices()) | {"driver", "nvrtc"} <= set(rows)
    assert rows["cache"].startswith(os.environ["TEMPRA_CACHE_DIR"])


def test_progress_shows_on_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    program = Path(tempra.__file__).parent / "bin" / "tempra"
    subprocess.run([program, "build", "two.onnx", "--device", "cpu"], cwd=tmp_path, stderr=theirs, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert b"simplifying [" in terminal.read(4096)


@pytest.fixture
def broken_files(tmp_path):
    engine = tempra.build(convnet(), "cpu", fast=True).serialize()
    contents = {
        "net.engine": engine,
        "cut.engine": engine[:-100],
        "altered.engine": engine[:900] + bytes([engine[900] ^ 4]) + engine[901:],
        "empty.engine": b"",
        "trt8.engine": b"ptrt\0\0\0\0" + bytes(range(200)),
        "trt10.plan": b"ftrt\0\0\0\0" + bytes(range(200)),
        "notes.onnx": b"These are my notes.\n",
        "cut.onnx": (tmp_path / "net.onnx").read_bytes()[:-700],
        "cut.npy": (tmp_path / "x.npy").read_bytes()[:-1],
        "fake.npy": b"1,2,3,4,5,6,7,8\n",
        "fake.png": b"not a picture",
        "x.raw": bytes(20),
        "x.csv": b"1,2,3,4\n",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    np.save(tmp_path / "double.npy", X.astype(np.float64))
    np.save(tmp_path / "flat.npy", X[0])
    np.save(tmp_path / "text.npy", np.array(["cat"]))
    np.save(tmp_path / "row.npy", random(1, 4))


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("run cut.engine -i x.npy", 1, "cut.engine: the engine is truncated or altered"),
        ("run altered.engine -i x.npy", 1, "altered.engine: the engine is truncated or altered"),
        ("inspect altered.engine", 1, "altered.engine: the engine is truncated or altered"),
        ("run empty.engine -i x.npy", 1, "empty"),
        ("run trt8.engine -i x.npy", 1, "TensorRT engine"),
        ("bench trt10.plan", 1, "TensorRT engine"),
        ("build trt10.plan", 1, "TensorRT engine"),
        ("build notes.onnx", 1, "notes.onnx: "),
        ("build cut.onnx", 1, "cut.onnx: "),
        ("build absent.onnx", 1, "absent.onnx: cannot read the file"),
        ("build net.engine -o again.engine", 1, "this is an engine, not an ONNX model"),
        ("build net.onnx -o nowhere/net.engine", 1, "there is no folder nowhere"),
        ("build net.onnx --device cuda:99", 1, "cannot use the device cuda:99"),
        ("build net.onnx --shape image=1x4x8x8", 1, "must have the shape ?x3x?x?, not 1x4x8x8"),
        ("run net.engine -i picture=x.npy", 1, 'there is no input called "picture". The model takes "image"'),
        ("run net.engine -i double.npy", 1, 'double.npy: input "image" must hold float32, not float64'),
        ("run net.engine -i flat.npy", 1, 'flat.npy: input "image" must have the shape ?x3x?x?, not 3x5x7'),
        ("run net.engine", 1, 'input "image" is missing'),
        ("run net.engine -i cut.npy", 1, "cut.npy: the file is truncated"),
        ("run net.engine -i fake.npy", 1, "not a NumPy .npy file"),
        ("run net.engine -i text.npy", 1, "not plain numbers"),
        ("run net.engine -i fake.png", 1, "fake.png: cannot read this as a PNG"),
        ("run net.engine -i x.raw", 1, "raw bytes do not tell the shape"),
        ("run two.onnx -i a=x.raw", 1, "20 raw bytes do not fill"),
        ("run two.onnx -i a=x.csv", 1, "cannot read .csv files"),
        ("run two.onnx -i row.npy", 1, "say which input is meant"),
        ("bench net.engine", 1, "its shape must be given: --shape image="),
        ("run two.onnx -i a=row.npy -i b=row.npy -o y.npy", 2, "-o must be a folder"),
        ("run net.engine -i x.npy -o y.png", 2, "-o must end in .npy, not .png"),
        ("run two.onnx -i a=row.npy -i a=row.npy", 2, "given twice"),
        ("run net.engine -i x.npy --precision fp16", 2, "precision and types are settled"),
        ("build net.onnx -o net.onnx", 2, "cannot be written too"),
        ("build net.onnx --shape image=1,3,8,8", 2, "a=1x3x224x224"),
        ("build net.onnx --shape image=1x3x-8x8", 2, "is not a shape"),
        ("build net.onnx --precision int8", 2, "is not a precision"),
        ("build net.onnx --device gpu", 2, "is not a device"),
        ("build net.onnx --threads many", 2, "--threads"),
        ("build net.onnx --turbo", 2, "--turbo"),
        ("build", 2, "MODEL is required"),
        ("biuld net.onnx", 2, "biuld"),
    ],
)
def test_each_mistake_gets_one_clear_error(cli, broken_files, command, status, message):
    result = cli(*command.split(), status=status)
    assert result.stdout == ""
    assert result.stderr.count("error: ") == 1
    assert message in result.stderr
