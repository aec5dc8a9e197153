"""The benchmarks' models: PyTorch modules with seeded weights, and their ONNX exports.

Run it to export some or all of them: python bench/models.py [NAME...]
"""

import itertools
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Spec(NamedTuple):
    make: Callable[[], nn.Module]
    shape: tuple[int, ...]
    # The input is token ids below this, or else floats in [0, 1).
    vocabulary: int = 0
    # Whether a size depends on the data, so that the host must read it.
    reads_sizes: bool = False


def espcn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 64, 5, padding=2), nn.ReLU()),
        *(nn.Conv2d(64, 64, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(64, 32, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(32, 9, 3, padding=1), nn.PixelShuffle(3)),
    )


def lenet() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.SELU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.SELU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.SELU(), nn.Linear(120, 84), nn.SELU(), nn.Linear(84, 10)),
    )


def depthwise() -> nn.Module:
    return nn.Conv2d(16, 16, 3, padding=1, groups=16)


def classifier(name: str) -> Callable[[], nn.Module]:
    def make() -> nn.Module:
        import torchvision

        model = torchvision.models.get_model(name, weights=None)
        # torchvision starts ViT's head at zero and ConvNeXt's blocks near it, which would hide any error.
        for head in [layer for layer in model.modules() if isinstance(layer, nn.Linear)][-1:]:
            nn.init.normal_(head.weight, std=head.in_features**-0.5)
        for parameter_name, parameter in model.named_parameters():
            if parameter_name.endswith("layer_scale"):
                nn.init.uniform_(parameter, 0.1, 0.5)
        return model

    return make


