"""Fitting, on validation pairs, how much each term of the default retrieval model counts."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from morelli.evaluation.calibration import fit_weights
from morelli.models.network import padded
from morelli.models.retrieval.agreement import Belief, label_columns
from morelli.models.retrieval.texts import Text
from morelli.models.retrieval.towers import TERMS, Towers


@torch.no_grad()
def fit_mix(
    head: Towers,
    features: Tensor,
    texts: Sequence[Text],
    rows_of: Callable[[Sequence[Text]], Sequence[Any]],
    beliefs: Sequence[Belief],
    log_ratios: Sequence[Tensor],
) -> list[Belief]:
    """Set the head's weights, and return the beliefs with theirs. Text n belongs to image n."""
    images, by_label = head.images(features, torch.zeros(0)), torch.cat([torch.zeros(len(texts), 1), *log_ratios], 1).T
    agreements = [by_label[labels] for labels in label_columns(beliefs, texts).T]
    weights = _fit([*(head.terms(padded(rows_of(texts))) @ images.T), *agreements], [b.weight for b in beliefs])
    head.weights[:] = weights[: len(TERMS)]
    if described := [at for at, text in enumerate(texts) if text.description]:
        alone = padded(rows_of([Text(description=texts[at].description) for at in described]))
        head.weights[1] = _fit(list(head.terms(alone) @ images[described].T), [])
    found = zip(beliefs, weights[len(TERMS) :].tolist(), strict=True)
    return [belief.model_copy(update={"weight": weight}) for belief, weight in found]


def _fit(terms: Sequence[Tensor], further_priors: Sequence[float]) -> Tensor:
    both_ways = torch.stack([torch.cat([term, term.T]) for term in terms])
    priors = torch.tensor([*TERMS.values(), *further_priors]).float()
    return fit_weights(both_ways, torch.arange(len(terms[0])).repeat(2), priors)
