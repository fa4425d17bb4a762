"""A release: one state of a collection and of what it serves. A request is answered from one, from start to end."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from morelli.collection.collection import Collection, CollectionManifest, collection_folder, collection_names
from morelli.models.promotion import Serving
from morelli.store.files import Store, digest

T = TypeVar("T")

SECONDS_TO_KEEP = 15  # a release that has been replaced, after its last request


@dataclass(frozen=True)
class Release:
    """It is small, and goes with each call, so that any replica can answer for it, however new."""

    store: Store
    name: str
    manifest: CollectionManifest
    serving: Serving  # without the private attributes

    @classmethod
    def current(cls, store: Store, name: str) -> "Release":
        collection = Collection(store, name, CollectionManifest.load(collection_folder(store, name) / "manifest.json"))
        serving = Serving.of(collection)
        public = {key: value for key, value in serving.classifiers.items() if key in collection.public_attributes}
        return cls(store, name, collection.manifest, serving.model_copy(update={"classifiers": public, "promoted": []}))

    @cached_property
    def key(self) -> str:
        return digest([self.name, self.manifest.model_dump(), self.serving.model_dump()])

    def open(self) -> Collection:
        return Collection(self.store, self.name, self.manifest)


def check_servable(store: Store, name: str | None) -> None:
    """The named collection must be there; without a name, any."""
    Collection.open(name or next(iter(collection_names(store)), None), store.uri)


class Held(Generic[T]):
    """What a process has loaded for each release that is in use."""

    def __init__(self, load: Callable[[Release], T]) -> None:
        self._load, self._loading = load, threading.Lock()
        self._items: dict[str, T] = {}
        self._used: dict[str, tuple[float, str]] = {}  # when, and of which collection

    def __getitem__(self, release: Release) -> T:
        if (item := self._items.get(release.key)) is None:
            with self._loading:  # which does not hold up the requests for other releases
                if (item := self._items.get(release.key)) is None:
                    item = self._items[release.key] = self._load(release)
        self._used[release.key] = time.monotonic(), release.name
        for key, (used, name) in list(self._used.items()):
            if name == release.name and time.monotonic() - used > SECONDS_TO_KEEP and key != release.key:
                self._used.pop(key, None)
                self._items.pop(key, None)
        return item