class Bert(nn.Module):
    def __init__(self) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        self.bert = BertModel(BertConfig(), add_pooling_layer=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.bert(tokens).last_hidden_state


class Gpt2(nn.Module):
    """Four layers with a causal mask and GELU by tanh."""

    def __init__(self) -> None:
        from transformers import GPT2Config, GPT2Model

        super().__init__()
        self.gpt2 = GPT2Model(GPT2Config(n_layer=4, n_embd=512, n_head=8, use_cache=False))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.gpt2(tokens, attention_mask=torch.ones_like(tokens)).last_hidden_state


class Llama(nn.Module):
    """Four layers with wide heads that share keys, rotary positions, RMS norms and gates."""

    def __init__(self) -> None:
        from transformers import LlamaConfig, LlamaModel

        super().__init__()
        sizes = {"vocab_size": 8000, "hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 4}
        self.llama = LlamaModel(
            LlamaConfig(**sizes, num_attention_heads=8, num_key_value_heads=2, use_cache=False)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return self.llama(tokens, attention_mask=torch.ones_like(tokens)).last_hidden_state


class SpeechEncoder(nn.Module):
    """Whisper's, with attention over 1,500 frames."""

    def __init__(self) -> None:
        from transformers import WhisperConfig
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        super().__init__()
        self.encoder = WhisperEncoder(WhisperConfig())

    def forward(self, x: Tensor) -> Tensor:
        return self.encoder(x).last_hidden_state


class Denoiser(nn.Module):
    """Blocks of a diffusion model: group norms, SiLU, and attention over all pixels."""

    def __init__(self, width: int = 320, heads: int = 8) -> None:
        super().__init__()
        self.heads = heads
        self.stem = nn.Conv2d(4, width, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1))
            for _ in range(4)
        )
        self.attention = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        for block in self.blocks:
            x = x + block(x)
        pixels = x.flatten(2).transpose(1, 2)
        q, k, v = self.attention(pixels).reshape(*pixels.shape[:2], 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        seen = nn.functional.scaled_dot_product_attention(q, k, v)
        return pixels + self.mix(seen.transpose(1, 2).flatten(2))


def style_transfer() -> nn.Module:
    """Reflected borders, instance normalisation, wide windows and nearest Resize."""

    def layer(inputs: int, outputs: int, taps: int = 3, stride: int = 1) -> nn.Module:
        conv = nn.Conv2d(inputs, outputs, taps, stride, taps // 2, padding_mode="reflect")
        return nn.Sequential(conv, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU())

    return nn.Sequential(
        *(layer(3, 32, 9), layer(32, 64, 3, 2), layer(64, 128, 3, 2), layer(128, 128), layer(128, 128)),
        *(nn.Upsample(scale_factor=2), layer(128, 64), nn.Upsample(scale_factor=2), layer(64, 32)),
        nn.Conv2d(32, 3, 9, padding=4, padding_mode="reflect"),
    )


def dcgan() -> nn.Module:
    """Transposed convolutions that overlap."""
    stages = [
        nn.Sequential(nn.ConvTranspose2d(a, b, 4, 2, 1), nn.BatchNorm2d(b), nn.ReLU())
        for a, b in itertools.pairwise((256, 128, 64, 32))
    ]
    return nn.Sequential(*stages, nn.ConvTranspose2d(32, 3, 4, 2, 1), nn.Tanh())


def voxels() -> nn.Module:
    """Three-dimensional convolutions, pools and group normalisation."""
    stages = [
        nn.Sequential(nn.Conv3d(a, b, 3, padding=1), nn.GroupNorm(4, b), nn.LeakyReLU(), nn.AvgPool3d(2))
        for a, b in itertools.pairwise((1, 16, 32, 64))
    ]
    return nn.Sequential(*stages)


class DeepLab(nn.Module):
    """Dilated convolutions, squeeze-and-excite and bilinear Resize."""

    def __init__(self) -> None:
        from torchvision.models.segmentation import deeplabv3_mobilenet_v3_large

        super().__init__()
        self.network = deeplabv3_mobilenet_v3_large(weights=None, weights_backbone=None)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)["out"]


def conv_block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class UNet(nn.Module):
    """Transposed convolutions and Concat."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()

        def level(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(conv_block(inputs, outputs), conv_block(outputs, outputs))

        self.down = nn.ModuleList(level(a, b) for a, b in zip((3, *widths), widths, strict=False))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in widths[-2::-1])
        self.up = nn.ModuleList(level(2 * n, n) for n in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for level in self.down:
            x = level(nn.functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for enlarge, level, skip in zip(self.enlarge, self.up, skips[-2::-1], strict=True):
            x = level(torch.cat([skip, enlarge(x)], 1))
        return self.head(x)


class WaveNet(nn.Module):
    """Dilated one-dimensional convolutions with gates."""

    def __init__(self, width: int = 64, layers: int = 8) -> None:
        super().__init__()
        self.stem = nn.Conv1d(1, width, 15, 4, 7)
        self.gates = nn.ModuleList(
            nn.Conv1d(width, 2 * width, 3, padding=2**i, dilation=2**i) for i in range(layers)
        )
        self.mixes = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in range(layers))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        for gate, mix in zip(self.gates, self.mixes, strict=True):
            signal, opening = gate(x).chunk(2, 1)
            x = x + mix(torch.tanh(signal) * torch.sigmoid(opening))
        return x


class Tagger(nn.Module):
    """Two bidirectional LSTM layers."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(80, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(512, 29)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0])


class Detector(nn.Module):
    """A box for each cell, then TopK and NMS. It gives the best scores that survive.

    Rounding may swap two boxes of nearly equal score, so the boxes themselves would not compare.
    """

    def __init__(self) -> None:
        super().__init__()
        widths = (3, 16, 32, 64, 128)
        stages = itertools.pairwise(widths)
        self.body = nn.Sequential(*(nn.Sequential(conv_block(a, b, 2), conv_block(b, b)) for a, b in stages))
        self.head = nn.Conv2d(widths[-1], 5, 1)

    def forward(self, x: Tensor) -> Tensor:
        from torchvision.ops import nms

        cells = self.head(self.body(x))[0].float()
        ys, xs = (torch.arange(n, device=x.device, dtype=torch.float32) for n in cells.shape[1:])
        centres = torch.stack(torch.meshgrid(xs, ys, indexing="xy")) + cells[:2].tanh()
        reach = 1.5 * cells[2:4].exp()
        boxes = torch.cat([centres - reach, centres + reach]).flatten(1).T
        scores, best = cells[4].flatten().sigmoid().topk(200)
        return scores[nms(boxes[best], scores, 0.5)[:50]].to(x.dtype)


# Tempra's kernels were developed on these.
HEADLINE = {
    "super-resolution": Spec(espcn, (1, 1, 224, 224)),
    "super-resolution-1080p": Spec(espcn, (1, 1, 1080, 1920)),
    "lenet": Spec(lenet, (1, 1, 28, 28)),
    "depthwise": Spec(depthwise, (1, 16, 64, 64)),
    "resnet50": Spec(classifier("resnet50"), (1, 3, 224, 224)),
    "mobilenet-v2": Spec(classifier("mobilenet_v2"), (1, 3, 224, 224)),
    "vit-b16": Spec(classifier("vit_b_16"), (1, 3, 224, 224)),
    "bert-base": Spec(Bert, (1, 128), vocabulary=30522),
}
BATCHED = {
    "resnet50-batch32": Spec(classifier("resnet50"), (32, 3, 224, 224)),
    "bert-base-batch32": Spec(Bert, (32, 128), vocabulary=30522),
}
# Other architectures, mostly at odd sizes.
OTHERS = {
    "resnext50": Spec(classifier("resnext50_32x4d"), (1, 3, 225, 225)),
    "convnext-tiny": Spec(classifier("convnext_tiny"), (1, 3, 236, 236)),
    "efficientnet-b0": Spec(classifier("efficientnet_b0"), (1, 3, 241, 241)),
    "densenet121": Spec(classifier("densenet121"), (1, 3, 224, 224)),
    "shufflenet-v2": Spec(classifier("shufflenet_v2_x1_0"), (1, 3, 227, 227)),
    "deeplab-v3": Spec(DeepLab, (1, 3, 321, 321)),
    "unet": Spec(UNet, (1, 3, 184, 248)),
    "wavenet": Spec(WaveNet, (1, 1, 16001)),
    "lstm": Spec(Tagger, (1, 101, 80)),
    "detector": Spec(Detector, (1, 3, 359, 481), reads_sizes=True),
    "swin-tiny": Spec(classifier("swin_t"), (1, 3, 224, 224)),
    "mobilenet-v3-small": Spec(classifier("mobilenet_v3_small"), (1, 3, 224, 224)),
    "regnet-y-400mf": Spec(classifier("regnet_y_400mf"), (1, 3, 224, 224)),
    "squeezenet": Spec(classifier("squeezenet1_1"), (1, 3, 227, 227)),
    "gpt2": Spec(Gpt2, (1, 77), vocabulary=50257),
    "style-transfer": Spec(style_transfer, (1, 3, 180, 244)),
    "dcgan": Spec(dcgan, (1, 256, 9, 7)),
    "voxels": Spec(voxels, (1, 1, 40, 48, 56)),
}
# Enough work to fill a GPU.
LARGE = {
    "speech-encoder": Spec(SpeechEncoder, (2, 80, 3000)),
    "llama": Spec(Llama, (2, 1111), vocabulary=8000),
    "gpt2-long": Spec(Gpt2, (4, 1000), vocabulary=50257),
    "denoiser": Spec(Denoiser, (2, 4, 56, 72)),
    "unet-large": Spec(UNet, (4, 3, 520, 392)),
    "mobilenet-v2-batch32": Spec(classifier("mobilenet_v2"), (32, 3, 224, 224)),
    "convnext-tiny-batch16": Spec(classifier("convnext_tiny"), (16, 3, 224, 224)),
}
MODELS = HEADLINE | BATCHED | OTHERS | LARGE


def draw_input(spec: Spec, shape: tuple[int, ...], seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    if spec.vocabulary:
        return torch.randint(spec.vocabulary, shape, generator=generator)
    return torch.rand(shape, generator=generator)


def example_input(name: str) -> Tensor:
    return draw_input(MODELS[name], MODELS[name].shape, seed=1)


def make_module(name: str) -> nn.Module:
    spec = MODELS[name]
    torch.manual_seed(0)
    module = spec.make().eval()
    # Biases start at zero and the scales of norms at one, which an engine could skip.
    for parameter in module.parameters():
        if parameter.dim() == 1 and parameter.min() == parameter.max():
            parameter.data += 0.1 * torch.randn_like(parameter)
    # Activations die out or explode under BatchNorm until its statistics are fitted.
    norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
    if norms:
        for norm in norms:
            norm.train().momentum = 1.0
        # The images differ in brightness and contrast, so that pooled features have a variance too.
        batch = draw_input(spec, (4, *spec.shape[1:]), seed=2)
        gains = torch.tensor([1.0, 0.6, 1.3, 0.9]).view(4, 1, 1, 1)
        with torch.no_grad():
            module(batch * gains)
    return module.eval()


def cache_folder() -> Path:
    return Path(os.environ.get("TEMPRA_BENCH_MODELS", Path(__file__).parent.parent / "build" / "models"))


def export(name: str, open_axes: tuple[int, ...] = ()) -> Path:
    """The model's ONNX file, which is written unless the cache folder has it."""
    path = cache_folder() / f"{name}{'-open' if open_axes else ''}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}.part")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                make_module(name),
                (example_input(name),),
                unfinished,
                input_names=["input"],
                output_names=["output"],
                dynamic_axes={"input": {axis: f"axis{axis}" for axis in open_axes}},
                opset_version=17,
                dynamo=False,
            )
        unfinished.replace(path)
    return path


if __name__ == "__main__":
    for wanted in sys.argv[1:] or MODELS:
        print(export(wanted))
