"""Scores and calibration, on arrays."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from morelli.collection.labels import MISSING, Classes
from morelli.models.attributes import AttributeHead
from morelli.models.versions import Scores

Floats = NDArray[np.floating]
Labels = NDArray[np.int64]


def score_attributes(
    classes: Sequence[Classes], probabilities: Sequence[Floats], labels: Labels, majority: Sequence[int]
) -> dict[str, Scores]:
    """Scores for each attribute that any of the works has a label for."""
    return {
        task.attribute: score(answers, truth, len(task.known), commonest)
        for task, answers, truth, commonest in zip(classes, probabilities, labels.T, majority, strict=True)
        if (truth != MISSING).any()
    }


def score(probabilities: Floats, labels: Labels, known_classes: int, majority: int) -> Scores:
    from sklearn.metrics import f1_score

    probabilities, labels = probabilities[labels != MISSING], labels[labels != MISSING]
    answers, confidence = probabilities.argmax(1), probabilities.max(1)
    right, known = answers == labels, (labels >= 0) & (labels < known_classes)
    gaps = np.bincount(np.minimum((confidence * 10).astype(int), 9), weights=confidence - right)
    return Scores(
        works=len(labels),
        accuracy=right.mean(),
        macro_f1=f1_score(labels, answers, labels=np.union1d(labels, answers), average="macro", zero_division=0),
        majority=(labels == majority).mean(),
        accuracy_known=right[known].mean() if known.any() else None,
        calibration_error=np.abs(gaps).sum() / len(labels),
    )


def calibrate(head: AttributeHead, features: NDArray[np.float16], labels: Labels) -> None:
    for task, logits in enumerate(head.logits(torch.from_numpy(features))):
        head.temperatures[task] = fit_temperature(logits.numpy(), labels[:, task])


def fit_temperature(logits: Floats, labels: Labels) -> float:
    """The divisor of the logits under which the labels are most likely.

    The labels are softened by one part in n + 2, as Platt does, or a few works without a mistake would teach certainty.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    logits, labels = logits[labels >= 0].astype(np.float64), labels[labels >= 0]
    if not len(labels):
        return 1
    doubt = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        scores = log_softmax(logits / np.exp(log_temperature), axis=1)
        return float(-(1 - doubt) * scores[np.arange(len(labels)), labels].mean() - doubt * scores.mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))


def confidence_threshold(confidence: Floats, right: NDArray[np.bool_], precision: float) -> float | None:
    """The lowest probability above which answers are right at least `precision` of the time; None if there is none.

    It goes by Wilson's lower bound at one standard error, so that a few lucky answers do not set it.
    """
    order = np.argsort(-confidence, kind="stable")
    confidence, count = confidence[order], np.arange(1, len(order) + 1)
    rate = np.cumsum(right[order]) / count
    bound = (rate + 0.5 / count - np.sqrt(rate * (1 - rate) / count + 0.25 / count**2)) / (1 + 1 / count)
    ends_tie = np.append(confidence[1:] < confidence[:-1], True)[: len(order)]
    reached = np.flatnonzero((bound >= precision - 1e-9) & ends_tie)
    return float(confidence[reached[-1]]) if len(reached) else None
