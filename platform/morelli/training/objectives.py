"""What the step loop asks of a model: its loss on a batch, and its score on validation. And the classifiers' answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from morelli.collection.labels import MISSING
from morelli.models.losses import multitask_loss, with_graph_loss
from morelli.models.recipes import Recipe
from morelli.training.batches import Batch, Loader


class Validation(NamedTuple):
    loss: float
    score: float  # higher is better, and no loss weight has a part in it
    works: int
    parts: list[float]  # the score of each task or direction


class Objective(Protocol):
    def loss(self, outputs: Any, batch: Batch, loader: Loader) -> Tensor:
        """Summed over this worker's rows."""

    def validate(self, results: Iterable[tuple[Any, Batch]], loader: Loader, device: torch.device) -> Validation:
        """Over all workers' shares, given the outputs for this one's."""


@dataclass(frozen=True)
class Classification:
    recipe: Recipe
    weights: Sequence[float]

    def loss(self, outputs: tuple[list[Tensor], Tensor | None], batch: Batch, loader: Loader) -> Tensor:
        logits, projection = outputs
        loss = multitask_loss(logits, batch.labels, self.weights, self.recipe.label_smoothing)
        if projection is None:
            return loss
        is_real = (batch.labels != MISSING).any(1, keepdim=True)  # and not a row that only fills the batch
        return with_graph_loss(loss, projection * is_real, batch.targets * is_real, self.recipe.graph_weight)

    def validate(self, results: Iterable[tuple[Any, Batch]], loader: Loader, device: torch.device) -> Validation:
        """The score is the mean accuracy over the attributes."""
        totals = torch.zeros(2, dtype=torch.float64, device=device)
        counts = torch.zeros(2, len(self.weights), dtype=torch.int64, device=device)
        for (logits, _), batch in results:
            totals[0] += multitask_loss(logits, batch.labels, self.weights)
            totals[1] += len(batch.labels)
            counts[0] += (torch.stack([task.argmax(1) for task in logits], dim=1) == batch.labels).sum(0)
            counts[1] += (batch.labels != MISSING).sum(0)
        (loss, works), (right, labelled) = loader.summed(totals).tolist(), loader.summed(counts)
        accuracy = right / labelled
        mean = accuracy.nanmean().nan_to_num().item()
        return Validation(loss / max(works, 1), mean, int(works), accuracy.nan_to_num().tolist())
