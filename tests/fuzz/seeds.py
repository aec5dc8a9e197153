"""Writes the fuzzers' first inputs: python tests/fuzz/seeds.py FOLDER"""

import contextlib
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from PIL import Image

import tempra

LARGEST = 4096
OPTIONS = [
    "cuda:1",
    "a=1x3x8x8,b:0=scalar",
    "a=float16\nbf16",
    "--shapes=a:2x3x4x4,'b:0':7\n--duration=0.5\n--loadInputs=a:a.bin\n--fp16",
    "# sizes\nwidth,height\n[640, 480]\n720x1280",
]


def models():
    """ONNX's own test cases: as they are, with constants for all inputs but one, and with that one open."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        graph, values = case.model.graph, case.data_sets[0][0]
        if not graph.input or not all(isinstance(value, np.ndarray | np.generic) for value in values):
            continue
        yield case.model.SerializeToString()
        for info, value in list(zip(graph.input, values, strict=True))[1:]:
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), info.name))
        del graph.input[1:]
        yield case.model.SerializeToString()
        for axis in graph.input[0].type.tensor_type.shape.dim:
            axis.dim_param = ""
        yield case.model.SerializeToString()


def write_tensors(folder):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 5, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    for mode in ("RGB", "RGBA", "L", "P", "1"):
        for extension in ("png", "bmp"):
            Image.fromarray(pixels).convert(mode).save(folder / f"{mode}.{extension}")
    Image.fromarray(pixels).save(folder / "turned.jpg", exif=exif)
    Image.fromarray(pixels).save(folder / "progressive.jpg", progressive=True)
    for dtype in ("float32", "float16", "int64", "bool"):
        np.save(folder / f"{dtype}.npy", pixels.astype(dtype))
        onnx.save_tensor(onnx.numpy_helper.from_array(pixels.astype(dtype)), folder / f"{dtype}.pb")
    np.save(folder / "fortran.npy", np.asfortranarray(pixels.astype(">f4")))


def main(root):
    for name in ("onnx", "engine", "tensor", "options"):
        (root / name).mkdir(parents=True, exist_ok=True)
    for i, model in enumerate(dict.fromkeys(model for model in models() if len(model) <= LARGEST)):
        (root / "onnx" / f"seed{i}").write_bytes(model)
        if i % 40 == 0:
            with contextlib.suppress(tempra.Error):
                tempra.build(model, "cpu", "fp16", fast=True).save(root / "engine" / f"seed{i}")
    shutil.copy(Path(__file__).parents[1] / "data" / "version1.engine", root / "engine")
    write_tensors(root / "tensor")
    for i, text in enumerate(OPTIONS):
        (root / "options" / f"seed{i}").write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
