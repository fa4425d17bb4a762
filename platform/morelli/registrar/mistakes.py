"""Likely cataloguing mistakes: labels that both the picture and the rest of the record speak against.

The picture alone doubts too many sound labels. But a title that says "Portrait", or an author whose other works are all
Dutch, settles most of those doubts. A work's own label never counts as evidence for itself.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array

from morelli.collection.collection import column
from morelli.evaluation.calibration import fit_weights
from morelli.graph.knowledge import title_phrases
from morelli.registrar.opinions import Opinions

DOUBT_RATIO = 10  # how many times more probable another label must be


class Mistake(NamedTuple):
    row: int  # among the works
    probability: float  # of the catalog's label
    alternative: str
    alternative_probability: float


def likely_mistakes(works: pa.Table, attributes: Sequence[str], opinion: Opinions) -> Iterator[Mistake]:
    rows = np.flatnonzero(opinion.labels >= 0)
    if not len(rows):
        return
    labels, classes, works = opinion.labels[rows], opinion.classes, works.take(rows)
    # The candidates are the picture's best classes, and then the label, if it is not among them.
    candidates = np.column_stack([opinion.best[rows], labels])
    position = (candidates == labels[:, None]).argmax(1)
    is_among_best = position < opinion.best.shape[1]
    clues = [
        [[phrase for phrase in title_phrases(title or "") if " " not in phrase] for title in column(works, "title")],
        *(
            [[label] if label else [] for label in column(works, name)]
            for name in attributes
            if name != classes.attribute
        ),
    ]
    shares = (np.bincount(labels, minlength=classes.count) + 0.5) / len(labels)
    picture = np.log(np.column_stack([opinion.probabilities[rows], opinion.label_probability[rows]]) + 1e-9)
    support = [_support(clue, labels, candidates, shares) for clue in clues]
    terms = torch.from_numpy(np.stack([picture, np.log(shares[candidates]), *support])).float()
    targets = torch.from_numpy(np.where(is_among_best, position, -1))
    logits = torch.tensordot(fit_weights(terms[:, :, :-1], targets, prior=torch.eye(len(terms))[0]), terms, 1)
    logits[torch.from_numpy(is_among_best), -1] = -torch.inf
    probabilities = logits.softmax(1).numpy()
    own, best = probabilities[np.arange(len(rows)), position], probabilities.max(1)
    alternatives = candidates[np.arange(len(rows)), probabilities.argmax(1)]
    # A label too rare to be a class is not doubted, and "none of the known" is no alternative.
    are_classes = np.maximum(labels, alternatives) < len(classes.known)
    for at in np.flatnonzero(are_classes & (best >= DOUBT_RATIO * own)):
        yield Mistake(int(rows[at]), float(own[at]), classes.known[alternatives[at]], float(best[at]))


def _support(
    clues: Sequence[Iterable[str]],
    labels: NDArray[np.int64],
    candidates: NDArray[np.int64],
    shares: NDArray[np.float64],
) -> NDArray[np.float64]:
    """For each work's candidates, how far above chance the other works with the same clues have that class."""
    numbers: dict[str, int] = {}
    pairs = [(row, numbers.setdefault(clue, len(numbers))) for row, of_work in enumerate(clues) for clue in of_work]
    support = np.zeros(candidates.shape)
    if pairs:
        work, clue = np.array(pairs).T
        counts = csr_array((np.ones(len(work)), (clue, labels[work])), shape=(len(numbers), len(shares)))
        for place, classes in enumerate(candidates[work].T):
            others = counts[clue, classes] - (classes == labels[work])
            support[:, place] = np.bincount(work, np.log1p(others / shares[classes]), minlength=len(labels))
        support /= np.sqrt(np.bincount(work, minlength=len(labels)).clip(min=1))[
            :, None
        ]  # words overlap in what they say
    return support
