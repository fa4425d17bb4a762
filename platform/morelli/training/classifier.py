"""A run of one of the attribute classifiers."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from morelli.cluster import Device
from morelli.collection.collection import Collection
from morelli.evaluation.metrics import score_attributes
from morelli.models.recipes import Recipe
from morelli.models.versions import Version
from morelli.store.files import Store, digest
from morelli.store.shards import Shards
from morelli.training.classifier_plan import ClassifierPlan, plan_run
from morelli.training.context import Context
from morelli.training.run import Fitted, Run


class ClassifierRun(Run[Recipe, Version]):
    version_type = Version

    def __init__(
        self, collection: Collection, model: str, recipe_name: str, recipe: Recipe, device: Device = "auto"
    ) -> None:
        pinned = tuple(Version.open(collection, reference).reference for reference in recipe.beside)
        super().__init__(collection, model, recipe_name, recipe.model_copy(update={"beside": pinned}), device)
        self.context = Context(collection, plan_run(collection, model, self.recipe))
        self.notes = self.context.plan.notes

    @cached_property
    def data_fingerprint(self) -> str:
        return digest([self.context.plan.data_fingerprint, self.context.fingerprint])

    @property
    def batch_size(self) -> int:
        return self.context.plan.lanes.count

    @property
    def task_weights(self) -> dict[str, float]:
        return dict(zip(self.context.plan.parts, self.context.plan.weights, strict=True))

    def complete_plan(self, folder: Store) -> tuple[ClassifierPlan, list[Shards]]:
        return self.context.complete_plan(), []

    def keys_to_finish(self, plan: ClassifierPlan) -> Sequence[str]:
        return [*plan.validation.keys, *plan.training.take(self.context.remembered).keys]

    def finish(self, fitted: Fitted) -> Version:
        plan, head = fitted.plan, fitted.head
        validation = self.context.finish(head, plan, fitted.embedded.cache)
        majority = [int(np.bincount(task[task >= 0]).argmax()) for task in plan.training.labels.T]
        probabilities = [task.numpy() for task in head.probabilities(validation)]
        weights = self.task_weights
        return self.publish(
            fitted,
            head.weights_to_save(),
            files={},
            recipe=plan.recipe.model_copy(update={"attributes": tuple(weights), "lambdas": weights}),
            classes=plan.classes,
            majority=majority,
            side_size=plan.side_size,
            vocabulary=self.context.vocabulary,
            evidence_authors=self.context.evidence_authors,
            metrics=score_attributes(plan.classes, probabilities, plan.validation.labels, majority),
        )
