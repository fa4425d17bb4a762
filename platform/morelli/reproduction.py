"""`reproduce`: train and score the rows of the paper's Table 1, within a stated cost."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from morelli import cluster
from morelli.collection.collection import Collection
from morelli.collection.works import ATTRIBUTES
from morelli.errors import MorelliError
from morelli.evaluation.paper import TABLE_1, ReproducedRow, Reproduction
from morelli.evaluation.scoring import evaluate
from morelli.models import recipes
from morelli.models.pretrained import BackboneUnavailable, is_stored
from morelli.progress import say
from morelli.store.files import StoreRoot
from morelli.training.plan import plan_run
from morelli.training.run import Run

ASSUMED_GPU_SPEED = 30e12  # operations a second, for each GPU
HEAD_STEP_SECONDS = 0.002


def reproduce(
    *,
    collection: str | None = None,
    store: StoreRoot = None,
    rows: Sequence[str] = (),
    max_hours: float | None = None,
    dry_run: bool = False,
    workers: int | None = None,
    device: cluster.Device = "auto",
    **settings: Any,
) -> Reproduction:
    """Run the named `rows`, or else all that take under an hour each. Finished runs are kept and broken ones resume.

    `settings` change the `paper` recipe in every row. `captions` or `captioner` is for the row that needs one.
    """
    names = [name.strip().lower() for text in ([rows] if isinstance(rows, str) else rows) for name in text.split(",")]
    if unknown := [name for name in names if name not in TABLE_1]:
        raise MorelliError(f"Table 1 has no row {unknown[0]!r}. It has: {', '.join(TABLE_1)}.")
    captions: dict[str, Any] = {name: settings.pop(name) for name in ("captions", "captioner") if name in settings}
    table = _Table(Collection.open(collection, store), settings, captions, workers, device)
    limit = max_hours if max_hours is not None else float("inf") if names else 1
    speed = _operations_per_second(device)
    results = {}
    for name, row in TABLE_1.items():
        done = table.versions(name, train=False)
        hours = table.hours(name, len(done), speed)
        reason = None
        if len(done) < len(table.attribute_groups(name)):
            reason = table.obstacle(name, names) or (f"over --max-hours {limit:g}" if hours > limit else None)
            say(f"{name}: at least {hours:,.1f} hours" + (f"; not run: {reason}" if reason else ""))
            reason = reason or ("a dry run" if dry_run else None)
        results[name] = ReproducedRow(
            title=row.title, paper=row.published, accuracy={}, versions=[], hours=hours, not_run=reason
        )
    for name, result in results.items():
        if not result.not_run:
            results[name] = result.model_copy(update=table.run(name))
    reproduction = Reproduction(rows=results, changed_settings=settings)
    if not dry_run:
        reproduction.save(table.collection.folder / "reproduction.json")
    return reproduction


@dataclass(frozen=True)
class _Table:
    collection: Collection
    settings: Mapping[str, Any]
    captions: Mapping[str, Any]
    workers: int | None
    device: cluster.Device

    def recipe(self, name: str, **more: Any) -> recipes.Recipe:
        row = TABLE_1[name]
        own = {
            "backbone": row.backbone[0],
            **self.settings,
            **row.settings,
            **(self.captions if name == "captions" else {}),
        }
        return recipes.resolve(row.model, "paper", None, own | more)

    def attribute_groups(self, name: str) -> list[list[str]]:
        """What each of a row's runs learns."""
        learnable = [task.attribute for task in plan_run(self.collection, "mtl", self.recipe("mtl")).classes]
        attributes = [attribute for attribute in learnable if attribute in ATTRIBUTES]
        return [attributes] if TABLE_1[name].model == "mtl" else [[attribute] for attribute in attributes]

    def obstacle(self, name: str, wanted: Sequence[str]) -> str | None:
        if wanted and name not in wanted:
            return "not among --rows"
        return "it needs --captions or --captioner" if name == "captions" and not self.captions else None

    def versions(self, name: str, train: bool) -> list[str]:
        """The row's finished versions; with `train`, after finishing the others."""
        groups, recipe = self.attribute_groups(name), self.recipe(name)
        beside = self.versions("resnet50", train) if name == "attributes" else []
        is_ready = train or is_stored(self.collection.store, recipe.backbone, recipe.taps)
        if not is_ready or (name == "attributes" and len(beside) < len(groups)) or self.obstacle(name, ()):
            return []
        references = []
        for group in groups:
            recipe = self.recipe(name, attributes=group, beside=beside)
            run = Run.prepare(self.collection, TABLE_1[name].model, "paper", recipe)
            finished = run.earlier_versions() or ([run.train(self.workers, self.device)[0]] if train else [])
            references += [version.reference for version in finished[-1:]]
        return references

    def run(self, name: str) -> dict[str, Any]:
        try:
            references = self.versions(name, train=True)
        except BackboneUnavailable as error:
            return {"not_run": str(error)}
        where: dict[str, Any] = {"collection": self.collection.name, "store": self.collection.store.uri}
        metrics = [evaluate(reference, split="test", **where).metrics for reference in references]
        return {
            "versions": references,
            "accuracy": {name: s.accuracy for scores in metrics for name, s in scores.items()},
        }

    def hours(self, name: str, finished: int, speed: float) -> float:
        """A lower bound: early stopping cannot end a run before its patience is spent."""
        recipe, runs = self.recipe(name), len(self.attribute_groups(name)) - finished
        images, operations = len(self.collection.works("train")), TABLE_1[name].backbone[1] * 1e9
        epochs = min(recipe.epochs, recipe.patience + 1)
        if recipe.train_blocks:  # a backward pass costs two forward ones
            seconds = runs * epochs * images * 3 * operations / speed
        else:
            embedding = 0 if finished else self.collection.manifest.works * operations / speed
            seconds = embedding + runs * epochs * images / recipe.batch_size * HEAD_STEP_SECONDS
        needed = self.hours("resnet50", len(self.versions("resnet50", False)), speed) if name == "attributes" else 0
        return seconds / 3600 + needed


def _operations_per_second(device: cluster.Device) -> float:
    """On CPUs, from half a second of a ResNet's typical convolution."""
    if cluster.has_gpus(device):
        return ASSUMED_GPU_SPEED * cluster.capacity(device).gpus
    maps, weights = torch.ones(8, 128, 28, 28), torch.ones(128, 128, 3, 3)
    started, count = time.monotonic(), 0
    while (seconds := time.monotonic() - started) < 0.5:
        torch.nn.functional.conv2d(maps, weights, padding=1)
        count += 1
    return count * 2 * maps.numel() * 128 * 9 / seconds
