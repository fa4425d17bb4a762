"""How far a text's attributes agree with what a classifier sees in an image."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from morelli.collection.labels import Classes
from morelli.models.retrieval.texts import Text, labels_of
from morelli.store.manifest import Record

if TYPE_CHECKING:
    from torch import Tensor

    from morelli.models.attributes import AttributeHead

DOUBT = 0.02  # the share of labels that are taken to say nothing, which bounds what one disagreement costs


class Belief(Record):
    """One attribute's part in a score: `weight` times the log of how much more probable the image makes the label."""

    classes: Classes
    task: int | None  # the classifier's head; None for its evidence on every author, however rare
    shares: list[float]  # of the classes, in training
    weight: float = 0.3

    @classmethod
    def of(cls, classes: Classes, task: int | None, training: Sequence[Text]) -> "Belief":
        labels = labels_of(training, classes)
        counts = np.bincount(labels[labels >= 0], minlength=classes.count) + 0.5
        return cls(classes=classes, task=task, shares=(counts / counts.sum()).tolist())


def log_ratios(beliefs: Sequence[Belief], head: "AttributeHead", inputs: "Tensor") -> list["Tensor"]:
    """For each belief, images x classes."""
    tasks = head.probabilities(inputs)
    found = (head.author_probabilities(inputs) if belief.task is None else tasks[belief.task] for belief in beliefs)
    return [
        ((1 - DOUBT) * probabilities / probabilities.new_tensor(belief.shares) + DOUBT).log()
        for belief, probabilities in zip(beliefs, found, strict=True)
    ]


def label_columns(beliefs: Sequence[Belief], texts: Sequence[Text]) -> NDArray[np.int64]:
    """Texts x beliefs: each label's place among all the beliefs' classes, from 1. A missing one is 0."""
    columns, first = np.zeros((len(texts), len(beliefs)), np.int64), 1
    for at, belief in enumerate(beliefs):
        labels = labels_of(texts, belief.classes)
        columns[:, at] = np.where(labels >= 0, first + labels, 0)
        first += belief.classes.count
    return columns
