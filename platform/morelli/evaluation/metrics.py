"""Scores and their intervals, on arrays."""

import warnings
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from morelli.collection.labels import MISSING, Classes
from morelli.models.versions import Scores

Floats = NDArray[np.floating]
Labels = NDArray[np.int64]
Share = TypeVar("Share", float, NDArray[np.float64])

BOOTSTRAP_SAMPLES = 100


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
    probabilities, labels = probabilities[labels != MISSING], labels[labels != MISSING]
    answers, confidence = probabilities.argmax(1), probabilities.max(1)
    right, known = answers == labels, (labels >= 0) & (labels < known_classes)
    gaps = np.bincount(np.minimum((confidence * 10).astype(int), 9), weights=confidence - right)
    return Scores(
        works=len(labels),
        accuracy=right.mean(),
        macro_f1=macro_f1(answers, labels),
        majority=(labels == majority).mean(),
        accuracy_known=right[known].mean() if known.any() else None,
        calibration_error=np.abs(gaps).sum() / len(labels),
    )


def confusion_of(labels: Labels, answers: Labels, classes: int) -> Labels:
    return np.bincount(labels * classes + answers, minlength=classes**2).reshape(classes, classes)


def macro_f1(answers: Labels, labels: Labels) -> float:
    """Over the classes that occur among the labels or the answers."""
    from sklearn.metrics import f1_score

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # it takes many rare authors for a regression
        return float(f1_score(labels, answers, average="macro", zero_division=0))


def macro_f1_interval(answers: Labels, labels: Labels) -> tuple[float, float]:
    """95%, from a bootstrap's standard error. Its percentiles would be off, since resampling loses rare classes."""
    samples = np.random.default_rng(0).integers(len(labels), size=(BOOTSTRAP_SAMPLES, len(labels)))
    centre, error = macro_f1(answers, labels), np.std([macro_f1(answers[rows], labels[rows]) for rows in samples])
    return max(0, centre - 1.96 * float(error)), min(1, centre + 1.96 * float(error))


def wilson_interval(rate: Share, count: Share, z: float = 1.96) -> tuple[Share, Share]:
    centre, spread = rate + z**2 / (2 * count), z * (rate * (1 - rate) / count + z**2 / (4 * count**2)) ** 0.5
    return (centre - spread) / (1 + z**2 / count), (centre + spread) / (1 + z**2 / count)


def davies_bouldin(vectors: Floats, labels: Sequence[str | None]) -> float | None:
    """Equation 11 with p = 2: dispersion is the root mean square distance, where scikit-learn takes the mean.

    Unlabelled rows are left out. None for fewer than two clusters, or if two have the same centre.
    """
    from scipy.sparse import csr_array

    rows = [row for row, label in enumerate(labels) if label]
    names, cluster, sizes = np.unique([labels[row] or "" for row in rows], return_inverse=True, return_counts=True)
    if len(names) < 2:
        return None
    points = torch.from_numpy(vectors[rows]).float()
    points -= points.mean(0)
    means = csr_array((1 / sizes[cluster], (cluster, np.arange(len(rows)))), dtype=np.float32)
    centres = torch.from_numpy(means @ points.numpy())
    dispersion = torch.from_numpy(means @ points.sub_(centres[cluster]).square_().sum(1).numpy()).sqrt()
    worst = []
    for chunk in torch.arange(len(names)).split(1024):
        # Two single works with one picture are 0 / 0, which says nothing either way.
        ratios = ((dispersion[chunk, None] + dispersion) / torch.cdist(centres[chunk], centres)).nan_to_num(
            0, torch.inf
        )
        ratios[torch.arange(len(chunk)), chunk] = 0
        worst.append(ratios.amax(1))
    index = torch.cat(worst).mean().item()
    return index if np.isfinite(index) else None
