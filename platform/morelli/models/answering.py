"""The versions that a prediction comes from: those that are served, or one that is named."""

from dataclasses import dataclass

from morelli.collection.collection import Collection
from morelli.errors import MorelliError
from morelli.models.media.versions import MediaVersion
from morelli.models.promotion import Serving
from morelli.models.stored import model_of
from morelli.models.versions import Version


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
        return cls.served(collection, Serving.of(collection))

    @classmethod
    def served(cls, collection: Collection, served: Serving) -> "Answering":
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
