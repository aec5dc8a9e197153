"""The examples in examples/ray, on a Ray of their own on loopback. Each test kills a worker midway."""

import importlib
import json
import os
import signal
import socket
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from small_models import ROOT, assert_close, convnet, expected, random

import tempra

# Ray reads these when it is imported. The second keeps it on loopback.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
pytest.importorskip("ray.serve", reason="needs ray[data,serve]")
ray = pytest.importorskip("ray")

PICTURES = np.random.default_rng(0).integers(0, 256, (60, 8, 8, 3), np.uint8)
WANTED = expected(convnet(), image=PICTURES.transpose(0, 3, 1, 2) / np.float32(255))[0]


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory, device):
    # Without this file Ray asks the clouds' metadata services where it runs, even with statistics off.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.syspath_prepend(ROOT / "examples" / "ray")
        gpus = int(device == "cuda")
        ray.init("local", num_cpus=3, num_gpus=gpus, object_store_memory=10**8, include_dashboard=False)
        yield
        ray.shutdown()


def example(name):
    """An example's module, which goes to the workers whole, as it does when it is the main program."""
    module = importlib.import_module(name)
    ray.cloudpickle.register_pickle_by_value(module)
    return module


@pytest.fixture
def files(tmp_path, device):
    tempra.build(convnet(), device, fast=True).save(tmp_path / "net.engine")
    (tmp_path / "my photos").mkdir()
    for i, pixels in enumerate(PICTURES):
        Image.fromarray(pixels).save(tmp_path / "my photos" / f"{i}.{'PNG' if i % 2 else 'bmp'}")
    return tmp_path / "net.engine", tmp_path / "my photos"


@pytest.fixture
def batches(tmp_path, monkeypatch):
    """Kills the worker that gets the third batch. Gives each batch's process and length."""
    module, log = example("picture_model"), tmp_path / "batches"

    class Mortal(module.Model):
        def __call__(self, pictures):
            with log.open("a") as file:
                print(os.getpid(), len(pictures), file=file)
            if len(log.read_text().splitlines()) == 3:
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(pictures)

    monkeypatch.setattr(module, "Model", Mortal)
    return lambda: np.loadtxt(log, int).T


def test_engine_goes_to_a_task(device):
    engine, x = tempra.build(convnet(), device, fast=True), random(1, 3, 8, 8)
    task = ray.remote(num_gpus=int(device == "cuda"))(lambda engine, x: engine(x))
    np.testing.assert_array_equal(ray.get(task.remote(engine, x)), engine(x))


def test_batch_job_loses_no_picture(files, batches, tmp_path):
    engine, folder = files
    example("batch").infer(engine, str(folder), str(tmp_path / "results"), size=8, batch_size=4)

    rows = ray.data.read_parquet(str(tmp_path / "results")).take_all()
    numbers = [int(os.path.basename(row["path"]).partition(".")[0]) for row in rows]
    assert sorted(numbers) == list(range(len(PICTURES)))
    assert_close(np.stack([row["output.scores"] for row in rows]), WANTED[numbers])
    assert len(set(batches()[0])) == 2


def test_server_loses_no_request(files, batches):
    engine, folder = files
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]

    def post(body):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}/", body, timeout=120) as response:
            return json.load(response)["scores"]

    ray.serve.start(http_options={"host": "127.0.0.1", "port": port})
    try:
        ray.serve.run(example("server").application(engine, size=8))
        paths = sorted(folder.iterdir(), key=lambda path: int(path.stem))
        with ThreadPoolExecutor(12) as pool:
            answers = list(pool.map(post, [path.read_bytes() for path in paths]))
        with pytest.raises(urllib.error.HTTPError, match="400"):
            post(b"not a picture")
    finally:
        ray.serve.shutdown()

    assert_close(np.array(answers, np.float32), WANTED)
    processes, lengths = batches()
    assert len(set(processes)) == 2
    assert lengths.max() > 1
