"""Large models from both of PyTorch's exporters, against ONNX Runtime.

These run only if TEMPRA_LARGE_MODELS names a folder, which keeps the exports (4 GB). Pretrained weights
come from the Hugging Face hub. With HF_HUB_OFFLINE=1 the same architectures get seeded weights.
"""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from oracle import assert_agrees, assert_close, fp16_tolerance, noise, parse, photograph, session

import tempra

FOLDER = os.environ.get("TEMPRA_LARGE_MODELS")
PRETRAINED = os.environ.get("HF_HUB_OFFLINE") != "1"
if not FOLDER:
    pytest.skip("set TEMPRA_LARGE_MODELS to a folder for the exports", allow_module_level=True)

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
transformers = pytest.importorskip("transformers")
nn = torch.nn


class Wrapped(nn.Module):
    """Exports `call(model, *inputs)`."""

    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


class UNet(nn.Module):
    def __init__(self, outer=3, width=16, depth=3):
        super().__init__()
        self.down, self.up = self.block(outer, width), self.block(2 * width, outer)
        self.inner = UNet(width, 2 * width, depth - 1) if depth > 1 else self.block(width, width)
        self.grow = nn.ConvTranspose2d(width, width, 2, 2) if depth % 2 else nn.Upsample(None, 2, "bilinear")

    @staticmethod
    def block(inputs, outputs):
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU())

    def forward(self, x):
        skip = self.down(x)
        y = self.grow(self.inner(nn.functional.max_pool2d(skip, 2)))
        y = nn.functional.pad(y, [0, skip.shape[3] - y.shape[3], 0, skip.shape[2] - y.shape[2]])
        return self.up(torch.cat([skip, y], 1))


