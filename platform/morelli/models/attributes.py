"""The attribute model and its loss: section 3.1 of "Context-Aware Embeddings for Automatic Art Analysis"."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from morelli.collection.labels import MISSING
from morelli.models.backbones import Backbone
from morelli.models.recipes import Recipe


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


class AttributeHead(nn.Module):
    """From a backbone's features to the shared, context-aware embedding, and on to one set of logits an attribute."""

    mean: Tensor
    scale: Tensor
    temperatures: Tensor

    def __init__(self, width: int, class_counts: Sequence[int], recipe: Recipe) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("temperatures", torch.ones(len(class_counts)))
        self.shared = nn.Sequential(BatchDropout(recipe.dropout))
        if recipe.hidden:
            layers = [nn.Linear(width, recipe.hidden), nn.LayerNorm(recipe.hidden), nn.GELU()]
            self.shared.extend([*layers, BatchDropout(recipe.dropout)])
        self.classifiers = nn.ModuleList(nn.Linear(recipe.hidden or width, count) for count in class_counts)

    def forward(self, features: Tensor) -> list[Tensor]:
        embedding = self.shared((features.float() - self.mean) / self.scale)
        return [classifier(embedding).float() for classifier in self.classifiers]

    @torch.inference_mode()
    def logits(self, features: Tensor) -> list[Tensor]:
        """For any number of rows, without dropout."""
        chunks = [self.eval()(chunk) for chunk in features.split(1024)]
        return [torch.cat(parts) for parts in zip(*chunks, strict=True)]

    def probabilities(self, features: Tensor) -> list[Tensor]:
        scaled = zip(self.logits(features), self.temperatures, strict=True)
        return [(logits / temperature).softmax(1) for logits, temperature in scaled]


class AttributeModel(nn.Module):
    """What the step loop trains: a head on cached features, or on a backbone that learns with it."""

    def __init__(self, head: AttributeHead, backbone: Backbone | None = None) -> None:
        super().__init__()
        self.head = head
        self.backbone = backbone

    def features(self, inputs: Tensor) -> Tensor:
        return inputs if self.backbone is None else self.backbone(inputs)

    def forward(self, inputs: Tensor) -> list[Tensor]:
        logits: list[Tensor] = self.head(self.features(inputs))
        return logits


def multitask_loss(logits: Sequence[Tensor], labels: Tensor, weights: Sequence[float], smoothing: float = 0) -> Tensor:
    """Equation 5: cross-entropy, summed over works and weighted by λ over tasks. A missing label adds nothing.

    Being a sum, it splits exactly between workers, however their missing labels fall.
    """
    losses = [
        weight * functional.cross_entropy(task, truth, ignore_index=MISSING, reduction="sum", label_smoothing=smoothing)
        for task, truth, weight in zip(logits, labels.clamp(min=MISSING).T, weights, strict=True)
    ]
    return torch.stack(losses).sum()
