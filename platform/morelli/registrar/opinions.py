"""A model's opinion of every work in a collection, never from a model that was taught that work's label."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import safetensors.numpy
import torch
from numpy.typing import NDArray

from morelli.collection.collection import column
from morelli.collection.labels import MISSING, Classes
from morelli.features.runtime import Features
from morelli.models.versions import Version
from morelli.progress import progress
from morelli.store.files import digest
from morelli.training.batches import Examples
from morelli.training.local import fit_locally
from morelli.training.plan import Plan, encode_labels

FOLDS = 5
CHUNK = 4096


@dataclass(frozen=True)
class Opinions:
    """About one attribute, with a row for each work."""

    reference: str
    classes: Classes
    labels: NDArray[np.int64]  # the catalog's
    best: NDArray[np.int64]  # the most probable classes, in order
    probabilities: NDArray[np.float32]  # of those
    label_probability: NDArray[np.float32]  # of the catalog's label


def opinions(version: Version, works: pa.Table, features: Features, top: int) -> dict[str, Opinions]:
    """The version's own answers; but for training works, those of a like model trained on the other folds."""
    classes = version.manifest.classes
    examples, splits = encode_labels(works, classes), np.array(column(works, "split"))
    groups = column(works, "_group")
    content = [list(examples.keys), digest(examples.labels.tobytes()), splits.tolist(), groups, top]
    cache = version.folder / "opinions" / f"{digest(content)}.safetensors"
    if not cache.exists():
        cache.write(safetensors.numpy.save(_compute(version, examples, splits, groups, features, top)))
    arrays = safetensors.numpy.load(cache.read())
    return {
        task.attribute: Opinions(
            version.reference,
            task,
            examples.labels[:, at],
            *(arrays[f"{at}.{part}"] for part in ("best", "top", "own")),
        )
        for at, task in enumerate(classes)
    }


def _compute(
    version: Version, examples: Examples, splits: NDArray[np.str_], groups: Sequence[int], features: Features, top: int
) -> dict[str, NDArray[np.generic]]:
    classes, count = version.manifest.classes, len(examples.keys)
    labelled = (examples.labels != MISSING).any(1)
    taught = labelled & (splits == "train")
    # Copies of a picture share a fold, or one would give the other away.
    _, group_of = np.unique(np.asarray(groups)[taught], return_inverse=True)
    folds = np.full(count, -1)
    folds[taught] = np.random.default_rng(0).permutation(group_of.max(initial=0) + 1)[group_of] % FOLDS
    arrays: dict[str, NDArray[np.generic]] = {}
    for at, task in enumerate(classes):
        shape = (count, min(top, task.count))
        arrays |= {f"{at}.best": np.zeros(shape, np.int64), f"{at}.top": np.zeros(shape, np.float32)}
        arrays[f"{at}.own"] = np.zeros(count, np.float32)

    recipe = version.manifest.recipe.model_copy(update={"train_blocks": 0})
    validation = examples.take(np.flatnonzero(labelled & (splits == "val")).tolist())
    plan = Plan(recipe, classes, examples, validation, notes=[])
    with progress("Checking the catalog, fold by fold", FOLDS + 1) as advance:
        for fold in range(-1, FOLDS):
            rows, others = np.flatnonzero(folds == fold), np.flatnonzero(taught & (folds != fold)).tolist()
            if fold < 0 or not (len(rows) and others):
                head = version.load_head()
            else:
                rest = dataclasses.replace(plan, training=examples.take(others))
                head = fit_locally(rest, version.backbone, dict(zip(examples.keys, features, strict=True)))
            for chunk in (rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)):
                for at, probabilities in enumerate(head.probabilities(torch.from_numpy(features[chunk]))):
                    ranked, labels = probabilities.topk(min(top, classes[at].count)), examples.labels[chunk, at]
                    arrays[f"{at}.best"][chunk], arrays[f"{at}.top"][chunk] = ranked.indices, ranked.values
                    arrays[f"{at}.own"][chunk] = probabilities.numpy()[np.arange(len(chunk)), labels.clip(0)] * (
                        labels >= 0
                    )
            advance(1)
    return arrays
