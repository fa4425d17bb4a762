"""Fitting a trained head's `Evidence`: ridge regression on the training works, and its weights on validation."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np
import scipy.linalg
import torch
from numpy.typing import NDArray
from torch import Tensor

from morelli.collection.dates import parse_years
from morelli.collection.labels import Classes
from morelli.evaluation.calibration import fit_weights
from morelli.models.attributes import AttributeHead
from morelli.models.evidence import Evidence, describe, kernel, weighted

# These bound time and memory (the kernel matrix is 1.6 GB) for any collection. The heads still learn from every work.
MOST_WORKS = 20_000
MOST_AUTHORS = 4096
DIRECTIONS = 1536
WORKS_FOR_DIRECTIONS = 10_000
RIDGE = 0.03


def remembered_rows(authors: Sequence[str | None]) -> list[int]:
    """The training rows that the evidence keeps: an author's first works go before another's hundredth."""
    turn: Counter[str | None] = Counter()
    ranks = {}
    for row in np.random.default_rng(0).permutation(len(authors)).tolist():
        turn[authors[row]] += 1
        ranks[row] = turn[authors[row]]
    return sorted(sorted(ranks, key=ranks.__getitem__)[:MOST_WORKS])


def named_authors(remembered: Sequence[str | None]) -> list[str]:
    return [name for name, _ in Counter(filter(None, remembered)).most_common(MOST_AUTHORS)]


@torch.no_grad()
def fit_evidence(
    head: AttributeHead,
    tasks: Sequence[Classes],
    features: tuple[Tensor, Tensor],
    labels: tuple[NDArray[np.int64], NDArray[np.int64]],
    authors: tuple[Sequence[str | None], Sequence[str | None]],
) -> Evidence:
    """Each pair is for the remembered training works, then for the validation works."""
    counts = head.class_counts
    names = named_authors(authors[0])
    number = dict(zip(names, range(len(names)), strict=True))
    author_of, validation_author_of = (torch.tensor([number.get(name or "", -1) for name in part]) for part in authors)
    classes = [_one_hot(task, count) for task, count in zip(torch.from_numpy(labels[0]).T, counts, strict=True)]
    by_author = _one_hot(author_of, len(names))
    links = torch.cat([_label_shares(by_author, task) for task in classes], dim=1)

    standardised = head.standardised(features[0])
    centre = standardised.mean(0)
    basis = _principal_directions(standardised[:: len(standardised) // WORKS_FOR_DIRECTIONS + 1] - centre)
    memory = describe(standardised, centre, basis).half().float()  # as it will be stored
    targets, base_rates = (torch.cat(part, dim=-1) for part in zip(*map(_centred, [*classes, by_author]), strict=True))
    del standardised, by_author
    tensors = {"centre": centre, "basis": basis, "memory": memory, "base_rates": base_rates, "links": links}
    tensors |= {"coefficients": _solve(memory, targets), "adjacent": _adjacent(tasks)}
    evidence = Evidence(counts, tensors | dict.fromkeys(["author_weights", "weights", "order_weights"], torch.zeros(0)))

    def weights_of(terms: Sequence[Tensor]) -> Tensor:
        truths, only_first = torch.from_numpy(labels[1]).T, torch.eye(len(terms[0]))[0]
        return torch.stack([fit_weights(task, truth, only_first) for task, truth in zip(terms, truths, strict=True)])

    scores = evidence.scores(head.standardised(features[1]))
    evidence.author_weights = fit_weights(evidence.author_terms(scores), validation_author_of, torch.tensor([20, 0.5]))
    terms = evidence.terms(scores, head.logits(features[1]))
    evidence.weights = weights_of(terms)
    evidence.order_weights = weights_of(evidence.order_terms(weighted(evidence.weights, terms)))
    return evidence


def _principal_directions(centred: Tensor) -> Tensor:
    if len(centred) < centred.shape[1]:  # whichever is quicker
        directions: Tensor = torch.linalg.svd(centred, full_matrices=False).Vh[:DIRECTIONS].T
    else:
        directions = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -DIRECTIONS:]
    return directions.contiguous()


def _adjacent(tasks: Sequence[Classes]) -> Tensor:
    pairs, first = [], 0
    for task in tasks:
        spans = [parse_years(label) if task.attribute == "timeframe" else None for label in task.known]
        dated = [first + at for _, at in sorted((span, at) for at, span in enumerate(spans) if span)]
        pairs += [pair for a, b in itertools.pairwise(dated) for pair in ((a, b), (b, a))]
        first += task.count
    return torch.tensor(pairs).reshape(-1, 2).T


def _one_hot(labels: Tensor, count: int) -> Tensor:
    return (labels[:, None] == torch.arange(count)).float()


def _centred(one_hot: Tensor) -> tuple[Tensor, Tensor]:
    """Less the base rates, which are returned too. A work without a label stays at zero: it says nothing."""
    labelled = one_hot.sum(1, keepdim=True)
    rates = one_hot.sum(0) / labelled.sum().clamp(min=1)
    return one_hot.addmm_(labelled, rates[None], alpha=-1), rates


def _label_shares(by_author: Tensor, by_class: Tensor) -> Tensor:
    """The graph's paths from an author, through works, to labels. An author without any gets the overall shares."""
    paths = by_author.T @ by_class + 1e-3 * by_class.mean(0)
    return paths / paths.sum(1, keepdim=True).clamp(min=1e-9)


def _solve(memory: Tensor, targets: Tensor) -> Tensor:
    matrix = kernel(memory, memory)
    matrix.diagonal().add_(RIDGE)
    # The transposed view is in the order that LAPACK wants, so the factor takes no second copy.
    factor = scipy.linalg.cho_factor(matrix.numpy().T, overwrite_a=True, check_finite=False)
    return torch.from_numpy(scipy.linalg.cho_solve(factor, targets.numpy(), check_finite=False)).half().contiguous()
