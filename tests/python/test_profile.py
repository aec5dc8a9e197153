"""The command profile."""

import csv
import json
from html.parser import HTMLParser

import pytest
from small_models import convnet, rename, save

NAME = '=1+1,"<script>\x1b[2J'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_every_report_has_the_same_layers_with_their_names_as_text(cli, tmp_path, device):
    save(rename(convnet(), "conv1", NAME), tmp_path / "net.onnx")
    files = ["--csv", "p.csv", "--json", "p.json", "--trace", "trace.json", "--html", "p.html"]
    table = cli(
        "profile", "net.onnx", "--shape", "1x3x32x32", "--device", device, "--iterations", 3, *files
    ).stdout
    assert "end to end" in table and "\x1b" not in table

    report = json.loads((tmp_path / "p.json").read_text())
    layers = report["layers"]
    names = [layer["name"] for layer in layers]
    assert any(name.startswith(f"{NAME} + relu1") for name in names)
    assert sum(layer["share"] for layer in layers) == pytest.approx(1)
    assert sum(layer["flops"] for layer in layers) == pytest.approx(2 * 32 * 32 * (432 + 64), rel=0.1)
    assert report["end_to_end_ms"] > 0

    with open(tmp_path / "p.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["layer_name", "iter 1", "iter 2", "iter 3"]
    assert [row[0] for row in rows] == [f"'{name}" if name.startswith("=") else name for name in names]
    for row, layer in zip(rows, layers, strict=True):
        assert sorted(map(float, row[1:]))[1] == pytest.approx(layer["median_ms"], abs=1e-6)

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X" and event["tid"] == 2]
    assert [event["name"] for event in slices] == names
    assert slices[-1]["ts"] + slices[-1]["dur"] == pytest.approx(report["layer_sum_ms"] * 1000)

    page = Page((tmp_path / "p.html").read_text())
    assert "script" not in page.tags and NAME in page.text
    assert page.tags.count("rect") == len(layers) and "circle" in page.tags


def test_nvtx_ranges(built, cli, tmp_path, monkeypatch, device):
    monkeypatch.setenv("NVTX_INJECTION64_PATH", str(built("tests/libnvtx_listener.so")))
    save(convnet(), tmp_path / "net.onnx")
    options = ["--shape", "1x3x256x256", "--device", device, "--fast", "--iterations", 1, "--json", "p.json"]
    events = [line for line in cli("profile", "net.onnx", *options).stdout.splitlines() if line[:4] == "nvtx"]
    assert events[:3] == ["nvtx domain Tempra", "nvtx push build", "nvtx pop"]
    last_run = ["nvtx push run"]
    for layer in json.loads((tmp_path / "p.json").read_text())["layers"]:
        last_run += [f"nvtx push {layer['name']}", "nvtx pop"]
    assert events[-len(last_run) - 1 :] == [*last_run, "nvtx pop"]
