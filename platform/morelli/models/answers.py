"""Predictions as the commands, the Python functions and HTTP give them."""

from collections.abc import Sequence

from morelli.collection.labels import Classes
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
    heatmap: str | None = None  # the file that it was written to


class Prediction(Record):
    image: str | None
    predictions: dict[str, list[Guess]]  # for each attribute, the most probable first
    versions: dict[str, str]  # the MODEL@VERSION behind each attribute
    media: MediaAnswer | None = None
    error: str | None = None  # why there are no predictions


def guesses(
    classes: Classes, best: Sequence[Sequence[int]], probabilities: Sequence[Sequence[float]]
) -> list[list[Guess]]:
    names, known = classes.names, len(classes.known)
    return [
        [Guess(label=names[at], probability=round(value, 4), known=at < known) for at, value in zip(*row, strict=True)]
        for row in zip(best, probabilities, strict=True)
    ]
