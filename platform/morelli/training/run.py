"""A run of any model: from its plan, through Ray Train, to a version in the store."""

import datetime
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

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
from morelli.models.stored import ModelManifest, StoredModel
from morelli.store.files import Store, digest
from morelli.store.leases import alone, working
from morelli.store.manifest import Record
from morelli.store.shards import Shards
from morelli.store.tensors import WEIGHTS_FILE, weights_bytes
from morelli.training.checkpoints import load_checkpoint
from morelli.training.history import Epoch, best_epoch
from morelli.training.journal import INPUTS, RunManifest
from morelli.training.placement import check_placeable, place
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
    excluded: Sequence[Exclusion] = ()

    def __init__(self, collection: Collection, model: str, recipe_name: str, recipe: R, device: cluster.Device) -> None:
        self.collection, self.model, self.recipe_name, self.recipe = collection, model, recipe_name, recipe
        self.device = device

    @property
    @abstractmethod
    def data_fingerprint(self) -> str:
        """Changes only with what training sees, so a corrected title does not call for a new classifier."""

    @property
    @abstractmethod
    def batch_size(self) -> int: ...

    @abstractmethod
    def complete_plan(self, folder: Store) -> tuple[Plan[R], list[Shards]]:
        """The plan, and the shards of whatever it needs beside the images' own. Those may be written into `folder`."""

    @abstractmethod
    def finish(self, fitted: Fitted) -> V:
        """Calibrate, score and `publish`."""

    @property
    def task_weights(self) -> dict[str, float]:
        """The λ of each task that has one."""
        return {}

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

    def embed(self) -> Embedded:
        return embed_collection(self.collection, self.backbone, self.device)

    def reuse(self) -> tuple[V, int] | None:
        """As `train`, if it has been done before. Works without labels may still be new to the cache."""
        if not (earlier := self.earlier_versions()):
            return None
        return earlier[-1], 0 if self.recipe.train_blocks else self.embed().count

    def train(self, workers: int | None) -> tuple[V, int]:
        """The new version, and how many images went into the feature cache for it."""
        with working(self.collection.store, self.collection.name, "train"):
            return self._train(workers)

    def _train(self, workers: int | None) -> tuple[V, int]:
        check_placeable(workers, self.device, self.batch_size)
        embedded = None if self.recipe.train_blocks else self.embed()
        with self.attempt(embedded) as folder:
            plan, data = self.inputs(folder, embedded)
            placement = place(workers, self.device, self.batch_size)
            from morelli.training import distributed  # Ray reads its settings on import, so only once it is connected

            distributed.fit(plan, self.backbone, data, folder, placement)
            fitted = self.fitted(plan, folder, embedded, folder.name)
            return self.finish(fitted), fitted.embedded.count

    def inputs(self, folder: Store, embedded: Embedded | None) -> tuple[Plan[R], list[Shards]]:
        """The plan, and all the shards that its examples lie in."""
        plan, beside = self.complete_plan(folder / INPUTS)
        return plan, [embedded.cache if embedded else self.collection.images, *beside]

    @contextmanager
    def attempt(self, embedded: Embedded | None) -> Iterator[Store]:
        """The run's folder: the first of its name that is neither finished nor in use. So the same command resumes."""
        collection, stem = self.collection, f"{self.fingerprint}-{embedded.precision if embedded else 'images'}"
        for number in itertools.count():
            folder = collection.folder / "runs" / f"{stem}-{number}"
            with alone(collection.store, collection.name, folder.name) as is_free:
                if not is_free or RunManifest.is_finished(folder):
                    continue
                if any(version.manifest.run == folder.name for version in self.earlier_versions()):
                    continue  # it was killed just after it had published
                facts = {"model": self.model, "recipe_name": self.recipe_name, "backbone": self.backbone.manifest.key}
                with RunManifest(recipe=self.recipe, **facts).recording(folder):
                    yield folder
                return

    def fitted(self, plan: Plan[R], folder: Store, embedded: Embedded | None, run: str) -> Fitted:
        """From the last checkpoint in a folder."""
        state = load_checkpoint(folder)
        assert state
        history, backbone = [Epoch(**epoch) for epoch in state["history"]], self.backbone
        if history[-1].has_diverged:
            raise MorelliError(f"Training diverged in epoch {len(history)}. Lower the learning rates.")
        model = Network(plan.new_head(backbone.manifest), None if embedded else backbone.load())
        model.load_state_dict(state["best_weights"])
        state.clear()
        if model.backbone is not None:  # from here on it is one more frozen backbone, served and cached like any other
            backbone = StoredBackbone.save(self.collection.store, model.backbone)
        embedded = embedded or embed(self.collection.images, self.keys_to_finish(plan), backbone, self.device)
        return Fitted(plan, model.head.eval(), backbone, embedded, run, best_epoch(history).epoch)

    def publish(self, fitted: Fitted, weights: Mapping[str, Tensor], files: Mapping[str, bytes], **facts: Any) -> V:
        files = {WEIGHTS_FILE: weights_bytes(weights), PROBES_FILE: fitted.embedded.probes_file(), **files}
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
