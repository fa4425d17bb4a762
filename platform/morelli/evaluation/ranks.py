"""Ranks and recall."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from morelli.models.retrieval.versions import RankScores

TIE = 1e-5  # the same text at two places in a batch can differ by rounding


def ranks(scores: Tensor, own: Tensor) -> Tensor:
    """From queries x candidates, the place of each query's `own` score. It starts at 1, and comes after its equals."""
    return (~(scores < (own - TIE * own.abs().clamp(min=1))[:, None])).sum(1)


def rank_scores(found: NDArray[np.int64]) -> RankScores:
    r1, r5, r10 = (float((found <= k).mean()) for k in (1, 5, 10))
    return RankScores(queries=len(found), r1=r1, r5=r5, r10=r10, median_rank=float(np.median(found)))
