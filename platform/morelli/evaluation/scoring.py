"""A classifier's scores on one split."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from morelli.collection.collection import Collection, column
from morelli.collection.copies import copy_pairs
from morelli.collection.labelled import label_matrix, labelled
from morelli.collection.works import SPLIT_NAMES, Split
from morelli.errors import MorelliError
from morelli.evaluation.metrics import Floats, Labels, score_attributes
from morelli.features.cache import cached_features
from morelli.features.duplicates import near_duplicates
from morelli.features.side import inputs_for
from morelli.models.versions import Scores, Version


@dataclass(frozen=True)
class Answers:
    """A version's probabilities for some labelled works."""

    version: Version
    works: pa.Table
    probabilities: list[Floats]

    @cached_property
    def labels(self) -> Labels:
        return label_matrix(self.works, self.version.manifest.classes)

    def scores(self) -> dict[str, Scores]:
        manifest = self.version.manifest
        return score_attributes(manifest.classes, self.probabilities, self.labels, manifest.majority)

    def without_copies_in_training(self) -> "Answers":
        copied = copied_from_training(self.version.collection)
        rows = np.flatnonzero([id not in copied for id in column(self.works, "id")])
        return Answers(self.version, self.works.take(rows), [task[rows] for task in self.probabilities])


def split_named(split: str) -> Split:
    if split.lower() not in SPLIT_NAMES:
        raise MorelliError(f"There is no split {split!r}. There are train, val and test.")
    return SPLIT_NAMES[split.lower()]


def answer_split(version: Version, split: Split) -> Answers:
    works = labelled(version.collection.works(split), version.manifest.classes)
    if not len(works):
        raise MorelliError(f"The {split} split of {version.collection.name} has no labelled work. Try another --split.")
    return Answers(
        version, works, [task.numpy() for task in version.load_head().probabilities(inputs_for(version, works))]
    )


def copied_from_training(collection: Collection, trained: set[str] | None = None) -> set[str]:
    """The ids of the works that have a near-duplicate among the training works.

    Every version is judged by the same features, where the store has any of the whole collection; else by hashes alone.
    """
    views = collection.views
    ids, trained = column(views, "id"), trained or set(column(collection.works("train"), "id"))
    features, hashes = cached_features(collection.store, column(views, "_key")), views["_hash"].to_numpy()
    pairs = (
        copy_pairs(hashes).tolist() if features is None else [pair[:2] for pair in near_duplicates(features, hashes)]
    )
    return {ids[a] for pair in pairs for a, b in (pair, pair[::-1]) if ids[b] in trained and ids[a] != ids[b]}
