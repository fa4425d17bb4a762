"""Model versions in the store: safetensors weights and JSON, so that loading one never unpickles."""

import datetime
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from morelli.collection.collection import Collection
from morelli.collection.labels import Classes
from morelli.errors import MorelliError
from morelli.models.architecture import BackboneManifest, Precision, StoredBackbone
from morelli.models.recipes import Recipe
from morelli.store.files import Store
from morelli.store.manifest import Manifest, Record

if TYPE_CHECKING:
    from morelli.models.attributes import AttributeHead

MODELS = ("mtl",)


class Scores(Record):
    """How well one attribute is predicted, on the works that have a label for it."""

    works: int
    accuracy: float
    macro_f1: float
    majority: float  # the accuracy of always giving the commonest class of the training split
    accuracy_known: float | None  # without the works whose true class is Unknown
    calibration_error: float  # the mean gap between confidence and accuracy, over ten bins


class VersionManifest(Manifest):
    model: Literal["mtl"]
    created: datetime.datetime
    recipe_name: str
    recipe: Recipe
    classes: list[Classes]
    majority: list[int]  # each attribute's commonest class in training
    backbone: BackboneManifest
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
        model, _, wanted = reference.strip().lower().partition("@")
        numbers = _published(collection, check_model(model))
        if not numbers:
            raise MorelliError(f"{collection.name} has no {model} model yet. Train one with `morelli train {model}`.")
        if wanted and wanted not in map(str, numbers):
            raise MorelliError(f"There is no {reference}. The versions of {model} are: {', '.join(map(str, numbers))}.")
        return cls._load(collection, model, int(wanted or numbers[-1]))

    @classmethod
    def all(cls, collection: Collection) -> list["Version"]:
        return [cls._load(collection, model, number) for model in MODELS for number in _published(collection, model)]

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
        head = AttributeHead(manifest.backbone.width, [classes.count for classes in manifest.classes], manifest.recipe)
        head.load_state_dict(safetensors.torch.load((self.folder / "weights.safetensors").read()))
        return head.eval()


def check_model(model: str) -> str:
    if model not in MODELS:
        raise MorelliError(f"There is no model {model!r}. There is: {', '.join(MODELS)}.")
    return model


def _published(collection: Collection, model: str) -> list[int]:
    folder = collection.folder / "models" / model
    return sorted(int(name) for name in folder.names() if name.isdigit() and (folder / name / "manifest.json").exists())
