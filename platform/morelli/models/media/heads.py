"""The media heads. Each gives two logits a medium: that it is the main one, and that it is there at all."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from morelli.errors import MorelliError
from morelli.models.architecture import BackboneManifest
from morelli.models.media.recipes import MediaRecipe
from morelli.models.network import CHUNK, BatchDropout, Head


class MediaHead(Head):
    temperature: Tensor
    presence_scale: Tensor
    presence_shift: Tensor

    def __init__(self, backbone: BackboneManifest, media: int) -> None:
        super().__init__(backbone.width)
        self.channels, self.media = backbone.token_width, media
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("presence_scale", torch.ones(()))
        self.register_buffer("presence_shift", torch.zeros(media))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        main, present = self._logits(self.standardised(inputs)).float().chunk(2, dim=1)
        return main, present

    def _logits(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def activation_maps(self, tokens: Sequence[Tensor]) -> Tensor:
        """From one image's patches x channels at each tap: media x rows x columns, which average to the main logits."""
        raise MorelliError("The fully connected head has no activation map. Train one with --head gap or linear.")

    @torch.no_grad()
    def logits(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        main, present = zip(*(self.eval()(chunk) for chunk in inputs.split(CHUNK)), strict=True)
        return torch.cat(main), torch.cat(present)

    def probabilities(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Of being the main medium, and of being there, which is never less."""
        main, present = self.logits(inputs)
        main = (main / self.temperature).softmax(1)
        return main, torch.maximum(main, (present * self.presence_scale + self.presence_shift).sigmoid())


class LinearHead(MediaHead):
    """It reads only the token means. The pooled vector comes from attention, and has no part for each patch."""

    def __init__(self, backbone: BackboneManifest, media: int, recipe: MediaRecipe) -> None:
        super().__init__(backbone, media)
        self.dropout, self.linear = BatchDropout(recipe.dropout), nn.Linear(self.channels, 2 * media)
        nn.init.zeros_(self.linear.weight)

    def _logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.linear(self.dropout(features[:, -self.channels :]))
        return logits

    def activation_maps(self, tokens: Sequence[Tensor]) -> Tensor:
        weights = self.linear.weight[: self.media] / self.scale[-self.channels :]
        parts = weights.split([tap.shape[1] for tap in tokens], dim=1)
        grids = [_grid(tap @ part.T) for tap, part in zip(tokens, parts, strict=True)]
        side = math.lcm(*(grid.shape[-1] for grid in grids))  # each cell is repeated evenly, so no mean moves
        summed = torch.stack([functional.interpolate(grid[None], (side, side))[0] for grid in grids]).sum(0)
        return summed + (self.linear.bias[: self.media] - weights @ self.mean[-self.channels :])[:, None, None]


class GapHead(MediaHead):
    """Section 4.2 of the paper: a convolution with 512 maps, global average pooling, and a layer on those 512."""

    def __init__(self, backbone: BackboneManifest, media: int, recipe: MediaRecipe) -> None:
        super().__init__(backbone, media)
        self.convolution = nn.Conv2d(self.channels, 512, 3, padding=1)
        self.dropout, self.linear = BatchDropout(recipe.dropout), nn.Linear(512, 2 * media)

    def _maps(self, features: Tensor) -> Tensor:
        return functional.relu(self.convolution(_grid(features.unflatten(1, (-1, self.channels)))))

    def _logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.linear(self.dropout(self._maps(features).mean((2, 3))))
        return logits

    def activation_maps(self, tokens: Sequence[Tensor]) -> Tensor:
        [maps] = self._maps(self.standardised(tokens[0].flatten()[None]))
        return _grid(self.linear(maps.flatten(1).T)[:, : self.media])


class FullyConnectedHead(MediaHead):
    """Section 4.1: layers of 512 and 1,024 units on the whole feature map."""

    def __init__(self, backbone: BackboneManifest, media: int, recipe: MediaRecipe) -> None:
        super().__init__(backbone, media)
        self.layers = nn.Sequential()
        for inputs, outputs in ((self.width, 512), (512, 1024)):
            self.layers.extend([nn.Linear(inputs, outputs), nn.ReLU(), BatchDropout(recipe.dropout)])
        self.layers.append(nn.Linear(1024, 2 * media))

    def _logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.layers(features)
        return logits


def media_head(backbone: BackboneManifest, media: int, recipe: MediaRecipe) -> MediaHead:
    if not backbone.token_width:
        raise MorelliError(f"{backbone.architecture.name} does not give out its feature maps. Name another --backbone.")
    heads: dict[str, type[LinearHead | GapHead | FullyConnectedHead]]
    heads = {"linear": LinearHead, "gap": GapHead, "fc": FullyConnectedHead}
    return heads[recipe.head](backbone, media, recipe)


def _grid(tokens: Tensor) -> Tensor:
    """From patches x channels to channels x rows x columns."""
    return torch.unflatten(tokens.transpose(-1, -2), -1, (math.isqrt(tokens.shape[-2]), -1))
