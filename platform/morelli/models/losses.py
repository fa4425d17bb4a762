"""The losses of "Context-Aware Embeddings for Automatic Art Analysis", as sums over a batch."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from morelli.collection.labels import MISSING


def multitask_loss(logits: Sequence[Tensor], labels: Tensor, weights: Sequence[float], smoothing: float = 0) -> Tensor:
    """Equation 5: cross-entropy, summed over works and weighted by λ over tasks. A missing label adds nothing.

    Being a sum, it splits exactly between workers, however their missing labels fall.
    """
    losses = [
        weight * functional.cross_entropy(task, truth, ignore_index=MISSING, reduction="sum", label_smoothing=smoothing)
        for task, truth, weight in zip(logits, labels.clamp(min=MISSING).T, weights, strict=True)
    ]
    return torch.stack(losses).sum()


def with_graph_loss(classification: Tensor, projection: Tensor, nodes: Tensor, graph_weight: float) -> Tensor:
    """Equation 9, with λc = 1 - λe. Equation 8 is the smooth L1 distance of one work, averaged over its dimensions."""
    distance = functional.smooth_l1_loss(projection, nodes, reduction="sum") / nodes.shape[1]
    return (1 - graph_weight) * classification + graph_weight * distance
