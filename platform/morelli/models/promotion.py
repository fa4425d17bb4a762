"""The serving manifest, which names the version that answers for each attribute, for the medium, and for search."""

from dataclasses import dataclass
from typing import Any

from morelli.collection.collection import Collection
from morelli.errors import MorelliError
from morelli.models.media.versions import MediaVersion
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.models.stored import model_of
from morelli.models.versions import Version
from morelli.store.manifest import Manifest, Record

AnyVersion = Version | MediaVersion | RetrievalVersion
VERSION_TYPES: tuple[type[AnyVersion], ...] = (Version, MediaVersion, RetrievalVersion)


def open_version(collection: Collection, reference: str) -> AnyVersion:
    return next(kind for kind in VERSION_TYPES if model_of(reference) in kind.models).open(collection, reference)


def all_versions(collection: Collection) -> list[AnyVersion]:
    """Oldest first."""
    versions = [version for kind in VERSION_TYPES for version in kind.all(collection)]
    return sorted(versions, key=lambda version: version.manifest.created)


class Promotion(Record):
    reference: str
    by_build: bool  # and not the user's own choice


class Serving(Manifest):
    classifiers: dict[str, str] = {}  # attribute to MODEL@VERSION
    media: str | None = None
    retrieval: str | None = None
    index: int | None = None  # made by that retrieval model
    promoted: list[Promotion] = []  # in order

    @classmethod
    def of(cls, collection: Collection) -> "Serving":
        file = collection.folder / "serving.json"
        stored = cls.load(file) if file.exists() else cls()
        # An attribute whose column the user has taken out must stop answering with that column's values.
        current = {name: reference for name, reference in stored.classifiers.items() if collection.has_column_for(name)}
        return stored.model_copy(update={"classifiers": current})

    @property
    def answers(self) -> dict[str, str]:
        """The version behind each attribute, the medium and search."""
        others = {"medium": self.media, "search": self.retrieval}
        return self.classifiers | {name: reference for name, reference in others.items() if reference}

    def last_promotion(self, version: AnyVersion) -> Promotion | None:
        return next((step for step in reversed(self.promoted) if step.reference == version.reference), None)

    def users_choices(self, version: AnyVersion) -> dict[str, str]:
        """Of what this version could answer, the part for which the user has promoted another."""
        by_build = {step.reference: step.by_build for step in self.promoted}
        served = {name: reference for name, reference in self.answers.items() if name in version.attributes}
        return {name: other for name, other in served.items() if other != version.reference and not by_build[other]}


def serve_version(version: Version | MediaVersion, by_build: bool) -> Serving:
    """A classifier answers for the attributes that it predicts. The other attributes keep their versions."""
    if isinstance(version, MediaVersion):
        return _promote(version, by_build, media=version.reference)
    version.check_needs_only_pixels()
    before = Serving.of(version.collection)
    kept = before.users_choices(version) if by_build else {}
    classifiers = before.classifiers | dict.fromkeys(version.attributes, version.reference) | kept
    return _promote(version, by_build, classifiers=classifiers)


def serve_index(version: RetrievalVersion, index: int, by_build: bool) -> Serving:
    return _promote(version, by_build, retrieval=version.reference, index=index)


def _promote(version: AnyVersion, by_build: bool, **change: Any) -> Serving:
    before = Serving.of(version.collection)
    after = before.model_copy(update=change)
    step = Promotion(reference=version.reference, by_build=by_build)
    if after.answers != before.answers or before.last_promotion(version) != step:
        after = after.model_copy(update={"promoted": [*before.promoted, step]})
    if after != before:
        after.save(version.collection.folder / "serving.json")
    return after


@dataclass(frozen=True)
class Answering:
    """The versions that predict."""

    classifiers: dict[str, Version]
    media: MediaVersion | None

    @classmethod
    def of(cls, collection: Collection, model: str | None = None) -> "Answering":
        """Those that are served, if any; or the one that `model` names."""
        if model and model_of(model) == "media":
            return cls({}, MediaVersion.open(collection, model))
        if model:
            version = Version.open(collection, model)
            return cls(dict.fromkeys(version.attributes, version), None)
        served = Serving.of(collection)
        versions = {reference: Version.open(collection, reference) for reference in set(served.classifiers.values())}
        media = MediaVersion.open(collection, served.media) if served.media else None
        return cls({attribute: versions[reference] for attribute, reference in served.classifiers.items()}, media)

    def __bool__(self) -> bool:
        return bool(self.classifiers or self.media)

    @property
    def main(self) -> Version | None:
        """The classifier that answers for the most attributes."""
        versions = list(self.classifiers.values())
        return max(versions, key=lambda version: sum(other is version for other in versions), default=None)


def answering(collection: Collection, model: str | None = None) -> Answering:
    if found := Answering.of(collection, model):
        return found
    has_versions = Version.all(collection) or MediaVersion.all(collection)
    cure = "`morelli promote MODEL@VERSION`" if has_versions else "`morelli build` on a source that has labels"
    raise MorelliError(f"No model is served for {collection.name}. Run {cure}.")
