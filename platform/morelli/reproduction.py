"""`reproduce`: train and score the rows of the first paper's tables, within a stated cost."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from morelli import cluster
from morelli.collection.collection import Collection
from morelli.collection.works import ATTRIBUTES
from morelli.errors import MorelliError
from morelli.evaluation.evaluate import evaluate
from morelli.evaluation.paper import RECALLS, RESNET50, TABLE_1, TABLE_2, ReproducedRow, Reproduction
from morelli.models import recipes
from morelli.models.pretrained import BackboneUnavailable, is_stored
from morelli.models.retrieval.texts import with_text
from morelli.models.settings import Settings
from morelli.progress import say
from morelli.store.files import StoreRoot
from morelli.store.leases import leased
from morelli.training.classifier_plan import plan_run
from morelli.training.plan import NothingToLearn
from morelli.training.train import new_run, resolve

ASSUMED_GPU_SPEED = 30e12  # operations a second, for each GPU
HEAD_STEP_SECONDS = 0.002


@leased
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
    if unknown := [name for name in names if name not in TABLE_1 | TABLE_2]:
        raise MorelliError(f"The tables have no row {unknown[0]!r}. They have: {', '.join(TABLE_1 | TABLE_2)}.")
    captions: dict[str, Any] = {name: settings.pop(name) for name in ("captions", "captioner") if name in settings}
    tables = _Tables(Collection.open(collection, store), settings, captions, workers, device)
    limit = max_hours if max_hours is not None else float("inf") if names else 1
    results = {}
    for name, row in (TABLE_1 | TABLE_2).items():
        reason, hours = tables.obstacle(name), 0.0
        if not reason and not all(map(tables.finished, tables.runs(name))):
            hours = sum(map(tables.hours, tables.runs(name)))
            if names and name not in names:
                reason = "not among --rows"
            else:
                reason = f"over --max-hours {limit:g}" if hours > limit else None
                say(f"{name}: at least {hours:,.1f} hours" + (f"; not run: {reason}" if reason else ""))
        reason = reason or ("a dry run" if dry_run and hours else None)
        facts = {"table": 1 if name in TABLE_1 else 2, "title": row.title, "paper": row.published}
        results[name] = ReproducedRow.model_validate(facts | {"hours": hours, "not_run": reason})
    for name, result in results.items():
        if not result.not_run:
            results[name] = result.model_copy(update=tables.score(name))
    reproduction = Reproduction(rows=results, changed_settings=settings)
    if not dry_run:
        reproduction.save(tables.collection.folder / "reproduction.json")
    return reproduction


@dataclass(frozen=True)
class _Run:
    model: str
    settings: Mapping[str, Any]
    operations: float  # billions, for one image
    needs: Sequence["_Run"] = ()  # the classifiers whose answers it takes in


@dataclass(frozen=True)
class _Tables:
    collection: Collection
    settings: Mapping[str, Any]
    captions: Mapping[str, Any]
    workers: int | None
    device: cluster.Device

    @cached_property
    def attributes(self) -> list[str]:
        plan = plan_run(self.collection, "mtl", recipes.resolve("mtl", "paper", None, self.settings))
        return [task.attribute for task in plan.classes if task.attribute in ATTRIBUTES]

    @cached_property
    def has_texts(self) -> bool:
        return len(with_text(self.collection.works("test"))) > 0

    def obstacle(self, name: str) -> str | None:
        if name in TABLE_1:
            return "it needs --captions or --captioner" if name == "captions" and not self.captions else None
        if (attribute := TABLE_2[name].attribute) and attribute not in self.attributes:
            return f"the collection has no {attribute} to learn"
        return None if self.has_texts else "the collection has no texts"

    def runs(self, name: str, attributes: Sequence[str] = ()) -> list[_Run]:
        """Those that make a row; of Table 1, for some attributes or all."""
        if name in TABLE_2:
            pairs = TABLE_2[name]
            own = {"method": pairs.method, "attribute": pairs.attribute or "author"}
            shared = {key: value for key, value in self.settings.items() if key in Settings.model_fields}
            needs = self.runs(pairs.classifier, [own["attribute"]]) if pairs.classifier else []
            return [_Run("retrieval", shared | own | {"logits": "backbone" not in shared}, RESNET50[1], needs)]
        row = TABLE_1[name]
        settings = {
            "backbone": row.backbone[0],
            **self.settings,
            **row.settings,
            **(self.captions if name == "captions" else {}),
        }
        groups = (
            [self.attributes] if row.model == "mtl" else [[attribute] for attribute in attributes or self.attributes]
        )
        needs = self.runs("resnet50") if name == "attributes" else []
        return [_Run(row.model, settings | {"attributes": group}, row.backbone[1], needs) for group in groups]

    def finished(self, run: _Run, train: bool = False) -> str | None:
        """The run's version; with `train`, after training it if there is none."""
        recipe, needed = (
            resolve(run.model, "paper", None, run.settings),
            [self.finished(need, train) for need in run.needs],
        )
        if not (all(needed) and (train or is_stored(self.collection.store, recipe.backbone, recipe.taps))):
            return None
        if needed:
            recipe = recipe.model_copy(
                update={"classifier": needed[0]} if run.model == "retrieval" else {"beside": needed}
            )
        try:
            prepared = new_run(self.collection, run.model, "paper", recipe, self.device)
        except NothingToLearn:
            if train:
                raise
            return None
        versions = prepared.earlier_versions() or ([prepared.train(self.workers)[0]] if train else [])
        return str(versions[-1].reference) if versions else None

    def score(self, name: str) -> dict[str, Any]:
        try:
            references = [str(self.finished(run, train=True)) for run in self.runs(name)]
        except (BackboneUnavailable, NothingToLearn) as error:
            return {"not_run": str(error)}
        where: dict[str, Any] = {"collection": self.collection.name, "store": self.collection.store.uri}
        results = [evaluate(reference, split="test", **where) for reference in references]
        if name in TABLE_1:
            scores = {attribute: s.accuracy for result in results for attribute, s in result.metrics.items()}
        else:
            scores = {key: getattr(results[0].metrics[key.partition(".")[0]], key.partition(".")[2]) for key in RECALLS}
        return {"versions": references, "scores": scores, "questions": results[0].questions}

    def hours(self, run: _Run) -> float:
        """A lower bound: early stopping cannot end a run before its patience is spent."""
        if self.finished(run):
            return 0
        recipe, images = resolve(run.model, "paper", None, run.settings), len(self.collection.works("train"))
        epochs, one_pass = min(recipe.epochs, recipe.patience + 1), images * run.operations * 1e9 / self.speed
        if recipe.train_blocks:  # a backward pass costs two forward ones, and is left out in the head's turns
            seconds = epochs * one_pass * (2 if recipe.takes_turns else 3)
        else:  # the runs of a row share one pass
            seconds = one_pass / len(self.attributes) + epochs * images / recipe.batch_size * HEAD_STEP_SECONDS
        sharers = len(self.attributes) if len(run.needs) > 1 else 1
        return seconds / 3600 + sum(map(self.hours, run.needs)) / sharers

    @cached_property
    def speed(self) -> float:
        """Operations a second; on CPUs, from half a second of a ResNet's typical convolution."""
        if cluster.has_gpus(self.device):
            return ASSUMED_GPU_SPEED * cluster.capacity(self.device).gpus
        maps, weights = torch.ones(8, 128, 28, 28), torch.ones(128, 128, 3, 3)
        started, count = time.monotonic(), 0
        while (seconds := time.monotonic() - started) < 0.5:
            torch.nn.functional.conv2d(maps, weights, padding=1)
            count += 1
        return count * 2 * maps.numel() * 128 * 9 / seconds
