"""`evaluate`: a version's scores on one split."""

import torch

from morelli.collection.collection import Collection
from morelli.collection.rows import SPLIT_NAMES
from morelli.collection.works import Split
from morelli.errors import MorelliError
from morelli.evaluation.metrics import score_attributes
from morelli.features.stage import features_for
from morelli.models.versions import Scores, Version
from morelli.store.files import StoreRoot
from morelli.store.manifest import Record
from morelli.training.plan import labelled_examples


class Evaluation(Record):
    model: str
    version: int
    split: Split
    metrics: dict[str, Scores]


def evaluate(
    model: str = "mtl", *, split: str = "test", collection: str | None = None, store: StoreRoot = None
) -> Evaluation:
    """Score MODEL or MODEL@VERSION on the main image of each labelled work of a split."""
    if split.lower() not in SPLIT_NAMES:
        raise MorelliError(f"There is no split {split!r}. There are train, val and test.")
    name = SPLIT_NAMES[split.lower()]
    version = Version.open(Collection.open(collection, store), model)
    manifest = version.manifest
    examples = labelled_examples(version.collection.works(name), manifest.classes)
    if not examples.keys:
        raise MorelliError(f"The {name} split of {version.collection.name} has no labelled work. Try another --split.")
    probabilities = version.load_head().probabilities(torch.from_numpy(features_for(version, examples.keys)))
    metrics = score_attributes(
        manifest.classes, [task.numpy() for task in probabilities], examples.labels, manifest.majority
    )
    return Evaluation(model=manifest.model, version=version.number, split=name, metrics=metrics)
