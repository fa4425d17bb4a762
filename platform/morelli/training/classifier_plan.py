"""What a classifier will learn, and from which works."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from morelli.collection.collection import Collection, column
from morelli.collection.columns import field_name
from morelli.collection.labelled import label_matrix, labelled
from morelli.collection.labels import Classes
from morelli.errors import MorelliError
from morelli.models.architecture import BackboneManifest
from morelli.models.attributes import AttributeHead
from morelli.models.recipes import SINGLE_TASK, Recipe
from morelli.store.files import digest
from morelli.training.batches import Examples
from morelli.training.objectives import Classification
from morelli.training.plan import NothingToLearn, Plan


@dataclass(frozen=True)
class ClassifierPlan(Plan[Recipe]):
    classes: list[Classes]
    notes: list[str]  # what was left out, and why
    side_size: int = 0

    measure: ClassVar[str] = "mean accuracy"

    @property
    def parts(self) -> list[str]:
        return [classes.attribute for classes in self.classes]

    @property
    def weights(self) -> list[float]:
        return self.recipe.task_weights(self.parts)

    @property
    def data_fingerprint(self) -> str:
        parts = [[list(part.keys), digest(part.labels.tobytes())] for part in (self.training, self.validation)]
        return digest([parts, [classes.model_dump() for classes in self.classes]])

    def new_head(self, backbone: BackboneManifest) -> AttributeHead:
        return AttributeHead(backbone.width, [classes.count for classes in self.classes], self.recipe, self.side_size)

    def objective(self) -> Classification:
        return Classification(self.recipe, self.weights)


def plan_run(collection: Collection, model: str, recipe: Recipe) -> ClassifierPlan:
    """Class lists come from the training split alone. Training sees all views of a work; validation, the first."""
    available = collection.manifest.attributes
    wanted = list(dict.fromkeys(map(field_name, recipe.attributes))) or available
    if unknown := [name for name in wanted if name not in available]:
        raise MorelliError(
            f"{collection.name} has no attribute {unknown[0]!r}, only {', '.join(available)}. To learn another column, "
            "name it with --attribute when you ingest."
        )
    works, validation = collection.works("train"), collection.works("val")
    learnable, notes = [], []
    for name in wanted:
        labels = column(works, name)
        classes = Classes.from_training(name, labels, recipe.min_class_works)
        if reason := _obstacle(classes, labels, column(validation, name), recipe.min_class_works):
            notes.append(f"{name} is left out: {reason}.")
        else:
            learnable.append(classes)
    if not learnable:
        raise NothingToLearn(" ".join(["No model can be trained.", *notes]))
    if notes and recipe.attributes:
        raise MorelliError(" ".join(notes).replace("is left out", "cannot be learned"))
    if model in SINGLE_TASK and len(learnable) > 1:
        learnable, notes = (
            learnable[:1],
            [f"This {model} model learns {learnable[0].attribute}; --attribute chooses another."],
        )
    recipe.task_weights([classes.attribute for classes in learnable])  # refuse wrong lambdas before any long stage
    training, validation = (encode_labels(part, learnable) for part in run_works(collection, learnable))
    return ClassifierPlan(recipe, training, validation, learnable, notes)


def run_works(collection: Collection, classes: Sequence[Classes]) -> tuple[pa.Table, pa.Table]:
    """The rows behind a plan's training and validation examples."""
    training = collection.views.filter(pc.field("split") == "train")
    return labelled(training, classes), labelled(collection.works("val"), classes)


def _obstacle(
    classes: Classes, training: Sequence[str | None], validation: Sequence[str | None], min_works: int
) -> str | None:
    labels = [label for label in training if label]
    if not labels:
        return "no training work has a label for it"
    if len(set(labels)) == 1:
        return f"all its training labels are the same, {labels[0]!r}"
    rest = sum(label != classes.known[0] for label in labels) if classes.known else 0
    if rest < min_works:
        return (
            f"{'only one' if classes.known else 'none'} of its {len(set(labels)):,} labels has the {min_works} "
            "training works that a class needs (--min-class-works lowers that)"
        )
    return None if any(validation) else "no validation work has a label for it"


def encode_labels(works: pa.Table, classes: Sequence[Classes]) -> Examples:
    return Examples.of(column(works, "_key"), label_matrix(works, classes))
