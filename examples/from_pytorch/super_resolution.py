"""Takes a super-resolution network from PyTorch to ONNX, to ONNX Runtime and to an fp16 engine.

pip install torch onnx onnxruntime
python super_resolution.py --output FOLDER
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import nn

import tempra.torch


def espcn(scale: int = 3) -> nn.Module:
    """The network with random weights. Load your own with load_state_dict."""
    network = nn.Sequential(
        *(nn.Conv2d(1, 64, 5, padding=2), nn.ReLU()),
        *(nn.Conv2d(64, 64, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(64, 32, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(32, scale**2, 3, padding=1), nn.PixelShuffle(scale)),
    )
    for layer in network:
        if isinstance(layer, nn.Conv2d):
            nn.init.orthogonal_(layer.weight, gain=2**0.5)
    return network.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the model and the engine")
    model = parser.parse_args().output / "super_resolution.onnx"

    torch.manual_seed(0)
    network, picture = espcn(), torch.rand(1, 1, 224, 224)
    tempra.torch.export(network, picture, model, dynamic_axes={"input": {0: "batch"}})

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    engine = tempra.build(model, precision="fp16")
    engine.save(model.with_suffix(".engine"))

    outputs = {
        "PyTorch": network(picture).detach().numpy(),
        "ONNX Runtime": session.run(None, {"input": picture.numpy()})[0],
        "Tempra": engine(picture.numpy()),
    }
    print(f"The engine runs on {engine.device_name}. Largest absolute differences:")
    for first, second in itertools.combinations(outputs, 2):
        print(f"{f'{first} against {second}':30}{np.abs(outputs[first] - outputs[second]).max():.1e}")


if __name__ == "__main__":
    main()
