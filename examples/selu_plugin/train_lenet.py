"""Trains a LeNet with SELU on 8,000 MNIST digits, and exports it with its Selu nodes renamed mySelu.

pip install torch onnx
python train_lenet.py MNIST_FOLDER --output lenet.onnx
"""

import argparse
import gzip
import io
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

TRAINING, HELD_OUT, BATCH = 8000, 2000, 64


def lenet() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 8, 5, padding=2),
        nn.SELU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 16, 5),
        nn.SELU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(400, 64),
        nn.SELU(),
        nn.Linear(64, 10),
    )


def read_idx(folder: Path, kind: str, rank: int, item_bytes: int) -> Tensor:
    """The first items of an IDX file, packed or not. The t10k files are preferred to the train files."""
    paths = [path for path in folder.rglob(f"*{kind}?idx{rank}?ubyte*") if path.is_file()]
    if not paths:
        raise SystemExit(f"{folder} holds no file like t10k-{kind}-idx{rank}-ubyte.gz")
    path = min(paths, key=lambda one: one.name)
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    count = TRAINING + HELD_OUT
    items = data[4 + 4 * rank :][: count * item_bytes]
    if data[:4] != bytes([0, 0, 8, rank]) or len(items) < count * item_bytes:
        raise SystemExit(f"{path} is not an IDX file of at least {count} {kind}")
    return torch.frombuffer(bytearray(items), dtype=torch.uint8)


def read_mnist(folder: Path) -> tuple[Tensor, Tensor]:
    pictures = read_idx(folder, "images", 3, 28 * 28).reshape(-1, 1, 28, 28) / 255
    return pictures, read_idx(folder, "labels", 1, 1).long()


def jitter(pictures: Tensor) -> Tensor:
    """Shifts, shears and scales each picture a little."""
    transforms = torch.eye(2, 3) + 0.07 * torch.randn(len(pictures), 2, 3)
    grid = functional.affine_grid(transforms, list(pictures.shape), align_corners=False)
    return functional.grid_sample(pictures, grid, align_corners=False)


def train(network: nn.Module, pictures: Tensor, labels: Tensor, epochs: int) -> None:
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, epochs * -(-len(labels) // BATCH))
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).split(BATCH):
            optimizer.zero_grad()
            functional.cross_entropy(network(jitter(pictures[batch])), labels[batch]).backward()
            optimizer.step()
            schedule.step()


def export(network: nn.Module, path: Path) -> None:
    file = io.BytesIO()
    torch.onnx.export(
        nn.Sequential(*network.children(), nn.Softmax(1)).eval(),
        (torch.zeros(1, 1, 28, 28),),
        file,
        input_names=["input"],
        output_names=["probabilities"],
        dynamic_axes={"input": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=9,
        dynamo=False,
    )
    model = onnx.load_from_string(file.getvalue())
    for number, node in enumerate((node for node in model.graph.node if node.op_type == "Selu"), 1):
        node.op_type, node.name = "mySelu", f"act{number}"
    onnx.save(model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains the example's LeNet.")
    parser.add_argument("folder", type=Path, help="MNIST's IDX files, packed or not")
    parser.add_argument("--output", type=Path, default=Path("lenet.onnx"))
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()

    pictures, labels = read_mnist(arguments.folder)
    torch.manual_seed(0)
    network = lenet()
    train(network, pictures[:TRAINING], labels[:TRAINING], arguments.epochs)
    with torch.no_grad():
        right = network(pictures[TRAINING:]).argmax(1) == labels[TRAINING:]
    print(f"{right.float().mean():.2%} of the {HELD_OUT} held-out digits are right")
    export(network, arguments.output)


if __name__ == "__main__":
    main()
