"""Predictions as the commands, the Python functions and HTTP give them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from morelli.store.manifest import Record

TOP = 5


class Guess(Record):
    label: str
    probability: float
    known: bool  # False for the answer "none of the known ones"


class MediaAnswer(Record):
    label: str  # such as "watercolour and pencil": the main medium, and any other that is more likely there than not
    main: list[Guess]  # these sum to 1
    present: list[Guess]  # the probability that each is there at all
    heatmap: str | None = None  # the file that it was written to; over HTTP, a data: URI


class Prediction(Record):
    image: str | None
    predictions: dict[str, list[Guess]]  # for each attribute, the most probable first
    versions: dict[str, str]  # the MODEL@VERSION behind each attribute
    media: MediaAnswer | None = None
    error: str | None = None  # why there are no predictions


def guesses(names: Sequence[str], known: int, best: Sequence[int], probabilities: Sequence[float]) -> list[Guess]:
    """The first `known` names are labels, and any other is "none of them"."""
    pairs = zip(best, probabilities, strict=True)
    return [Guess(label=names[at], probability=round(value, 4), known=at < known) for at, value in pairs]


def ranked(
    names: Sequence[str], probabilities: NDArray[np.floating], known: int, top: int | None = None
) -> list[Guess]:
    best = np.argsort(-probabilities, kind="stable")[:top]
    return guesses(names, known, best.tolist(), probabilities[best].tolist())
