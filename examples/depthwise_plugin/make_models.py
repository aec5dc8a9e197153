"""Writes one depthwise convolution twice: as ONNX's Conv, and as the plugin's DepthwiseConv.

python make_models.py FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

SHAPE = (1, 16, 64, 64)


def model_of(node: onnx.NodeProto) -> onnx.ModelProto:
    weights = np.random.default_rng(0).uniform(0, 0.25, (SHAPE[1], 1, 3, 3)).astype(np.float16)
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT16, SHAPE) for name in "xy")
    graph = helper.make_graph([node], "depthwise", [x], [y], [onnx.numpy_helper.from_array(weights, "w")])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("example", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes builtin.onnx and plugin.onnx.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    builtin = helper.make_node("Conv", ["x", "w"], ["y"], "depthwise", group=SHAPE[1], pads=[1] * 4)
    plugin = helper.make_node("DepthwiseConv", ["x", "w"], ["y"], "depthwise", domain="example", padding=1)
    onnx.save(model_of(builtin), folder / "builtin.onnx")
    onnx.save(model_of(plugin), folder / "plugin.onnx")


if __name__ == "__main__":
    main()
