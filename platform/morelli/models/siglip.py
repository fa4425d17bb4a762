"""SigLIP's two towers in plain PyTorch, on the weights and with the results of transformers' own.

Importing that library takes longer than all else in a `predict`, a `search` or the start of a worker. So it is used
to fetch the default backbone, and not to run it.
"""

from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

Config = Mapping[str, Any]


def is_plain_siglip(config: Config) -> bool:
    is_usual = config.get("hidden_act") == "gelu_pytorch_tanh" and config.get("vision_use_head", True)
    return bool(config.get("model_type") == "siglip_vision_model" and is_usual)


def _norm(config: Config) -> nn.LayerNorm:
    return nn.LayerNorm(config["hidden_size"], config["layer_norm_eps"])


class _Mlp(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.fc1 = nn.Linear(config["hidden_size"], config["intermediate_size"])
        self.fc2 = nn.Linear(config["intermediate_size"], config["hidden_size"])

    def forward(self, tokens: Tensor) -> Any:
        return self.fc2(functional.gelu(self.fc1(tokens), approximate="tanh"))


class _Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, self.heads = config["hidden_size"], config["num_attention_heads"]
        self.layer_norm1 = _norm(config)
        self.self_attn = nn.ModuleDict({f"{name}_proj": nn.Linear(width, width) for name in ("q", "k", "v", "out")})
        self.layer_norm2, self.mlp = _norm(config), _Mlp(config)

    def forward(self, tokens: Tensor, wanted: slice = slice(None)) -> Any:
        """Only the `wanted` tokens come out, though they attend to all."""
        normed = self.layer_norm1(tokens)
        query, key, value = (
            self.self_attn[f"{name}_proj"](part).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for name, part in zip("qkv", (normed[:, wanted], normed, normed), strict=True)
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens[:, wanted] + self.self_attn["out_proj"](attended)
        return tokens + self.mlp(self.layer_norm2(tokens))


class _Encoder(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_Block(config) for _ in range(config["num_hidden_layers"]))

    def forward(self, tokens: Tensor) -> list[Tensor]:
        return [tokens := layer(tokens) for layer in self.layers]


class _Pooling(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.probe = nn.Parameter(torch.empty(1, 1, config["hidden_size"]))
        self.attention = nn.MultiheadAttention(config["hidden_size"], config["num_attention_heads"], batch_first=True)
        self.layernorm, self.mlp = _norm(config), _Mlp(config)

    def forward(self, tokens: Tensor) -> Any:
        pooled = self.attention(self.probe.repeat(tokens.shape[0], 1, 1), tokens, tokens)[0]
        return (pooled + self.mlp(self.layernorm(pooled)))[:, 0]


def _table(rows: int, width: int) -> nn.Embedding:
    return nn.Embedding(rows, width, _weight=torch.empty(rows, width))


class ImageTower(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, patch = config["hidden_size"], config["patch_size"]
        patches, places = nn.Conv2d(3, width, patch, patch), _table((config["image_size"] // patch) ** 2, width)
        self.embeddings: Any = nn.ModuleDict({"patch_embedding": patches, "position_embedding": places})
        self.encoder, self.post_layernorm, self.head = _Encoder(config), _norm(config), _Pooling(config)

    def forward(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The pooled vector, and the tokens after each block."""
        patches = self.embeddings.patch_embedding(images).flatten(2).transpose(1, 2)
        hidden = self.encoder(patches + self.embeddings.position_embedding.weight)
        return self.head(self.post_layernorm(hidden[-1])), hidden


class TextTower(nn.Module):
    """From the vectors of a passage's tokens to one vector. Their table is kept apart."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config["hidden_size"]
        self.embeddings: Any = nn.ModuleDict({"position_embedding": _table(config["max_position_embeddings"], width)})
        self.encoder, self.final_layer_norm = _Encoder(config), _norm(config)
        self.head = nn.Linear(width, config["projection_size"])

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens.to(self.head.weight.dtype) + self.embeddings.position_embedding.weight
        *lower, top = self.encoder.layers
        for block in lower:
            tokens = block(tokens)
        pooled: Tensor = self.head(self.final_layer_norm(top(tokens, wanted=slice(-1, None))[:, 0]))
        return pooled.float()


class _PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed, self.bias = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 128), linear.bias

    def forward(self, tokens: Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(tokens, self.packed, self.bias, "none", [], "")


def pack_weights(network: nn.Module) -> None:
    """For bf16 inference on a CPU, where oneDNN would otherwise lay out each matrix anew for each image or query."""
    for block in (module for module in list(network.modules()) if isinstance(module, _Block)):
        for layers in (block.self_attn, block.mlp):
            for name, layer in layers.named_children():
                setattr(layers, name, _PackedLinear(cast(nn.Linear, layer)))
