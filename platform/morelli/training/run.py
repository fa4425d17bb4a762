"""`train`: from a collection and a recipe to a calibrated model version in the store."""

import datetime
import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch

from morelli import cluster
from morelli.collection.collection import Collection
from morelli.errors import MorelliError
from morelli.evaluation.metrics import calibrate, score_attributes
from morelli.features.cache import read_features
from morelli.features.stage import PROBES_FILE, Embedded, embed, embed_collection, probes_file
from morelli.models import recipes
from morelli.models.architecture import StoredBackbone
from morelli.models.attributes import AttributeModel
from morelli.models.pretrained import stored_backbone
from morelli.models.versions import Scores, Version, VersionManifest, check_model
from morelli.store.files import StoreRoot, digest
from morelli.store.manifest import Manifest, Record
from morelli.training.loop import Epoch, best_epoch
from morelli.training.plan import Plan, plan_run


class Trained(Record):
    model: str
    version: int
    metrics: dict[str, Scores]  # on the validation split
    best_epoch: int
    notes: list[str]

    @classmethod
    def of(cls, version: Version, notes: list[str]) -> "Trained":
        manifest = version.manifest
        facts = {"metrics": manifest.metrics, "best_epoch": manifest.best_epoch}
        return cls.model_validate({"model": manifest.model, "version": version.number, "notes": notes, **facts})


class RunManifest(Manifest):
    model: str
    recipe_name: str
    recipe: recipes.Recipe


def train(
    model: str = "mtl",
    *,
    collection: str | None = None,
    store: StoreRoot = None,
    recipe: str = "default",
    config: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    device: cluster.Device = "auto",
    **settings: Any,
) -> Trained:
    """Train a new version, or finish the run that the same call began. `settings` are those of Recipe."""
    check_model(model)
    resolved = recipes.resolve(recipe, config, settings)
    run = Run.prepare(Collection.open(collection, store), recipe, resolved)
    return Trained.of(run.train(workers, device)[0], run.plan.notes)


@dataclass(frozen=True)
class Run:
    collection: Collection
    recipe_name: str
    plan: Plan
    backbone: StoredBackbone

    @classmethod
    def prepare(cls, collection: Collection, recipe_name: str, recipe: recipes.Recipe) -> "Run":
        plan = plan_run(collection, recipe)
        return cls(collection, recipe_name, plan, stored_backbone(collection.store, recipe.backbone, recipe.taps))

    @property
    def fingerprint(self) -> str:
        return digest([self.plan.recipe.model_dump(), self.plan.data_fingerprint, self.backbone.manifest.key])[:12]

    def earlier_versions(self) -> list[Version]:
        """Those of the same recipe on the same data."""
        fingerprint = self.fingerprint
        return [version for version in Version.all(self.collection) if version.manifest.run.startswith(fingerprint)]

    def reuse(self, device: cluster.Device) -> tuple[Version, int] | None:
        """As `train`, if it has been done before. Works without labels may still be new to the cache."""
        if not (earlier := self.earlier_versions()):
            return None
        frozen = not self.plan.recipe.train_blocks
        return earlier[-1], embed_collection(self.collection, self.backbone, device).count if frozen else 0

    def train(self, workers: int | None, device: cluster.Device) -> tuple[Version, int]:
        """The new version, and how many images went into the feature cache for it."""
        cluster.connect()
        from morelli.training import distributed  # Ray reads its settings on import, so only after `connect`

        plan, backbone = self.plan, self.backbone
        placement = distributed.place(workers, device, plan.lanes.count)
        embedded = None if plan.recipe.train_blocks else embed_collection(self.collection, backbone, device)
        # The same name resumes. Counting the finished runs in it lets the same command train anew once one is over.
        name = "-".join(
            [self.fingerprint, embedded.precision if embedded else "images", str(len(self.earlier_versions()))]
        )
        folder = self.collection.folder / "runs" / name
        RunManifest(model="mtl", recipe_name=self.recipe_name, recipe=plan.recipe).save(folder / "manifest.json")
        state = distributed.fit(
            plan, backbone, embedded.cache if embedded else self.collection.images, folder, placement
        )

        history = [Epoch(**epoch) for epoch in state["history"]]
        if not math.isfinite(history[-1].loss + history[-1].validation_loss):
            raise MorelliError(f"Training diverged in epoch {len(history)}. Lower the learning rates.")
        model = AttributeModel(plan.new_head(backbone.manifest.width), None if embedded else backbone.load())
        model.load_state_dict(state.pop("best_weights"))
        del state
        if model.backbone is not None:  # from here on it is one more frozen backbone, served and cached like any other
            backbone = StoredBackbone.save(self.collection.store, model.backbone)
        embedded = embedded or embed(self.collection, plan.validation.keys, backbone, device)
        version = self._publish(model, backbone, embedded, name, best_epoch(history).epoch)
        (folder / "checkpoints").remove()
        return version, embedded.count

    def _publish(
        self, model: AttributeModel, backbone: StoredBackbone, embedded: Embedded, run: str, epoch: int
    ) -> Version:
        plan, head = self.plan, model.head
        features, labels = read_features(embedded.cache, plan.validation.keys), plan.validation.labels
        calibrate(head, features, labels)
        majority = [int(np.bincount(task[task >= 0]).argmax()) for task in plan.training.labels.T]
        probabilities = [task.numpy() for task in head.probabilities(torch.from_numpy(features))]
        weights = dict(zip([classes.attribute for classes in plan.classes], plan.weights, strict=True))
        manifest = VersionManifest(
            model="mtl",
            created=datetime.datetime.now(datetime.UTC),
            recipe_name=self.recipe_name,
            recipe=plan.recipe.model_copy(update={"attributes": tuple(weights), "lambdas": weights}),
            classes=plan.classes,
            majority=majority,
            backbone=backbone.manifest,
            precision=embedded.precision,
            data_fingerprint=plan.data_fingerprint,
            run=run,
            best_epoch=epoch,
            metrics=score_attributes(plan.classes, probabilities, labels, majority),
        )
        files = {
            "weights.safetensors": safetensors.torch.save(head.state_dict()),
            PROBES_FILE: probes_file(self.collection, plan.validation.keys, embedded.cache),
        }
        return Version.publish(self.collection, manifest, files)
