"""What the report says about the medium."""

import io
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from morelli.collection.collection import column
from morelli.collection.curation import Exclusion
from morelli.collection.works import Split
from morelli.evaluation.media import MediaAnswers
from morelli.evaluation.metrics import confusion_of, macro_f1_interval, wilson_interval
from morelli.features.inference import Loaded, NewImages
from morelli.features.media import MediaModel
from morelli.models.media.heatmaps import overlay
from morelli.models.media.versions import MediaScores, MediaVersion
from morelli.reporting import figures
from morelli.reporting.sections import MISTAKES_SHOWN, Mistake, thumbnail


@dataclass(frozen=True)
class MediaSection:
    version: MediaVersion
    scores: MediaScores
    accuracy_interval: tuple[float, float]
    macro_f1_interval: tuple[float, float]
    works: dict[str, int]
    confusion: str
    pairs: list[tuple[str, str, float]]
    mistakes: list[tuple[Mistake, str | None]]  # each with its heat map
    exclusions: dict[str, list[Exclusion]]  # by reason


def media_section(version: MediaVersion, split: Split) -> MediaSection | None:
    if not len(version.works(split)):
        return None
    answers = MediaAnswers.of(MediaModel(version), split)
    model, rows = answers.model, np.flatnonzero(answers.truth.scored)
    truth, main = answers.truth.main[rows], answers.probabilities[0][rows]
    said, counts = main.argmax(1), confusion_of(truth, main.argmax(1), len(model.media))
    wrong = np.flatnonzero(said != truth)
    worst = wrong[np.argsort(-main[wrong].max(1), kind="stable")[:MISTAKES_SHOWN]]
    shown = answers.works.take(rows[worst])
    mistakes, loaded = [], Loaded()
    for at, work, jpeg in zip(
        worst, shown.to_pylist(), version.collection.images.read(column(shown, "_key")), strict=True
    ):
        answer, heatmap = model.media[said[at]], None
        if model.recipe.head != "fc":
            heat = model.heat(NewImages([jpeg], loaded, keep_tokens=True), answer)
            heatmap = thumbnail(overlay(Image.open(io.BytesIO(jpeg)), heat))
        title = work["title"] or work["id"]
        mistakes.append((Mistake(thumbnail(jpeg), title, work["technique"], answer, main[at].max()), heatmap))
    exclusions = defaultdict(list)
    for exclusion in version.exclusions():
        exclusions[exclusion.reason].append(exclusion)
    return MediaSection(
        version=version,
        scores=answers.scores(),
        accuracy_interval=wilson_interval(float((said == truth).mean()), len(truth)),
        macro_f1_interval=macro_f1_interval(said, truth),
        works=dict(zip(model.media, counts.sum(1).tolist(), strict=True)),
        confusion=figures.confusion(counts, model.media),
        pairs=confused_pairs(counts, model.media),
        mistakes=mistakes,
        exclusions=dict(sorted(exclusions.items(), key=lambda item: -len(item[1]))),
    )


def confused_pairs(counts: NDArray[np.int64], media: Sequence[str]) -> list[tuple[str, str, float]]:
    """As in the paper: the share of one's works that are taken for the other, plus the reverse. The worst first."""
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    pairs = itertools.combinations(np.flatnonzero(counts.sum(1)).tolist(), 2)
    return sorted(((media[a], media[b], shares[a, b] + shares[b, a]) for a, b in pairs), key=lambda pair: -pair[2])
