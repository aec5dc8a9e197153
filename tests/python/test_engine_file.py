"""Saving and loading engines."""

import numpy as np
import pytest
from small_models import ROOT, assert_close, convnet, expected, parse, random, save

import tempra


@pytest.fixture(scope="module")
def saved():
    return tempra.build(convnet(), "cpu", fast=True).serialize()


def test_version_1_opens(device):
    """Every release must open this file. It holds y = relu(x w + b) in fp16, tuned for a batch of 2."""
    engine = tempra.load(ROOT / "tests" / "data" / "version1.engine", device)
    assert engine.precision == "fp16"
    x = np.array([[1, 2, 3], [-4, 0, 2], [0, 0, 0]], np.float32)
    assert_close(engine(x), np.maximum(x @ [[1, -1], [0.5, 2], [-0.25, 4]] + [10, -3], 0))


def test_round_trip(device, tmp_path):
    engine = tempra.build(convnet(), device, shapes=[{"image": (1, 3, 8, 8)}, {"image": (2, 3, 9, 9)}])
    engine.save(tmp_path / "a.engine")
    assert (tmp_path / "a.engine").read_bytes() == engine.serialize()
    loaded = tempra.load(tmp_path / "a.engine")
    assert loaded.device == engine.device
    assert loaded.serialize() == engine.serialize()
    np.testing.assert_array_equal(loaded(random(2, 3, 9, 9)), engine(random(2, 3, 9, 9)))


def test_loaded_engine_may_be_saved_over_its_file(saved, tmp_path):
    (tmp_path / "a.engine").write_bytes(saved)
    engine = tempra.load(tmp_path / "a.engine")
    engine.save(tmp_path / "a.engine")
    assert_close(engine(random(1, 3, 4, 4)), expected(convnet(), image=random(1, 3, 4, 4))[0])


def test_gpu_engine_brings_its_kernels(gpu, monkeypatch, caplog):
    monkeypatch.setenv("TEMPRA_CACHE_DIR", "")
    tempra.load(tempra.build(convnet(), gpu, "fp16", {"image": (1, 3, 8, 8)}).serialize())
    assert "planned again" not in caplog.text


def test_gpu_engine_opens_without_a_gpu(gpu, cli, tmp_path, monkeypatch):
    tempra.build(convnet(), gpu, "fp16").save(tmp_path / "a.engine")
    np.save(tmp_path / "x.npy", random(1, 3, 8, 8))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (
        "built for a GPU, but runs on the CPU" in cli("run", "a.engine", "-i", "x.npy", "-o", "y.npy").stderr
    )
    assert_close(np.load(tmp_path / "y.npy"), expected(convnet(), image=random(1, 3, 8, 8))[0], atol=5e-3)


def test_any_truncation_or_change_is_refused(saved):
    for place in [*range(8, 300), *range(300, len(saved), 37), *range(len(saved) - 9, len(saved))]:
        altered = saved[:place] + bytes([saved[place] ^ 1]) + saved[place + 1 :]
        for damaged in (saved[:place], altered, saved + b"\0"):
            with pytest.raises(tempra.Error, match="truncated or altered"):
                tempra.load(damaged)


def test_model_and_engine_are_told_apart(saved, tmp_path):
    with pytest.raises(tempra.Error, match=r"m\.onnx: this is not a Tempra engine.*build"):
        tempra.load(save(convnet(), tmp_path / "m.onnx"))
    with pytest.raises(tempra.Error, match="this is an engine, not an ONNX model"):
        tempra.build(saved)


def test_engine_outlives_writes_into_its_file(device, tmp_path):
    path, x = tmp_path / "m.engine", random(1, 3, 6, 6)
    tempra.build(convnet(), device, fast=True).save(path)
    engine = tempra.load(path)
    for contents in (bytes(path.stat().st_size), b""):
        path.write_bytes(contents)
        assert_close(engine(x), expected(convnet(), image=x)[0])
    with pytest.raises(tempra.Error, match=r"m\.engine.*written to since it was loaded"):
        engine.serialize()


@pytest.mark.parametrize("folder", ["", "/proc"])
def test_large_engine_outlives_its_model(tmp_path, monkeypatch, folder):
    """Such an engine keeps its model in a temporary file, if it can make one."""
    monkeypatch.setenv("TMPDIR", folder or str(tmp_path))
    table = np.arange(9_000_000, dtype=np.float32).reshape(-1, 4)
    path = save(parse("(int64[2] at) => (float[] y) { y = Gather(table, at) }", table=table), tmp_path / "m")
    engine = tempra.build(path, "cpu")
    path.write_bytes(b"")
    assert list(tmp_path.iterdir()) == [path]
    for it in (engine, tempra.load(engine.serialize())):
        np.testing.assert_array_equal(it([5, -1]), table[[5, -1]])
