"""`models`, `promote` and `rollback`: the versions, and which of them are served."""

import datetime
from typing import Any

from morelli.cluster import Device
from morelli.collection.collection import Collection
from morelli.errors import MorelliError
from morelli.models.promotion import AnyVersion, Promotion, Serving, all_versions, open_version, serve_version
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.models.stored import model_of
from morelli.store.files import StoreRoot
from morelli.store.leases import leased
from morelli.store.manifest import Record


class ModelSummary(Record):
    model: str
    version: int
    recipe: str
    backbone: str
    created: datetime.datetime
    served: list[str]  # the attributes that it answers for, or "medium", or "search"
    metrics: dict[str, Any]


def list_models(*, collection: str | None = None, store: StoreRoot = None) -> list[ModelSummary]:
    """A collection's model versions, oldest first, with their validation scores."""
    opened = Collection.open(collection, store)
    served = Serving.of(opened).answers
    return [
        ModelSummary(
            model=version.manifest.model,
            version=version.number,
            recipe=version.manifest.recipe_name,
            backbone=version.manifest.recipe.backbone,
            created=version.manifest.created,
            served=[name for name, reference in served.items() if reference == version.reference],
            metrics=dict(version.manifest.metrics),
        )
        for version in all_versions(opened)
    ]


@leased
def promote(model: str, *, collection: str | None = None, store: StoreRoot = None) -> Serving:
    """Serve MODEL@VERSION for what it answers. A retrieval model first gets an index of its own."""
    opened = Collection.open(collection, store)
    return promote_version(open_version(opened, model), by_build=False)


@leased
def rollback(model: str, *, collection: str | None = None, store: StoreRoot = None) -> Serving:
    """Undo the latest promotion of a model. A second call goes one further back."""
    opened = Collection.open(collection, store)
    step = _to_undo(Serving.of(opened), model)
    earlier = [open_version(opened, reference) for reference in step.replaced.values() if reference]
    index = {}
    if isinstance(earlier[0], RetrievalVersion):
        from morelli.search.indexing import current_index

        index = {"index": current_index(earlier[0]).index}

    def undone(serving: Serving) -> Serving:
        if serving.to_undo(model_of(model)) != step:
            raise MorelliError("What is served has just been changed by another command. See `morelli models`.")
        return serving.undoing(step).model_copy(update=index)

    return Serving.change(opened, undone)


def _to_undo(serving: Serving, model: str) -> Promotion:
    step, served = serving.to_undo(model_of(model)), ", ".join(dict.fromkeys(serving.answers.values())) or "nothing"
    if step is None or ("@" in model and model.strip().lower() != step.reference):
        raise MorelliError(f"{model} has no promotion to undo. Served now: {served}.")
    if not any(step.replaced.values()):
        raise MorelliError(
            f"Nothing was served before {step.reference}. To serve another: morelli promote MODEL@VERSION"
        )
    return step


def promote_version(version: AnyVersion, by_build: bool, device: Device = "auto") -> Serving:
    if not isinstance(version, RetrievalVersion):
        return serve_version(version, by_build)
    from morelli.search.indexing import index_with

    index_with(version, by_build, device)
    return Serving.of(version.collection)
