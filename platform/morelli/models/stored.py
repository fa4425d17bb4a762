"""What all model versions share in the store: a number, safetensors weights and JSON. Loading never unpickles."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from morelli.collection.collection import Collection
from morelli.collection.curation import Exclusion
from morelli.errors import MorelliError
from morelli.models.architecture import BackboneManifest, Precision, StoredBackbone
from morelli.models.recipes import model_named
from morelli.models.settings import Settings
from morelli.store.files import Store
from morelli.store.manifest import Manifest
from morelli.store.tensors import read_weights

if TYPE_CHECKING:
    from torch import Tensor


class ModelManifest(Manifest):
    model: str
    created: datetime.datetime
    recipe_name: str
    recipe: Settings
    backbone: BackboneManifest
    precision: Precision
    data_fingerprint: str
    run: str
    best_epoch: int
    metrics: Mapping[str, Any]  # on the validation split


M = TypeVar("M", bound=ModelManifest, covariant=True)


@dataclass(frozen=True)
class StoredModel(Generic[M]):
    collection: Collection
    number: int
    manifest: M
    models: ClassVar[tuple[str, ...]]
    manifest_type: ClassVar[Any]

    @property
    def reference(self) -> str:
        return f"{self.manifest.model}@{self.number}"

    @property
    def folder(self) -> Store:
        return self.collection.folder / "models" / self.manifest.model / str(self.number)

    @property
    def backbone(self) -> StoredBackbone:
        return StoredBackbone(self.collection.store, self.manifest.backbone)

    @classmethod
    def open(cls, collection: Collection, reference: str) -> Self:
        """MODEL@VERSION; or MODEL alone, for its newest version."""
        model, wanted = model_of(reference), reference.strip().partition("@")[2]
        if model not in cls.models:
            raise MorelliError(f"{reference} cannot be used here. Name a version of {', '.join(cls.models)}.")
        if not (numbers := _published(collection, model)):
            raise MorelliError(f"{collection.name} has no {model} model yet. Train one with `morelli train {model}`.")
        if wanted and wanted not in map(str, numbers):
            raise MorelliError(f"There is no {reference}. The versions of {model} are: {', '.join(map(str, numbers))}.")
        return cls._load(collection, model, int(wanted or numbers[-1]))

    @classmethod
    def all(cls, collection: Collection) -> list[Self]:
        """Oldest first."""
        versions = [
            cls._load(collection, model, number) for model in cls.models for number in _published(collection, model)
        ]
        return sorted(versions, key=lambda version: version.manifest.created)

    @classmethod
    def _load(cls, collection: Collection, model: str, number: int) -> Self:
        file = collection.folder / "models" / model / str(number) / "manifest.json"
        return cls(collection, number, cls.manifest_type.load(file))

    @classmethod
    def publish(cls, collection: Collection, manifest: Any, files: Mapping[str, bytes]) -> Self:
        """Take the next free number, even if another run wants it too, and write the manifest last."""
        version = cls(collection, (collection.folder / "models" / manifest.model).claim_number(), manifest)
        for name, data in files.items():
            (version.folder / name).write(data)
        manifest.save(version.folder / "manifest.json")
        return version

    @property
    def pinned(self) -> Sequence[str]:
        """The other versions that this one cannot answer without."""
        return ()

    def exclusions(self) -> list[Exclusion]:
        return []

    def weights(self) -> dict[str, "Tensor"]:
        return read_weights(self.folder)


def model_of(reference: str) -> str:
    return model_named(reference.strip().partition("@")[0])


def _published(collection: Collection, model: str) -> list[int]:
    return (collection.folder / "models" / model).published_numbers()
