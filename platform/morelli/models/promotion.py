"""The serving manifest, which names the version that answers for each attribute; `models` and `promote`."""

import datetime

from morelli.collection.collection import Collection
from morelli.errors import MorelliError
from morelli.models.versions import Scores, Version
from morelli.store.files import StoreRoot
from morelli.store.manifest import Manifest, Record


class Serving(Manifest):
    classifiers: dict[str, str]  # attribute to MODEL@VERSION
    promoted: list[str]  # every promotion so far, in order
    by_build: bool = False  # whether `build` made the last one, and not the user

    @classmethod
    def of(cls, collection: Collection) -> "Serving":
        file = collection.folder / "serving.json"
        stored = cls.load(file) if file.exists() else cls(classifiers={}, promoted=[])
        # An attribute whose column the user has taken out must stop answering with that column's values.
        current = {name: reference for name, reference in stored.classifiers.items() if collection.has_column_for(name)}
        return stored.model_copy(update={"classifiers": current})


class ModelSummary(Record):
    model: str
    version: int
    recipe: str
    backbone: str
    created: datetime.datetime
    served: list[str]  # the attributes that it answers for
    metrics: dict[str, Scores]


def list_models(*, collection: str | None = None, store: StoreRoot = None) -> list[ModelSummary]:
    """A collection's model versions, oldest first, with their validation scores."""
    opened = Collection.open(collection, store)
    served = Serving.of(opened).classifiers
    return [
        ModelSummary(
            model=version.manifest.model,
            version=version.number,
            recipe=version.manifest.recipe_name,
            backbone=version.manifest.recipe.backbone,
            created=version.manifest.created,
            served=[attribute for attribute, reference in served.items() if reference == version.reference],
            metrics=version.manifest.metrics,
        )
        for version in Version.all(opened)
    ]


def promote(model: str, *, collection: str | None = None, store: StoreRoot = None) -> Serving:
    """Make MODEL@VERSION answer for the attributes that it predicts. The other attributes keep their versions."""
    return _promote(Version.open(Collection.open(collection, store), model), by_build=False)


def promote_for_build(version: Version) -> None:
    """Serve what `build` arrived at, unless it has been served and the user then chose another version."""
    serving = Serving.of(version.collection)
    is_served = all(serving.classifiers.get(name) == version.reference for name in version.attributes)
    if not is_served and (serving.by_build or version.reference not in serving.promoted):
        _promote(version, by_build=True)


def _promote(version: Version, by_build: bool) -> Serving:
    version.check_needs_only_pixels()
    before = Serving.of(version.collection)
    classifiers = before.classifiers | dict.fromkeys(version.attributes, version.reference)
    after = Serving(classifiers=classifiers, promoted=[*before.promoted, version.reference], by_build=by_build)
    after.save(version.collection.folder / "serving.json")
    return after


def answering(collection: Collection, model: str | None = None) -> dict[str, Version]:
    """The version for each attribute: those that are served, or the one that `model` names."""
    if model:
        version = Version.open(collection, model)
        return dict.fromkeys(version.attributes, version)
    served = Serving.of(collection).classifiers
    if not served:
        cure = (
            "`morelli promote MODEL@VERSION`"
            if Version.all(collection)
            else "`morelli build` on a source that has labels"
        )
        raise MorelliError(f"No model is served for {collection.name}. Run {cure}.")
    versions = {reference: Version.open(collection, reference) for reference in set(served.values())}
    return {attribute: versions[reference] for attribute, reference in served.items()}


def main_version(collection: Collection, model: str | None = None) -> Version:
    """The one that `model` names; else the served one that answers for the most attributes."""
    versions = list(answering(collection, model).values())
    return max(versions, key=lambda version: sum(other is version for other in versions))
