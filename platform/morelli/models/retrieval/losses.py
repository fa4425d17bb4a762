"""The retrieval losses, as sums over some rows of a batch.

`scores` has those rows against all the batch's columns. `own` marks each row's pair, and `others` the columns that
count as not matching it: a second view of the work, or another work with the very same text, is neither.
"""

import torch
from torch import Tensor


def cosine_margin_loss(scores: Tensor, own: Tensor, others: Tensor, margin: float, negatives: float) -> Tensor:
    """Equation 10, in expectation: the paper draws one pair for each text, and a share `negatives` do not match."""
    apart = ((scores - margin).clamp(min=0) * others).sum(1) / others.sum(1).clamp(min=1)
    return (1 - negatives) * ((1 - scores) * own).sum() + negatives * apart.sum()


def contrastive_loss(scores: Tensor, own: Tensor, others: Tensor) -> Tensor:
    """The cross-entropy of choosing one's pair among the others."""
    rows = own.any(1)
    return (torch.logsumexp(scores.masked_fill(~(own | others), -torch.inf)[rows], 1) - scores[own]).sum()
