"""What both examples need: an engine on a Ray worker, and pictures in the form that it takes."""

import io
import sys

import numpy as np
import ray
from numpy.typing import NDArray
from PIL import Image, ImageOps

import tempra

# The workers then need no copy of this file.
ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])

Size = tuple[int, int, int]


def input_size(engine_file: bytes, open_length: int) -> Size:
    """The channels, height and width of the model's pictures."""
    engine = tempra.load(engine_file, "cpu", threads=1)
    shape = engine.inputs[0].shape if len(engine.inputs) == 1 else None
    if shape is None or len(shape) != 4 or shape[0] is not None or shape[1] not in (1, 3):
        raise ValueError(f"the model must take one batch of pictures, of any length, not {engine.inputs}")
    return shape[1] or 0, shape[2] or open_length, shape[3] or open_length


def decode(file: bytes, size: Size) -> NDArray[np.float32]:
    """A picture's file as an upright array of that size, in [0, 1]."""
    channels, height, width = size
    picture: Image.Image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey to 255
        picture = Image.fromarray((np.asarray(picture) / 257).round().astype(np.uint8))
    picture = picture.convert("L" if channels == 1 else "RGB").resize((width, height))
    pixels = np.asarray(picture, np.float32).reshape(height, width, channels)
    return pixels.transpose(2, 0, 1) / np.float32(255)


def count_gpus() -> int:
    return int(ray.cluster_resources().get("GPU", 0))


class Model:
    """An engine on the GPU that Ray gave this worker, or else on its one core."""

    def __init__(self, engine_file: bytes) -> None:
        self.engine = tempra.load(engine_file, "cuda" if ray.get_gpu_ids() else "cpu", threads=1)

    def __call__(self, pictures: NDArray[np.float32]) -> dict[str, NDArray[np.generic]]:
        return self.engine.run({self.engine.inputs[0].name: pictures})
