"""Models that other people trained and exported, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from oracle import TOLERANCES, assert_agrees, assert_close, noise, photograph, session
from PIL import Image, ImageDraw

import tempra


def signed(*size):
    return photograph(*size, low=-1)


def face_search(limit, score):
    thresholds = {"iou_threshold": np.array(0.3, np.float32), "score_threshold": np.array(score, np.float32)}
    return {"input": signed(128, 128), "max_output_boxes": np.array(limit), **thresholds}


FEEDS = {
    "blazeface_back_tf2onnx": lambda: [{"input:0": signed(256, 256).transpose(0, 2, 3, 1)}],
    "blazeface_front_e2e": lambda: [face_search(10, 2), face_search(10, 0.5)],
    "mnist-8": lambda: [{"Input3": photograph(28, 28)[:, :1]}],
    "nanodet_m_320": lambda: [{"input.1": signed(320, 320)}],
    "ppocr_v2_rec_en": lambda: [{"x": signed(32, 100)}, {"x": signed(32, 57, 3)}],
    "ppocr_v3_det": lambda: [{"x": captioned(160, 256)}, {"x": captioned(96, 160, 2)}],
    "pytorch_super_resolution": lambda: [{"input": photograph(224, 224, n)[:, :1]} for n in (1, 2)],
    "super-resolution-10": lambda: [{"input": photograph(224, 224, n)[:, :1]} for n in (1, 3)],
    "ultraface_rfb_320": lambda: [{"input": signed(240, 320)}],
    "yunet_n_dynamic": lambda: [
        {"input": photograph(*size, high=255)} for size in ((320, 320), (96, 160, 2))
    ],
}


def captioned(height, width, batch=1):
    caption = Image.new("L", (80, 16), 255)
    ImageDraw.Draw(caption).text((4, 2), "Eileen Collins", 0)
    pictures = signed(height, width, batch)
    pictures[:, :, -32:, :160] = np.asarray(caption.resize((160, 32))) / 128 - 1
    return pictures


@pytest.mark.parametrize("name", FEEDS)
def test_model_agrees(shared, device, precision, name):
    path, feeds = shared / "models" / f"{name}.onnx", FEEDS[name]()
    # Rounding the weights of one of its depthwise layers moves ONNX Runtime's own result by 1.1e-2.
    tolerance = 3e-2 if (name, precision) == ("ppocr_v3_det", "fp16") else None
    outputs = assert_agrees(path, device, *feeds, precision=precision, tolerance=tolerance)
    assert outputs[0].std() > 1e-3


def test_quantised_model_is_within_two_steps(shared, device):
    path = shared / "models" / "micro_kws_qdq.onnx"
    graph = onnx.load(path).graph
    last = next(node for node in graph.node if graph.output[0].name in node.output)
    step = next(onnx.numpy_helper.to_array(x) for x in graph.initializer if x.name == last.input[1])
    peer, engine = session(path), tempra.build(path, device, fast=True)
    for batch in (1, 5):
        feed = {engine.inputs[0].name: 8 * np.abs(noise(batch, 1960))}
        np.testing.assert_allclose(engine(*feed.values()), peer.run(None, feed)[0], rtol=0, atol=2.001 * step)


def assert_stream_agrees(path, device, precision, steps, states):
    """Each engine carries its own states, which are the outputs after the first, through the steps."""
    peer, engine = session(path), tempra.build(path, device, precision, fast=True)
    ours, theirs = list(states.values()), list(states.values())
    results = []
    for step in steps:
        actual, *ours = engine.run(step | dict(zip(states, ours, strict=True))).values()
        expected, *theirs = peer.run(None, step | dict(zip(states, theirs, strict=True)))
        results.append((actual, expected))
    for actual, expected in [map(np.stack, zip(*results, strict=True)), *zip(ours, theirs, strict=True)]:
        assert_close(actual, expected, TOLERANCES[precision])


def test_speech_enhancer_streams(shared, device, precision):
    shapes = {"conv_cache": (2, 1, 16, 16, 33), "tra_cache": (2, 3, 1, 1, 16), "inter_cache": (2, 1, 33, 16)}
    states = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    steps = [{"mix": noise(1, 257, 1, 2, seed=step)} for step in range(6)]
    assert_stream_agrees(shared / "models" / "gtcrn_stream.onnx", device, precision, steps, states)


@pytest.mark.parametrize(("rate", "samples", "batch"), [(16000, 576, 1), (8000, 288, 3)])
def test_voice_detector_streams(shared, device, precision, rate, samples, batch):
    time = np.arange(6 * samples, dtype=np.float32) / rate
    vowel = sum(np.sin(2 * np.pi * 130 * k * time * (1 + time)) / k for k in range(1, 12)) / 8
    chunks = np.split((vowel + 0.01 * noise(batch, 6 * samples)).astype(np.float32), 6, axis=1)
    steps = [{"input": chunk, "sr": np.array(rate)} for chunk in chunks]
    states = {"state": np.zeros((2, batch, 128), np.float32)}
    assert_stream_agrees(shared / "models" / "silero_vad.onnx", device, precision, steps, states)
