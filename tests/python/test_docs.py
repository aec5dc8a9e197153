"""The manual's snippets run, with the example's network as model.onnx, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from small_models import ESPCN, PHOTOGRAPH, ROOT, parse, random, save

import tempra


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    shutil.copy(ESPCN, tmp_path / "model.onnx")
    Image.open(PHOTOGRAPH).resize((64, 48)).save(tmp_path / "photo.png")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", ["README.md", "docs/commands.md", "docs/simplifying.md", "docs/tensorrt.md"])
def test_commands(cli, page):
    lines = [line for line in "".join(snippets(page, "sh")).splitlines() if line.startswith("tempra")]
    assert lines
    for program, *arguments in (shlex.split(line, comments=True) for line in lines):
        cli(*arguments, program=program)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/tensorrt.md"])
def test_python(page):
    names = {}
    exec("".join(snippets(page, "python")), names)
    assert names["engine"] is not None


def test_cpp(tmp_path):
    build = Path(tempra.__file__).parents[2]
    if not (build / "libtempra.so").exists():
        pytest.skip("needs the library in the same build folder")
    (tmp_path / "app.cpp").write_text(*snippets("docs/cpp.md", "cpp"))
    flags = ["-std=c++20", f"-I{ROOT / 'include'}", f"-L{build}", f"-Wl,-rpath,{build}", "-ltempra"]
    subprocess.run(["c++", "app.cpp", "-o", "app", *flags], check=True)
    subprocess.run(["./app"], check=True)
    assert (tmp_path / "output.npy").stat().st_size > 192 * 144 * 4


def test_links():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"(?<!\[)\]\(([^:#)]+)[#)]", page.read_text())
    ]
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_plugins(cli, tmp_path):
    shutil.copy(ROOT / "examples" / "selu_plugin" / "lenet.onnx", tmp_path)
    subprocess.run([sys.executable, "-c", *snippets("docs/plugins.md", "python")], check=True)
    formula, kernel = snippets("docs/plugins.md", "cpp")
    assert formula in (ROOT / "examples" / "selu_plugin" / "formula.cpp").read_text()
    (tmp_path / "mine.cpp").write_text(kernel)
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", f"-I{ROOT / 'include'}"]
    subprocess.run(["c++", "mine.cpp", "-o", "libmine.so", *flags], check=True)
    save(parse("(float[n, 2] x) => (float[m, 2] y) { y = RepeatRows <times = 3> (x) }"), "m.onnx")
    np.save("x.npy", random(4, 2))
    cli("run", "m.onnx", "-i", "x.npy", "-o", "y.npy", "--plugin", "libmine.so")
    np.testing.assert_array_equal(np.load("y.npy"), random(4, 2).repeat(3, axis=0))