def fitted(model, size=224):
    """Fits BatchNorm's statistics, without which an untrained model's activations die out."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    model.train()(torch.from_numpy(photograph(size, size, 4, -2, 2.5) + noise(4, 3, size, size) / 2))
    return model


def hub_model(kind, name, **config):
    model_class = getattr(transformers, kind)
    return (
        model_class.from_pretrained(name) if PRETRAINED else model_class(model_class.config_class(**config))
    )


def vit():
    model = torchvision.models.vit_b_16()
    nn.init.normal_(model.heads.head.weight, std=0.05)
    return model


def resnet():
    if not PRETRAINED:
        return fitted(torchvision.models.resnet50())
    return pytest.importorskip("timm").create_model("resnet50.a1_in1k", pretrained=True)


def faster_rcnn():
    options = {"num_classes": 5, "weights_backbone": None, "rpn_post_nms_top_n_test": 30}
    model = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(**options)
    fitted(model.backbone)
    return Wrapped(model, lambda model, image: tuple(model([image])[0].values()))


def distilbert():
    model = hub_model(
        "DistilBertForSequenceClassification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    )
    return Wrapped(model, lambda model, ids, mask: model(ids, mask).logits)


def gpt2():
    def step(model, ids, past):
        cache = transformers.DynamicCache()
        for layer in range(6):
            cache.update(past[layer, 0], past[layer, 1], layer)
        logits = model(ids, past_key_values=cache).logits
        return logits, torch.stack([torch.stack([layer.keys, layer.values]) for layer in cache.layers])

    return Wrapped(hub_model("GPT2LMHeadModel", "distilbert/distilgpt2", n_layer=6), step)


def detr():
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    model = hub_model("DetrForObjectDetection", "facebook/detr-resnet-50", backbone_config=backbone)
    return Wrapped(model, lambda model, image: model(image, return_dict=False)[:2])


def whisper():
    return Wrapped(hub_model("WhisperModel", "openai/whisper-tiny").encoder, lambda model, mel: model(mel)[0])


def minilm():
    config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    return Wrapped(transformers.BertModel(config), lambda model, ids, mask: model(ids, mask)[0])


def tokens(batch, length):
    return np.random.default_rng(length).integers(1000, 20000, (batch, length))


def sentences(batch, length):
    """Token ids, and a mask that makes each row shorter than the one before."""
    return tokens(batch, length), (np.arange(length) < length - 3 * np.arange(batch)[:, None]).astype(
        np.int64
    )


def pictures(*sizes):
    return lambda: [(photograph(*size, low=-2, high=2),) for size in sizes]


# Each model with two sets of inputs. The lengths in which they differ are exported open.
MODELS = {
    "mobilenet-v2": (
        lambda: fitted(torchvision.models.mobilenet_v2()),
        pictures((224, 224, 2), (96, 130, 1)),
    ),
    "vit-b16": (vit, pictures((224, 224, 2), (224, 224, 1))),
    "unet": (lambda: fitted(UNet(), 64), pictures((67, 93, 2), (128, 96, 1))),
    "faster-rcnn": (faster_rcnn, lambda: [(photograph(*size)[0],) for size in ((240, 320), (300, 280))]),
    "resnet50": (resnet, pictures((224, 224, 2), (160, 200, 1))),
    "distilbert": (distilbert, lambda: [sentences(2, 16), sentences(3, 41)]),
    "distilgpt2": (
        gpt2,
        lambda: [(tokens(b, n), noise(6, 2, b, 12, past, 64)) for b, n, past in ((2, 3, 5), (1, 1, 9))],
    ),
    "detr": (detr, pictures((256, 320, 2), (300, 210, 1))),
    "whisper-encoder": (whisper, lambda: [(noise(batch, 80, 3000) / 2,) for batch in (2, 1)]),
}
if not PRETRAINED:  # in the place of the hub's own ONNX file
    MODELS["minilm"] = (minilm, lambda: [sentences(2, 9), sentences(4, 50)])


def export(model, first, second, path, dynamo):
    names = [f"input{i}" for i in range(len(first))]
    axes = [
        np.flatnonzero(np.not_equal(a.shape, b.shape)).tolist() for a, b in zip(first, second, strict=True)
    ]
    if dynamo:
        shapes = tuple(dict.fromkeys(some, torch.export.Dim.DYNAMIC) for some in axes)
        options = {"dynamic_shapes": (shapes,) if isinstance(model, Wrapped) else shapes}
    else:
        named = {name: {i: f"axis{i}" for i in some} for name, some in zip(names, axes, strict=True)}
        options = {"dynamic_axes": named, "opset_version": 17}
    torch.onnx.export(
        model.eval(), tuple(map(torch.from_numpy, first)), path, input_names=names, dynamo=dynamo, **options
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("name", MODELS)
def test_exported_model_agrees(device, precision, name, exporter):
    if (name, exporter) == ("faster-rcnn", "dynamo"):
        pytest.skip("torch.export cannot trace torchvision's NMS")
    make, inputs = MODELS[name]
    folder = Path(FOLDER) / f"{name}-{exporter}{'' if PRETRAINED else '-seeded'}"
    if not folder.exists():
        draft = folder.with_suffix(".part")
        draft.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        export(make(), *inputs(), draft / "model.onnx", exporter == "dynamo")
        draft.rename(folder)
    path = folder / "model.onnx"
    feeds = [{f"input{i}": x for i, x in enumerate(arrays)} for arrays in inputs()]
    if (name, precision) == ("faster-rcnn", "fp16"):
        # Rounding swaps boxes of nearly equal score, so only the best scores compare.
        peer, engine = session(path), tempra.build(path, device, precision, fast=True)
        for feed in feeds:
            assert_close(engine(*feed.values())[2][:20], peer.run(None, feed)[2][:20], 1e-2)
        return
    untrained_norms = name == "mobilenet-v2" or (name == "resnet50" and not PRETRAINED)
    tolerance = fp16_tolerance(path, *feeds) if untrained_norms and precision == "fp16" else None
    assert assert_agrees(path, device, *feeds, precision=precision, tolerance=tolerance)[0].std() > 0


@pytest.mark.skipif(not PRETRAINED, reason="needs the Hugging Face hub")
def test_sentence_embedder_agrees(device, precision):
    path = pytest.importorskip("huggingface_hub").hf_hub_download(
        "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
    )
    feeds = [
        {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        for ids, mask in (sentences(1, 9), sentences(4, 50))
    ]
    assert_agrees(Path(path).resolve(), device, *feeds, precision=precision)


def logits_of(model):
    return Wrapped(model, lambda model, x: model(x)["out"])


ARCHITECTURES = {
    "resnet18": torchvision.models.resnet18,
    "shufflenet-v2": torchvision.models.shufflenet_v2_x0_5,
    "efficientnet-b0": torchvision.models.efficientnet_b0,
    "convnext-tiny": torchvision.models.convnext_tiny,
    "lraspp": lambda: logits_of(
        torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    ),
    "unet": UNet,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_resolutions_agree_with_fresh_exports(name, tmp_path):
    """The file has only constants for its size, as after onnxsim."""
    torch.manual_seed(0)
    model, sizes = fitted(ARCHITECTURES[name](), 96), [(96, 160), (192, 64)]
    export(model, *[(noise(1, 3, 128, 128),)] * 2, tmp_path / "m.onnx", False)
    tempra.simplify_file(tmp_path / "m.onnx", tmp_path / "m.onnx")
    for size, file in zip(sizes, tempra.resolutions(tmp_path / "m.onnx", sizes, tmp_path), strict=True):
        assert file.error is None
        x = photograph(*size, low=-2, high=2)
        export(model, (x,), (x,), tmp_path / "fresh.onnx", False)
        actual, expected = (
            session(path).run(None, {"input0": x})[0] for path in (file.path, tmp_path / "fresh.onnx")
        )
        assert_close(actual, expected)
        assert expected.std() > 1e-3


def test_model_over_two_gigabytes(device, tmp_path):
    """One weight alone has more than 2^31 bytes. Its rows repeat, so that NumPy has little to do."""
    rows, width = 133_000, 4096
    text = f"""g (int64[N] ids) => (float[N,{width}] y, float[N,{rows}] logits) {{
        row = Gather(table, ids) same = Identity(row) y = Mul(same, two)
        logits = Gemm<transB=1>(y, table) }}"""
    model, block = parse(text, two=np.float32(2)), noise(1000, width)
    table = model.graph.initializer.add(name="table", data_type=onnx.TensorProto.FLOAT, dims=[rows, width])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with (tmp_path / "table.bin").open("wb") as file:
        file.writelines([block.data] * (rows // 1000))

    tempra.simplify_file(tmp_path / "m.onnx", tmp_path / "small.onnx")
    (tmp_path / "table.bin").unlink()
    onnx.checker.check_model(tmp_path / "small.onnx", full_check=True)
    tempra.build(tmp_path / "small.onnx", device, fast=True).save(tmp_path / "m.engine")
    (tmp_path / "small.onnx.data").unlink()
    y, logits = tempra.load(tmp_path / "m.engine")(np.array([3, rows - 1]))
    (tmp_path / "m.engine").unlink()
    assert_close(y, 2 * block[[3, 999]])
    assert_close(logits, np.tile(y @ block.T, rows // 1000))
