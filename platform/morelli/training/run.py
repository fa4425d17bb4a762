"""`train`: from a collection and a recipe to a calibrated model version in the store."""

import datetime
import math
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.torch

from morelli import cluster
from morelli.collection.collection import Collection
from morelli.errors import MorelliError
from morelli.evaluation.metrics import score_attributes
from morelli.features.stage import PROBES_FILE, Embedded, embed, embed_collection, probes_file
from morelli.models import recipes
from morelli.models.architecture import StoredBackbone
from morelli.models.attributes import AttributeHead, AttributeModel
from morelli.models.pretrained import stored_backbone
from morelli.models.versions import Scores, Version, VersionManifest
from morelli.store.files import StoreRoot, digest
from morelli.store.manifest import Manifest, Record
from morelli.training.context import Context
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
    model: str,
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
    kind = recipes.model_named(model)
    resolved = recipes.resolve(kind, recipe, config, settings)
    run = Run.prepare(Collection.open(collection, store), kind, recipe, resolved)
    return Trained.of(run.train(workers, device)[0], run.context.plan.notes)


@dataclass(frozen=True)
class Run:
    model: recipes.Model
    recipe_name: str
    context: Context
    backbone: StoredBackbone

    @classmethod
    def prepare(cls, collection: Collection, model: recipes.Model, recipe_name: str, recipe: recipes.Recipe) -> "Run":
        pinned = tuple(Version.open(collection, reference).reference for reference in recipe.beside)
        plan = plan_run(collection, model, recipe.model_copy(update={"beside": pinned}))
        backbone = stored_backbone(collection.store, recipe.backbone, recipe.taps)
        return cls(model, recipe_name, Context(collection, plan), backbone)

    @property
    def collection(self) -> Collection:
        return self.context.collection

    @cached_property
    def fingerprint(self) -> str:
        plan = self.context.plan
        data = [plan.data_fingerprint, self.context.fingerprint]
        return digest([self.model, plan.recipe.model_dump(), data, self.backbone.manifest.key])[:12]

    def earlier_versions(self) -> list[Version]:
        """Those of the same recipe on the same data."""
        return [
            version for version in Version.all(self.collection) if version.manifest.run.startswith(self.fingerprint)
        ]

    def reuse(self, device: cluster.Device) -> tuple[Version, int] | None:
        """As `train`, if it has been done before. Works without labels may still be new to the cache."""
        if not (earlier := self.earlier_versions()):
            return None
        frozen = not self.context.plan.recipe.train_blocks
        return earlier[-1], embed_collection(self.collection, self.backbone, device).count if frozen else 0

    def train(self, workers: int | None, device: cluster.Device) -> tuple[Version, int]:
        """The new version, and how many images went into the feature cache for it."""
        cluster.connect()
        from morelli.training import distributed  # Ray reads its settings on import, so only after `connect`

        placement = distributed.place(workers, device, self.context.plan.lanes.count)
        plan, backbone = self.context.complete_plan(), self.backbone
        embedded = None if plan.recipe.train_blocks else embed_collection(self.collection, backbone, device)
        # The same name resumes. Counting the finished runs in it lets the same command train anew once one is over.
        name = "-".join(
            [self.fingerprint, embedded.precision if embedded else "images", str(len(self.earlier_versions()))]
        )
        folder = self.collection.folder / "runs" / name
        RunManifest(model=self.model, recipe_name=self.recipe_name, recipe=plan.recipe).save(folder / "manifest.json")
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
        needed = [*plan.validation.keys, *plan.training.take(self.context.remembered).keys]
        embedded = embedded or embed(self.collection, needed, backbone, device)
        version = self._publish(plan, model.head, backbone, embedded, name, best_epoch(history).epoch)
        (folder / "checkpoints").remove()
        return version, embedded.count

    def _publish(
        self, plan: Plan, head: AttributeHead, backbone: StoredBackbone, embedded: Embedded, run: str, epoch: int
    ) -> Version:
        validation, labels = self.context.finish(head, plan, embedded.cache), plan.validation.labels
        majority = [int(np.bincount(task[task >= 0]).argmax()) for task in plan.training.labels.T]
        probabilities = [task.numpy() for task in head.probabilities(validation)]
        weights = dict(zip([classes.attribute for classes in plan.classes], plan.weights, strict=True))
        manifest = VersionManifest(
            model=self.model,
            created=datetime.datetime.now(datetime.UTC),
            recipe_name=self.recipe_name,
            recipe=plan.recipe.model_copy(update={"attributes": tuple(weights), "lambdas": weights}),
            classes=plan.classes,
            majority=majority,
            backbone=backbone.manifest,
            side_size=plan.side_size,
            vocabulary=self.context.vocabulary,
            precision=embedded.precision,
            data_fingerprint=plan.data_fingerprint,
            run=run,
            best_epoch=epoch,
            metrics=score_attributes(plan.classes, probabilities, labels, majority),
        )
        files = {
            "weights.safetensors": safetensors.torch.save(head.weights_to_save()),
            PROBES_FILE: probes_file(self.collection, plan.validation.keys, embedded.cache),
        }
        return Version.publish(self.collection, manifest, files)
