"""Predictions as the commands, the Python functions and HTTP give them."""

from collections.abc import Sequence

from morelli.collection.labels import Classes
from morelli.store.manifest import Record

TOP = 5


class Guess(Record):
    label: str
    probability: float
    known: bool  # False for the answer "none of the known ones"


class Prediction(Record):
    image: str | None
    predictions: dict[str, list[Guess]]  # for each attribute, the most probable first
    versions: dict[str, str]  # the MODEL@VERSION behind each attribute
    error: str | None = None  # why there are no predictions


def guesses(
    classes: Classes, best: Sequence[Sequence[int]], probabilities: Sequence[Sequence[float]]
) -> list[list[Guess]]:
    names, known = classes.names, len(classes.known)
    return [
        [Guess(label=names[at], probability=round(value, 4), known=at < known) for at, value in zip(*row, strict=True)]
        for row in zip(best, probabilities, strict=True)
    ]
