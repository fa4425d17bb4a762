"""What the step loop trains: any model's head, on cached features or on a backbone that learns with it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from morelli.models.backbones import Backbone

CHUNK = 1024  # rows that a head takes at once outside training


class Head(nn.Module):
    """Its input is a backbone's features, and past `width` whatever stands beside them."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def standardised(self, inputs: Tensor) -> Tensor:
        return (inputs[:, : self.width] - self.mean).div_(self.scale)


class Network(nn.Module):
    def __init__(self, head: Head, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.head = head
        self.backbone = backbone
        self.backbone_rests = False

    def features(self, inputs: Tensor) -> Tensor:
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.backbone_rests):
            return inputs if self.backbone is None else self.backbone(inputs)[0]

    def forward(self, inputs: Tensor, side: Tensor) -> Any:
        return self.head(torch.cat([self.features(inputs).float(), side], dim=1))


class BatchDropout(nn.Module):
    """Dropout that draws its mask for the whole batch of all workers, so that their number does not change a run."""

    def __init__(self, probability: float) -> None:
        super().__init__()
        self.probability = probability
        self.share: tuple[range, int] | None = None  # this worker's rows, and the size of the whole batch

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.probability):
            return values
        rows, total = self.share or (range(len(values)), len(values))
        draws = torch.rand(total, values.shape[1], device=values.device)[rows.start : rows.stop]
        return values * draws.ge_(self.probability).div_(1 - self.probability)


def padded(rows: Sequence[NDArray[np.float32]]) -> Tensor:
    """Side inputs of different lengths as one batch, filled up with zeros."""
    batch = np.zeros((len(rows), max(map(len, rows))), np.float32)
    for target, row in zip(batch, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(batch)
