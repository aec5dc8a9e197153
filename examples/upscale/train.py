"""Trains the example's ESPCN network on photographs that ship with scikit-image, and exports it to ONNX.

pip install torch onnx scikit-image
python train.py --seconds 40 --output espcn.onnx
"""

import argparse
import math
import time

import skimage.data
import torch
from torch import Tensor, nn
from torch.nn import functional

SCALE = 3
PATCH = 24 * SCALE
TRAINING = ["camera", "coffee", "rocket", "coins", "text", "brick", "grass", "gravel", "immunohistochemistry"]
HELD_OUT = ["astronaut", "chelsea"]


def espcn() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 64, 5, padding=2),
        nn.ReLU(),
        nn.Conv2d(64, 64, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(64, 32, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(32, SCALE**2, 3, padding=1),
        nn.PixelShuffle(SCALE),
    )


def luma(name: str, device: str) -> Tensor:
    """A photograph's brightness in [0, 1], as 1x1xHxW with lengths that SCALE divides."""
    picture = torch.tensor(getattr(skimage.data, name)(), device=device) / 255
    if picture.ndim == 3:
        picture = picture @ torch.tensor([0.299, 0.587, 0.114], device=device)
    height, width = (length // SCALE * SCALE for length in picture.shape)
    return picture[None, None, :height, :width]


def resize(pictures: Tensor, factor: float) -> Tensor:
    """Bicubic with antialiasing, the same filter as in picture.cpp."""
    size = [round(length * factor) for length in pictures.shape[2:]]
    return functional.interpolate(pictures, size, mode="bicubic", antialias=True).clamp(0, 1)


def cut_patches(device: str) -> Tensor:
    """Overlapping squares from each training picture at several sizes."""
    patches = []
    for name in TRAINING:
        for factor in (1.0, 0.85, 0.7, 0.55, 0.45):
            picture = resize(luma(name, device), factor)[0, 0]
            patches.append(picture.unfold(0, PATCH, 17).unfold(1, PATCH, 17).reshape(-1, 1, PATCH, PATCH))
    return torch.cat(patches)


def draw_batch(patches: Tensor, size: int, step: int) -> Tensor:
    """Random patches, turned, mirrored and recoloured, because there are so few pictures."""
    batch = patches[torch.randint(len(patches), (size,), device=patches.device)].rot90(step % 4, (2, 3))
    batch = batch.flip(3) if step % 8 >= 4 else batch
    invert, gain, shift = torch.rand(3, size, 1, 1, 1, device=patches.device)
    batch = torch.where(invert < 0.5, batch, 1 - batch)
    return ((batch - 0.5) * (0.7 + 0.7 * gain) + 0.35 + 0.3 * shift).clamp(0, 1)


def train(model: nn.Module, patches: Tensor, seconds: float) -> None:
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), fused=patches.is_cuda)
    start, step = time.monotonic(), 0
    while (done := (time.monotonic() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = 2e-3 * min(1, (step + 1) / 200) * (1 + math.cos(math.pi * done)) / 2
        large = draw_batch(patches, 128 if patches.is_cuda else 16, step)
        loss = functional.l1_loss(model(resize(large, 1 / SCALE)), large)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
    print(f"trained for {step} steps")


def psnr(guess: Tensor, truth: Tensor) -> float:
    return -10 * math.log10(functional.mse_loss(guess.clamp(0, 1), truth).item())


def main() -> None:
    parser = argparse.ArgumentParser(description="Train ESPCN to enlarge pictures three times.")
    parser.add_argument("--seconds", type=float, default=600, help="40 is enough on a GPU")
    parser.add_argument("--output", default="espcn.onnx")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = espcn().to(device)
    train(model, cut_patches(device), arguments.seconds)

    model.cpu().eval().requires_grad_(False)
    for name in HELD_OUT:
        large = luma(name, "cpu")
        small = resize(large, 1 / SCALE)
        print(
            f"{name}: {psnr(model(small), large):.2f} dB, bicubic {psnr(resize(small, SCALE), large):.2f} dB"
        )

    torch.onnx.export(
        model,
        (small,),
        arguments.output,
        input_names=["input"],
        output_names=["output"],
        dynamic_axes={
            "input": {0: "batch", 2: "height", 3: "width"},
            "output": {0: "batch", 2: "output_height", 3: "output_width"},
        },
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
