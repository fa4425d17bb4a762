"""A run of any model: from its plan, through Ray Train, to a version in the store."""

import datetime
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import safetensors.torch
from torch import Tensor

from morelli import cluster
from morelli.collection.collection import Collection
from morelli.collection.curation import Exclusion
from morelli.errors import MorelliError
from morelli.features.stage import PROBES_FILE, Embedded, embed, embed_collection
from morelli.models.architecture import StoredBackbone
from morelli.models.network import Network
from morelli.models.pretrained import stored_backbone
from morelli.models.settings import Settings
from morelli.models.stored import WEIGHTS_FILE, ModelManifest, StoredModel
from morelli.store.files import Store, digest
from morelli.store.manifest import Manifest, Record
from morelli.store.shards import Shards
from morelli.training.loop import Epoch, best_epoch
from morelli.training.plan import Plan

R = TypeVar("R", bound=Settings)
V = TypeVar("V", bound=StoredModel[ModelManifest])


class Trained(Record):
    model: str
    version: int
    metrics: dict[str, Any]  # the model's own kind of scores, on the validation split
    best_epoch: int
    notes: list[str]
    excluded: list[Exclusion]  # the works that a media model leaves out

    @classmethod
    def of(cls, version: StoredModel[ModelManifest], notes: list[str]) -> "Trained":
        manifest = version.manifest
        facts = {"metrics": manifest.metrics, "best_epoch": manifest.best_epoch, "excluded": version.exclusions()}
        return cls.model_validate({"model": manifest.model, "version": version.number, "notes": notes, **facts})


class RunManifest(Manifest):
    model: str
    recipe_name: str
    recipe: Any


@dataclass(frozen=True)
class Fitted:
    """What the step loop left, with the backbone that it belongs on."""

    plan: Any
    head: Any
    backbone: StoredBackbone
    embedded: Embedded
    run: str
    best_epoch: int


class Run(ABC, Generic[R, V]):
    """Making one reads the collection's table and refuses what cannot be trained. The long stages come in `train`."""

    version_type: ClassVar[Any]
    notes: list[str]  # what was left out, and why
    excluded: list[Exclusion] = []

    def __init__(self, collection: Collection, model: str, recipe_name: str, recipe: R) -> None:
        self.collection, self.model, self.recipe_name, self.recipe = collection, model, recipe_name, recipe

    @property
    @abstractmethod
    def data_fingerprint(self) -> str:
        """Changes only with what training sees, so a corrected title does not call for a new classifier."""

    @property
    @abstractmethod
    def batch_size(self) -> int: ...

    @abstractmethod
    def complete_plan(self, folder: Store, device: cluster.Device) -> tuple[Plan[R], list[Shards]]:
        """The plan, and the shards of whatever it needs beside the images' own. Those may be written into `folder`."""

    @abstractmethod
    def finish(self, fitted: Fitted) -> V:
        """Calibrate, score and `publish`."""

    def keys_to_finish(self, plan: Any) -> Sequence[str]:
        """The images whose features `finish` needs from a backbone that has just been trained."""
        return list(plan.validation.keys)

    @cached_property
    def backbone(self) -> StoredBackbone:
        return stored_backbone(self.collection.store, self.recipe.backbone, self.recipe.backbone_taps)

    @cached_property
    def fingerprint(self) -> str:
        return digest([self.model, self.recipe.model_dump(), self.data_fingerprint, self.backbone.manifest.key])[:12]

    def earlier_versions(self) -> list[V]:
        """Those of the same recipe on the same data."""
        versions = self.version_type.all(self.collection)
        return [version for version in versions if version.manifest.run.startswith(self.fingerprint)]

    def embed(self, device: cluster.Device) -> Embedded:
        return embed_collection(self.collection, self.backbone, device)

    def reuse(self, device: cluster.Device) -> tuple[V, int] | None:
        """As `train`, if it has been done before. Works without labels may still be new to the cache."""
        if not (earlier := self.earlier_versions()):
            return None
        return earlier[-1], 0 if self.recipe.train_blocks else self.embed(device).count

    def train(self, workers: int | None, device: cluster.Device) -> tuple[V, int]:
        """The new version, and how many images went into the feature cache for it."""
        cluster.connect()
        from morelli.training import distributed  # Ray reads its settings on import, so only after `connect`

        placement = distributed.place(workers, device, self.batch_size)
        embedded = None if self.recipe.train_blocks else self.embed(device)
        folder = self.start(embedded)
        plan, beside = self.complete_plan(folder / "inputs", device)
        data = [embedded.cache if embedded else self.collection.images, *beside]
        state = distributed.fit(plan, self.backbone, data, folder, placement)
        fitted = self._fitted(plan, state, embedded, folder.name, device)
        version = self.finish(fitted)
        for name in ("checkpoints", "inputs"):
            (folder / name).remove()
        return version, fitted.embedded.count

    def start(self, embedded: Embedded | None) -> Store:
        """The run's folder. The same name resumes, and counts the finished runs so that a command can train anew."""
        name = f"{self.fingerprint}-{embedded.precision if embedded else 'images'}-{len(self.earlier_versions())}"
        folder = self.collection.folder / "runs" / name
        RunManifest(model=self.model, recipe_name=self.recipe_name, recipe=self.recipe).save(folder / "manifest.json")
        return folder

    def _fitted(
        self, plan: Plan[R], state: dict[str, Any], embedded: Embedded | None, run: str, device: cluster.Device
    ) -> Fitted:
        history, backbone = [Epoch(**epoch) for epoch in state["history"]], self.backbone
        if not math.isfinite(history[-1].loss + history[-1].validation_loss):
            raise MorelliError(f"Training diverged in epoch {len(history)}. Lower the learning rates.")
        model = Network(plan.new_head(backbone.manifest), None if embedded else backbone.load())
        model.load_state_dict(state["best_weights"])
        state.clear()
        if model.backbone is not None:  # from here on it is one more frozen backbone, served and cached like any other
            backbone = StoredBackbone.save(self.collection.store, model.backbone)
        embedded = embedded or embed(self.collection.images, self.keys_to_finish(plan), backbone, device)
        return Fitted(plan, model.head.eval(), backbone, embedded, run, best_epoch(history).epoch)

    def publish(self, fitted: Fitted, weights: Mapping[str, Tensor], files: Mapping[str, bytes], **facts: Any) -> V:
        tensors = safetensors.torch.save({name: value.contiguous() for name, value in weights.items()})
        files = {WEIGHTS_FILE: tensors, PROBES_FILE: fitted.embedded.probes_file(), **files}
        version: V = self.version_type.publish(self.collection, self.manifest(fitted, **facts), files)
        return version

    def manifest(self, fitted: Fitted, **facts: Any) -> Any:
        """`facts` are the fields that only this model's manifest has."""
        shared = {
            "model": self.model,
            "created": datetime.datetime.now(datetime.UTC),
            "recipe_name": self.recipe_name,
            "recipe": self.recipe,
            "backbone": fitted.backbone.manifest,
            "precision": fitted.embedded.precision,
            "data_fingerprint": self.data_fingerprint,
            "run": fitted.run,
            "best_epoch": fitted.best_epoch,
        }
        return self.version_type.manifest_type(**shared | facts)
