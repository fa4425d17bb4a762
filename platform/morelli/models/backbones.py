"""Backbones: any timm or Hugging Face vision model, as one module from pixels to a feature vector.

The vector is the model's pooled output, then the mean of the layer-normed patch tokens after each tapped block. The
pooled output says what is shown. The earlier blocks keep the brushwork that period, hand and medium depend on.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from morelli.models import siglip
from morelli.models.architecture import Architecture
from morelli.models.settings import LAST_MAP


class Backbone(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Architecture, network: Any) -> None:
        super().__init__()
        self.architecture = architecture
        self.network: Any = network
        self.register_buffer("mean", 255 * torch.tensor(architecture.preprocessing.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(architecture.preprocessing.std), persistent=False)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """The feature vectors, and then the tokens at each tap, which heat maps are made of."""
        # The permuted view is channels-last already, which convolutions prefer.
        images = ((pixels.float() - self.mean) / self.std).permute(0, 3, 1, 2).to(next(self.parameters()).dtype)
        pooled, taps = self.pooled_and_taps(images)
        taps = [tokens.float() for tokens in taps]
        if self.architecture.taps == LAST_MAP and taps:
            return [taps[0].flatten(1), *taps]
        taps = [functional.layer_norm(tokens, tokens.shape[-1:]) for tokens in taps]
        return [torch.cat([pooled.float().flatten(1), *(tokens.mean(1) for tokens in taps)], dim=1), *taps]

    def pooled_and_taps(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The pooled output, and batch x patches x channels at each tapped block."""
        raise NotImplementedError

    def tapped(self, blocks: int) -> list[int]:
        """Evenly spaced blocks that end at the last, counted from 0: four of 12 are the 3rd, 6th, 9th and 12th."""
        taps = 1 if self.architecture.taps == LAST_MAP else min(self.architecture.taps, blocks)
        return [math.ceil(blocks * (tap + 1) / taps) - 1 for tap in range(taps)]

    def train_upper(self, blocks: int) -> None:
        """Freeze all below the last `blocks` blocks. With -1, or as many as there are, all is trained."""
        stack = self._blocks()
        if not 0 <= blocks < len(stack):
            return
        self.requires_grad_(False)
        for block in stack[-blocks:]:
            block.requires_grad_(True)
        last = list(stack[-1].parameters())[-1]
        for parameter in reversed(list(self.parameters())):  # the final norm and the pooling come after the blocks
            if parameter is last:
                break
            parameter.requires_grad_(True)

    def _blocks(self) -> Sequence[nn.Module]:
        """The members of the outermost module lists, in order: a transformer's layers, or a ResNet's blocks."""

        def stacks(module: nn.Module) -> list[nn.Module]:
            if isinstance(module, nn.ModuleList | nn.Sequential):
                return [block for block in module if next(block.parameters(), None) is not None]
            return [block for child in module.children() for block in stacks(child)]

        return stacks(self.network)

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        for module in self.modules():
            if not any(parameter.requires_grad for parameter in module.parameters()) and list(module.parameters()):
                module.eval()  # or the batch-norm statistics of frozen layers would drift
        return self


def _tokens(hidden: Tensor) -> Tensor:
    return hidden.flatten(2).transpose(1, 2) if hidden.ndim == 4 else hidden


class TransformersBackbone(Backbone):
    def pooled_and_taps(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        output = self.network(pixel_values=images, output_hidden_states=True)
        hidden = [_tokens(state) for state in output.hidden_states[1:]]
        patch = getattr(self.network.config, "patch_size", None)
        patches = (images.shape[-1] // patch) ** 2 if isinstance(patch, int) else 0  # class tokens come first
        pooled = getattr(output, "pooler_output", None)
        if pooled is None or not self.architecture.pooler:
            pooled = _tokens(output.last_hidden_state).mean(1)
        return pooled, [hidden[block][:, -patches:] for block in self.tapped(len(hidden))]


class SiglipBackbone(Backbone):
    def pooled_and_taps(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        pooled, hidden = self.network(images)
        return pooled, [hidden[block] for block in self.tapped(len(hidden))]


class TimmBackbone(Backbone):
    def pooled_and_taps(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        if self.architecture.taps == LAST_MAP:  # VGG's own fully connected layers would be run for nothing
            tokens = _tokens(self.network.forward_features(images))[:, getattr(self.network, "num_prefix_tokens", 0) :]
            return tokens.mean(1), [tokens]
        if not self.architecture.taps or not hasattr(self.network, "forward_intermediates"):
            return self.network(images), []
        last, maps = self.network.forward_intermediates(images)
        pooled = self.network.forward_head(last, pre_logits=True)
        return pooled, [_tokens(maps[block]) for block in self.tapped(len(maps))]


class TinyBackbone(Backbone):
    def pooled_and_taps(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        maps = [images := block(images) for block in self.network]
        return images.mean((2, 3)), [_tokens(maps[block]) for block in self.tapped(len(maps))]


def build_backbone(architecture: Architecture, weights: dict[str, Tensor] | None = None) -> Backbone:
    """The module for an architecture, from nothing but what the store holds."""
    backbone: Backbone
    if siglip.is_plain_siglip(architecture.config):
        with torch.device("meta"):  # no time is spent on weights that are about to be replaced
            tower = siglip.ImageTower(architecture.config)
        backbone = SiglipBackbone(architecture, tower)
    elif architecture.library == "transformers":
        import transformers
        from transformers.initialization import no_init_weights

        config = transformers.AutoConfig.for_model(**architecture.config)
        with no_init_weights():
            backbone = TransformersBackbone(architecture, transformers.AutoModel.from_config(config))
    elif architecture.library == "timm":
        import timm

        backbone = TimmBackbone(architecture, timm.create_model(**architecture.config, num_classes=0))
    else:
        widths = architecture.config["widths"]
        layers = [nn.Conv2d(a, b, 3, stride=2, padding=1) for a, b in zip([3, *widths], widths, strict=False)]
        backbone = TinyBackbone(architecture, nn.Sequential(*(nn.Sequential(layer, nn.GELU()) for layer in layers)))
    if weights is not None:
        backbone.load_state_dict(weights, assign=True)
    return backbone.eval()


class TextNetwork(nn.Module):
    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor]) -> None:
        super().__init__()
        with torch.device("meta"):
            self.network = siglip.TextTower(config)
        self.network.load_state_dict({name: weights[name] for name in self.network.state_dict()}, assign=True)

    def forward(self, tokens: Tensor) -> list[Tensor]:
        return [self.network(tokens)]
