"""Model versions in the store: safetensors weights and JSON, so that loading one never unpickles."""

import datetime
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import Field

from morelli.collection.collection import Collection
from morelli.collection.labels import Classes
from morelli.errors import MorelliError
from morelli.models.architecture import BackboneManifest, Precision, StoredBackbone
from morelli.models.recipes import MODELS, Model, Recipe, model_named
from morelli.store.files import Store
from morelli.store.manifest import Manifest, Record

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


class VersionManifest(Manifest):
    model: Model
    created: datetime.datetime
    recipe_name: str
    recipe: Recipe
    classes: list[Classes]
    majority: list[int]  # each attribute's commonest class in training
    backbone: BackboneManifest
    side_size: int = 0  # the answers or words beside the features
    vocabulary: list[str] = Field([], repr=False)  # of the captions
    precision: Precision
    data_fingerprint: str
    run: str
    best_epoch: int
    metrics: dict[str, Scores]  # on the validation split


@dataclass(frozen=True)
class Version:
    collection: Collection
    number: int
    manifest: VersionManifest

    @property
    def reference(self) -> str:
        return f"{self.manifest.model}@{self.number}"

    @property
    def folder(self) -> Store:
        return self.collection.folder / "models" / self.manifest.model / str(self.number)

    @property
    def attributes(self) -> list[str]:
        return [classes.attribute for classes in self.manifest.classes]

    @property
    def backbone(self) -> StoredBackbone:
        return StoredBackbone(self.collection.store, self.manifest.backbone)

    @classmethod
    def open(cls, collection: Collection, reference: str) -> "Version":
        """MODEL@VERSION; or MODEL alone, for its newest version."""
        name, _, wanted = reference.strip().partition("@")
        numbers = _published(collection, model := model_named(name))
        if not numbers:
            raise MorelliError(f"{collection.name} has no {model} model yet. Train one with `morelli train {model}`.")
        if wanted and wanted not in map(str, numbers):
            raise MorelliError(f"There is no {reference}. The versions of {model} are: {', '.join(map(str, numbers))}.")
        return cls._load(collection, model, int(wanted or numbers[-1]))

    @classmethod
    def all(cls, collection: Collection) -> list["Version"]:
        """Oldest first."""
        versions = [
            cls._load(collection, model, number) for model in MODELS for number in _published(collection, model)
        ]
        return sorted(versions, key=lambda version: version.manifest.created)

    @classmethod
    def _load(cls, collection: Collection, model: str, number: int) -> "Version":
        file = collection.folder / "models" / model / str(number) / "manifest.json"
        return cls(collection, number, VersionManifest.load(file))

    @classmethod
    def publish(cls, collection: Collection, manifest: VersionManifest, files: dict[str, bytes]) -> "Version":
        """Take the next free number, even if another run wants it too, and write the manifest last."""
        folder = collection.folder / "models" / manifest.model
        number = max((int(name) for name in folder.names() if name.isdigit()), default=0) + 1
        while not (folder / str(number) / "claim").claim():
            number += 1
        version = cls(collection, number, manifest)
        for name, data in files.items():
            (version.folder / name).write(data)
        manifest.save(version.folder / "manifest.json")
        return version

    def load_head(self) -> "AttributeHead":
        import safetensors.torch

        from morelli.models.attributes import AttributeHead

        manifest = self.manifest
        counts = [classes.count for classes in manifest.classes]
        head = AttributeHead(manifest.backbone.width, counts, manifest.recipe, manifest.side_size)
        head.restore(safetensors.torch.load((self.folder / "weights.safetensors").read()))
        return head.eval()

    def check_needs_only_pixels(self) -> None:
        if name := self.manifest.recipe.captions:
            raise MorelliError(
                f"{self.reference} reads the column {name!r}, which a new image does not have. It can be evaluated "
                "but not served; train it with --captioner for that."
            )


def _published(collection: Collection, model: str) -> list[int]:
    folder = collection.folder / "models" / model
    return sorted(int(name) for name in folder.names() if name.isdigit() and (folder / name / "manifest.json").exists())
