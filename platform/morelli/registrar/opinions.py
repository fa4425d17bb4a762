"""A model's opinion of every work in a collection, never from a model that was taught that work's label."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import safetensors.numpy
from numpy.typing import NDArray

from morelli.collection.collection import column
from morelli.collection.labels import MISSING, Classes
from morelli.evaluation.calibration import calibrate
from morelli.features.media import MediaModel
from morelli.features.runtime import Features
from morelli.features.side import joined, side_inputs
from morelli.models.media.versions import MediaVersion
from morelli.models.versions import Version
from morelli.progress import progress
from morelli.store.files import digest
from morelli.training.batches import Examples
from morelli.training.classifier_plan import ClassifierPlan, encode_labels
from morelli.training.local import fit_locally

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
    is_unseen: NDArray[np.bool_] | bool = True  # by the model that gave the opinion


def opinions(version: Version, works: pa.Table, features: Features, top: int) -> dict[str, Opinions]:
    """The version's own answers; but for training works, those of plain heads trained on the other folds."""
    classes = version.manifest.classes
    examples, splits = encode_labels(works, classes), np.array(column(works, "split"))
    groups = column(works, "_group")
    side = side_inputs(version.collection, works, version.manifest.recipe, version.manifest.vocabulary)
    examples = dataclasses.replace(examples, side=side)
    content = [list(examples.keys), digest(examples.labels.tobytes() + side.tobytes()), splits.tolist(), groups, top]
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


def medium_opinions(version: MediaVersion, works: pa.Table) -> Opinions:
    """The version's own answers throughout, so they serve for suggestions, and not to doubt a label."""
    classes = Classes(attribute="medium", known=tuple(version.manifest.media), has_unknown=False)
    labels = classes.encode([version.media_set.read(text).main for text in column(works, "technique")])
    main, _ = MediaModel(version).of_works(works)
    best, own = np.argsort(-main, kind="stable"), main[np.arange(len(main)), labels.clip(0)] * (labels >= 0)
    is_unseen = ~np.isin(column(works, "id"), column(version.works("train"), "id"))
    return Opinions(version.reference, classes, labels, best, np.take_along_axis(main, best, 1), own, is_unseen)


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

    # Without the graph, which holds every training work's labels.
    recipe = version.manifest.recipe.model_copy(update={"train_blocks": 0, "graph_weight": 0, "evidence": False})
    held_out = np.flatnonzero(labelled & (splits == "val")).tolist()
    plan = ClassifierPlan(recipe, examples, examples.take(held_out), classes, [], version.manifest.side_size)
    data = {key: vector.data for key, vector in zip(examples.keys, features, strict=True)}
    with progress("Checking the catalog, fold by fold", FOLDS + 1) as advance:
        for fold in range(-1, FOLDS):
            rows, others = np.flatnonzero(folds == fold), np.flatnonzero(taught & (folds != fold)).tolist()
            if fold < 0 or not (len(rows) and others):
                head = version.load_head()
            else:
                rest = dataclasses.replace(plan, training=examples.take(others))
                head = fit_locally(rest, version.backbone, data)
                calibrate(head, joined(features[held_out], plan.validation.side), plan.validation.labels)
            for chunk in (rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)):
                for at, probabilities in enumerate(head.probabilities(joined(features[chunk], examples.side[chunk]))):
                    ranked, labels = probabilities.topk(min(top, classes[at].count)), examples.labels[chunk, at]
                    arrays[f"{at}.best"][chunk], arrays[f"{at}.top"][chunk] = ranked.indices, ranked.values
                    arrays[f"{at}.own"][chunk] = probabilities.numpy()[np.arange(len(chunk)), labels.clip(0)] * (
                        labels >= 0
                    )
            advance(1)
    return arrays
