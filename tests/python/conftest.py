import os
import subprocess
from pathlib import Path

import pytest

import tempra

# ONNX Runtime would report its use to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

ROOT = Path(__file__).resolve().parents[2]
HAS_GPU = len(tempra.devices()) > 1
NEEDS_GPU = pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's kernel cache, unless TEMPRA_CACHE_DIR names one."""
    os.environ.setdefault("TEMPRA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def device(request):
    """Runs the test once on each device."""
    return request.param


@pytest.fixture(scope="session", params=[pytest.param("cuda", marks=NEEDS_GPU)])
def gpu(request):
    """For tests that only make sense on a GPU."""
    return request.param


@pytest.fixture(params=["fp32", "fp16"])
def precision(request, device):
    """Runs the test in fp32, and on a GPU in fp16 too."""
    if (device, request.param) == ("cpu", "fp16"):
        pytest.skip("the CPU computes fp16 in fp32")
    return request.param


@pytest.fixture(scope="session")
def shared():
    """The folder with public models, which are not in the repository."""
    folder = Path(os.environ.get("TEMPRA_SHARED", ROOT.parent / "shared"))
    if not (folder / "models").is_dir():
        pytest.skip(f"needs public models in {folder / 'models'}, or TEMPRA_SHARED")
    return folder


@pytest.fixture
def cli(tmp_path):
    """Runs the `tempra` command in the test's folder, and checks its exit status."""

    def run(*arguments, status=0, program="tempra"):
        command = [Path(tempra.__file__).parent / "bin" / program, *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def built():
    """Finds an example or a test library in the build folder that holds the package."""

    def find(name):
        path = Path(tempra.__file__).parents[2] / name
        if not path.exists():
            pytest.skip(f"needs {name} in the same build folder")
        return path

    return find
