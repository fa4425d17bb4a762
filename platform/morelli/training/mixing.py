"""Fitting, on validation pairs, how much each term of the default retrieval model counts."""

from collections.abc import Sequence

import torch
from torch import Tensor

from morelli.evaluation.calibration import fit_weights
from morelli.models.retrieval.towers import TERMS, Towers


@torch.no_grad()
def fit_mix(
    head: Towers, images: Tensor, rows: Tensor, agreements: Sequence[Tensor], priors: Sequence[float]
) -> Tensor:
    """The weights of TERMS, and then of `agreements`, which are texts x images. Text n belongs to image n."""
    terms = torch.stack([*(head.terms(rows) @ images.T), *agreements])
    both_ways = torch.cat([terms, terms.transpose(1, 2)], dim=1)
    del terms
    return fit_weights(both_ways, torch.arange(len(rows)).repeat(2), torch.tensor([*TERMS.values(), *priors]).float())
