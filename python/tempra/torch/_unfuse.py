"""Spells out the fused operator that TorchDynamo records for a TransformerEncoderLayer without gradients."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def _encoder_layer(x: Tensor, width: int, heads: int, *operands: Any) -> Tensor:
    qkv, projection = operands[0:2], operands[2:4]
    uses_gelu, norm_first, epsilon = operands[4:7]
    norms, expansion, contraction = (operands[7:9], operands[9:11]), operands[11:13], operands[13:15]
    mask, mask_type = operands[15:]
    # The operator takes any element but zero as masked. Type 1 is a row of keys for each sample.
    keep = None if mask is None else (mask[:, None, None] if mask_type == 1 else mask) == 0

    def attend(y: Tensor) -> Tensor:
        q, k, v = functional.linear(y, *qkv).reshape(*y.shape[:2], 3, heads, -1).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, keep)
        return functional.linear(mixed.transpose(1, 2).flatten(2), *projection)

    def feed_forward(y: Tensor) -> Tensor:
        y = functional.linear(y, *expansion)
        return functional.linear(functional.gelu(y) if uses_gelu else y.relu(), *contraction)

    for block, (scale, bias) in zip((attend, feed_forward), norms, strict=True):
        if norm_first:
            x = x + block(functional.layer_norm(x, [width], scale, bias, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], scale, bias, epsilon)
    return x


def unfuse(graph: torch.fx.GraphModule) -> None:
    for node in graph.graph.find_nodes(op="call_function", target=torch._transformer_encoder_layer_fwd):
        node.target = _encoder_layer
    graph.recompile()
