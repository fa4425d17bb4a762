"""`models` and `promote`: the versions, and which of them are served."""

import datetime
from typing import Any

from morelli.cluster import Device
from morelli.collection.collection import Collection
from morelli.models.promotion import AnyVersion, Serving, all_versions, open_version, serve_version
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.store.files import StoreRoot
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


def promote(model: str, *, collection: str | None = None, store: StoreRoot = None) -> Serving:
    """Serve MODEL@VERSION for what it answers. A retrieval model first gets an index of its own."""
    return promote_version(open_version(Collection.open(collection, store), model), by_build=False)


def promote_version(version: AnyVersion, by_build: bool, device: Device = "auto") -> Serving:
    if not isinstance(version, RetrievalVersion):
        return serve_version(version, by_build)
    from morelli.search.indexing import index_with

    index_with(version, by_build, device)
    return Serving.of(version.collection)
