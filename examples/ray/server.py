"""Serves an engine with Ray Serve. POST a picture, and the answer is JSON with the outputs by name."""

import argparse
import asyncio
import contextlib
from pathlib import Path
from typing import Any

import numpy as np
import picture_model
import ray
from numpy.typing import NDArray
from ray import serve
from starlette.requests import Request
from starlette.responses import PlainTextResponse

LARGEST_BATCH = 32
RETRIES = 3


class Replica:
    def __init__(self, engine_file: bytes) -> None:
        self.model = picture_model.Model(engine_file)

    @serve.batch(max_batch_size=LARGEST_BATCH, batch_wait_timeout_s=0.005)
    async def __call__(self, pictures: list[NDArray[np.float32]]) -> list[dict[str, Any]]:
        # The engine releases the GIL, so the next batch gathers meanwhile.
        outputs = await asyncio.to_thread(self.model, np.stack(pictures))
        return [{name: value[i] for name, value in outputs.items()} for i in range(len(pictures))]


class Front:
    """Decodes pictures, which would hold up a GPU, and asks again if a replica dies."""

    def __init__(self, replicas: Any, size: picture_model.Size) -> None:
        self.replicas = replicas
        self.size = size

    async def __call__(self, request: Request) -> Any:
        try:
            picture = await asyncio.to_thread(picture_model.decode, await request.body(), self.size)
        except OSError as error:
            return PlainTextResponse(f"the body is not a picture: {error}", status_code=400)
        for _ in range(1 + RETRIES):
            with contextlib.suppress(ray.exceptions.RayActorError):
                outputs = await self.replicas.remote(picture)
                return {name: value.tolist() for name, value in outputs.items()}
        return PlainTextResponse("the model's replicas keep dying", status_code=503)


def application(engine: Path, size: int = 224) -> Any:
    """One replica for each GPU, or one on the CPU."""
    engine_file, gpus = engine.read_bytes(), picture_model.count_gpus()
    replicas = serve.deployment(
        Replica,
        num_replicas=gpus or 1,
        ray_actor_options={"num_cpus": 1, "num_gpus": min(gpus, 1)},
        max_ongoing_requests=2 * LARGEST_BATCH,
    )
    front = serve.deployment(Front, num_replicas=gpus or 1, max_ongoing_requests=2 * LARGEST_BATCH)
    return front.bind(replicas.bind(engine_file), picture_model.input_size(engine_file, size))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=Path, help="from `tempra build`")
    parser.add_argument("--size", type=int, default=224, help="the height and width, if they are open")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    ray.init()
    serve.start(http_options={"host": arguments.host, "port": arguments.port})
    serve.run(application(arguments.engine, arguments.size), blocking=True)
