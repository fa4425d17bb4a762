"""The serving manifest, which names the version that answers for each attribute, for the medium, and for search."""

from collections.abc import Callable, Mapping

from pydantic import Field

from morelli.collection.collection import Collection
from morelli.models.media.versions import MediaVersion
from morelli.models.recipes import MODEL_NAMES
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.models.stored import model_of
from morelli.models.versions import Version
from morelli.store.files import Store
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
    replaced: dict[str, str | None] = Field({})  # what answered before, for each thing that it took over


class Serving(Manifest):
    classifiers: dict[str, str] = Field({})  # attribute to MODEL@VERSION
    media: str | None = None
    retrieval: str | None = None
    index: int | None = None  # made by that retrieval model
    promoted: list[Promotion] = Field([])  # in order

    @classmethod
    def of(cls, collection: Collection) -> "Serving":
        return cls._from(_file(collection).read_if_there(), collection)

    @classmethod
    def _from(cls, content: bytes | None, collection: Collection) -> "Serving":
        stored = cls() if content is None else cls.decoded(content, _file(collection))
        # An attribute whose column the user has taken out must stop answering with that column's values.
        current = {name: reference for name, reference in stored.classifiers.items() if collection.has_column_for(name)}
        return stored.model_copy(update={"classifiers": current})

    @classmethod
    def change(cls, collection: Collection, changed: Callable[["Serving"], "Serving"]) -> "Serving":
        """Replace the manifest. If another process does so meanwhile, the change is made again on top of that."""

        def rewritten(content: bytes | None) -> bytes | None:
            after = changed(before := cls._from(content, collection))
            return None if after == before else after.encoded()

        _file(collection).update(rewritten)
        return cls.of(collection)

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

    def promoting(self, version: AnyVersion, by_build: bool) -> "Serving":
        """A classifier answers for the attributes that it predicts. The other attributes keep their versions."""
        kept = self.users_choices(version) if by_build and isinstance(version, Version) else {}
        names = [name for name in version.attributes if name not in kept]
        replaced = {name: self.answers.get(name) for name in names if self.answers.get(name) != version.reference}
        last = self.last_promotion(version)
        if not replaced and last and last.by_build == by_build:
            return self
        step = Promotion(reference=version.reference, by_build=by_build, replaced=replaced)
        after = self._answering(version.manifest.model, dict.fromkeys(names, version.reference))
        return after.model_copy(update={"promoted": [*self.promoted, step]})

    def to_undo(self, model: str) -> Promotion | None:
        """The latest promotion of a model that is still in force, with the part of it that is."""
        for step in reversed(self.promoted):
            replaced = {name: old for name, old in step.replaced.items() if self.answers.get(name) == step.reference}
            if replaced and model_of(step.reference) == model:
                return step.model_copy(update={"replaced": replaced})
        return None

    def undoing(self, step: Promotion) -> "Serving":
        """What comes back counts as the user's choice, so that the next `build` does not undo the undoing."""
        last = max(at for at, each in enumerate(self.promoted) if each.reference == step.reference and each.replaced)
        chosen = [Promotion(reference=old, by_build=False) for old in dict.fromkeys(step.replaced.values()) if old]
        undone = self.promoted[last].model_copy(update={"replaced": {}})
        history = [*self.promoted[:last], undone, *self.promoted[last + 1 :], *chosen]
        return self._answering(model_of(step.reference), step.replaced).model_copy(update={"promoted": history})

    def served_before(self) -> list[str]:
        """The versions that one `rollback` of some model would serve."""
        steps = filter(None, map(self.to_undo, MODEL_NAMES))
        return [reference for step in steps for reference in step.replaced.values() if reference]

    def _answering(self, model: str, references: Mapping[str, str | None]) -> "Serving":
        if model not in Version.models:
            return self.model_copy(update={model: next(iter(references.values()))})
        classifiers = {name: reference for name, reference in {**self.classifiers, **references}.items() if reference}
        return self.model_copy(update={"classifiers": classifiers})


def _file(collection: Collection) -> Store:
    return collection.folder / "serving.json"


def serve_version(version: Version | MediaVersion, by_build: bool) -> Serving:
    if isinstance(version, Version):
        version.check_needs_only_pixels()
    return Serving.change(version.collection, lambda serving: serving.promoting(version, by_build))


def serve_index(version: RetrievalVersion, index: int, by_build: bool) -> Serving:
    return Serving.change(
        version.collection, lambda serving: serving.promoting(version, by_build).model_copy(update={"index": index})
    )
