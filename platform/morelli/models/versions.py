"""The attribute classifiers' versions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import Field

from morelli.collection.labels import Classes
from morelli.errors import MorelliError
from morelli.models.recipes import MODELS, Recipe
from morelli.models.stored import ModelManifest, StoredModel
from morelli.store.manifest import Record

if TYPE_CHECKING:
    from morelli.models.attributes import AttributeHead


class Scores(Record):
    """How well one attribute is predicted, on the works that have a label for it."""

    works: int
    accuracy: float
    macro_f1: float
    majority: float  # the accuracy of always giving the commonest class of the training split
    accuracy_known: float | None  # without the works whose true class is Unknown
    calibration_error: float  # the mean gap between confidence and accuracy, over ten bins


class VersionManifest(ModelManifest):
    recipe: Recipe
    classes: list[Classes]
    majority: list[int]  # each attribute's commonest class in training
    side_size: int = 0  # the answers or words beside the features
    vocabulary: list[str] = Field([], repr=False)  # of the captions
    evidence_authors: list[str] = Field([], repr=False)  # whom its evidence can name, in its order
    metrics: dict[str, Scores]


class Version(StoredModel[VersionManifest]):
    models = tuple(MODELS)
    manifest_type = VersionManifest

    @property
    def attributes(self) -> list[str]:
        return [classes.attribute for classes in self.manifest.classes]

    @property
    def pinned(self) -> Sequence[str]:
        return self.manifest.recipe.beside

    def load_head(self) -> "AttributeHead":
        from morelli.models.attributes import AttributeHead

        manifest = self.manifest
        counts = [classes.count for classes in manifest.classes]
        head = AttributeHead(manifest.backbone.width, counts, manifest.recipe, manifest.side_size)
        head.restore(self.weights())
        return head.eval()

    def check_needs_only_pixels(self) -> None:
        if name := self.manifest.recipe.captions:
            raise MorelliError(
                f"{self.reference} reads the column {name!r}, which a new image does not have. It can be evaluated "
                "but not served; train it with --captioner for that."
            )
