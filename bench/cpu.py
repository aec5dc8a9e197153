"""Tempra, ONNX Runtime and OpenVINO on the CPU, in fp32, called from Python."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

from workload import Arrays, Measurement, Workload, failure, open_session, relative_error

import tempra

# Long enough for the last engine's workers to stop spinning.
PAUSE_SECONDS = 0.15

Call = Callable[[], Arrays]


def open_tempra(workload: Workload, threads: int) -> Call:
    engine = tempra.build(workload.path, device="cpu", shapes=workload.shapes, threads=threads)
    return lambda: list(engine.run(workload.inputs).values())


def open_onnxruntime(workload: Workload, threads: int) -> Call:
    session = open_session(workload.path, threads)
    return lambda: session.run(None, workload.inputs)


def open_openvino(workload: Workload, threads: int) -> Call:
    # Its model converter, which is not needed here, reports each import over the network.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(workload.path)
    model.reshape({name: list(shape) for name, shape in workload.shapes.items() if shape})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    # Pinning would also bind this thread, and with it the other engines.
    settings |= {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(workload.inputs, share_inputs=True, share_outputs=True).values())


ENGINES = {"tempra": open_tempra, "onnxruntime": open_onnxruntime, "openvino": open_openvino}


def time_calls(call: Call, seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - start))
    return times


def measure(workload: Workload, expected: Arrays, options: argparse.Namespace) -> dict[str, Measurement]:
    results, calls = {}, {}
    for name, open_engine in ENGINES.items():
        try:
            call = open_engine(workload, options.threads)
            results[name] = Measurement(error=relative_error(call(), expected))
            calls[name] = call
        except Exception as problem:
            results[name] = failure(problem)

    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(options.rounds):
        for name, call in calls.items():
            time.sleep(PAUSE_SECONDS)
            times[name] += time_calls(call, options.seconds)
    for name in calls:
        results[name].milliseconds = statistics.median(times[name])
    return results
