"""Runs an engine on a folder of pictures with Ray Data, and writes a row of Parquet for each picture."""

import argparse
from pathlib import Path
from typing import Any

import picture_model
import ray

EXTENSIONS = ["png", "jpg", "jpeg", "bmp", "gif", "tif", "tiff", "webp"]


def decode_row(row: dict[str, Any], size: picture_model.Size) -> dict[str, Any]:
    try:
        return {"path": row["path"], "picture": picture_model.decode(row["bytes"], size)}
    except OSError as error:
        raise ValueError(f"{row['path']}: cannot read the picture: {error}") from None


class Worker:
    def __init__(self, engine_file: bytes) -> None:
        self.model = picture_model.Model(engine_file)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        outputs = self.model(batch["picture"])
        return {"path": batch["path"]} | {f"output.{name}": value for name, value in outputs.items()}


def infer(engine: Path, folder: str, output: str, size: int = 224, batch_size: int = 32) -> None:
    """Ray starts a worker again if it dies, and gives it the batches that were lost."""
    engine_file, gpus = engine.read_bytes(), picture_model.count_gpus()
    files = ray.data.read_binary_files(folder, include_paths=True, file_extensions=EXTENSIONS)
    pictures = files.map(decode_row, fn_args=[picture_model.input_size(engine_file, size)])
    workers = gpus or max(1, int(ray.cluster_resources()["CPU"]) // 2)
    results = pictures.map_batches(
        Worker,
        fn_constructor_args=[engine_file],
        batch_size=batch_size,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=1,
        num_gpus=min(gpus, 1),
    )
    results.write_parquet(output, mode=ray.data.SaveMode.ERROR)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=Path, help="from `tempra build`")
    parser.add_argument("folder", help="the pictures")
    parser.add_argument("output", help="a new folder for the results")
    parser.add_argument("--size", type=int, default=224, help="the height and width, if they are open")
    parser.add_argument("--batch-size", type=int, default=32)
    arguments = parser.parse_args()
    ray.init()
    infer(**vars(arguments))
