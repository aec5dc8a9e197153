"""The example examples/upscale."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from small_models import ESPCN, PHOTOGRAPH, expected

import tempra

PROGRAM = Path(tempra.__file__).parents[2] / "examples" / "upscale" / "upscale"
pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="needs the example in the same build folder")


def upscale(picture, folder):
    return subprocess.run([PROGRAM, ESPCN, picture, folder], capture_output=True, text=True)


def luma(path):
    return np.asarray(Image.open(path).convert("RGB"), np.float32) @ np.float32([0.299, 0.587, 0.114]) / 255


def test_beats_bicubic_on_a_picture_that_it_has_not_seen(tmp_path):
    scores = re.search(r"PSNR +(\S+) dB, bicubic (\S+) dB", upscale(PHOTOGRAPH, tmp_path).stdout)
    truth = luma(PHOTOGRAPH)
    bicubic = Image.fromarray(truth).resize((128, 128), Image.BICUBIC).resize((384, 384), Image.BICUBIC)
    assert float(scores[2]) == pytest.approx(
        -10 * np.log10(np.mean((np.clip(bicubic, 0, 1) - truth) ** 2)), abs=0.02
    )
    assert float(scores[1]) > float(scores[2]) + 1
    assert Image.open(tmp_path / "side_by_side.png").size == (2304, 1152)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (7, 2), (41, 25_000)])
def test_any_size_matches_the_network_run_whole(tmp_path, height, width):
    grey = np.asarray(Image.open(PHOTOGRAPH).convert("L"))
    Image.fromarray(np.tile(grey[100 : 100 + height], 66)[:, :width]).save(tmp_path / "p.png")
    assert upscale(tmp_path / "p.png", tmp_path).returncode == 0
    whole = expected(ESPCN, input=luma(tmp_path / "p.png")[None, None, :, :64])[0][0, 0, :, :150]
    np.testing.assert_allclose(luma(tmp_path / "large.png")[:, :150], whole.clip(0, 1), atol=1 / 255)


def test_missing_picture(tmp_path):
    result = upscale(tmp_path / "absent.jpg", tmp_path)
    assert result.returncode == 1 and "absent.jpg: cannot read the file" in result.stderr
