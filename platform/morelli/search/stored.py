"""An index as the store keeps it.

It holds no field of any work. It has three shelves (image vectors, text vectors, keywords), and each slot on a shelf is
filed under a hash of the content that it was made from. A search looks up the collection's works as they are now, so a
withdrawn work, an old title or a column that is private again can never come back, however old the index is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from morelli.collection.collection import Collection, column
from morelli.errors import NoIndex
from morelli.models.promotion import Serving
from morelli.models.retrieval.texts import Text, texts_of
from morelli.search.keywords import Entry
from morelli.search.vectors import Rows
from morelli.store.files import Store, digest
from morelli.store.manifest import Manifest
from morelli.store.shards import read_table

Shelf = Literal["images", "texts", "keywords"]
SHELVES: tuple[Shelf, ...] = ("images", "texts", "keywords")
ABSENT = -1


class IndexManifest(Manifest):
    retrieval: str  # the version that made its vectors
    collection: str  # the state that `slots` is for
    keys: dict[Shelf, str]  # the table of each shelf's hashes
    slots: str  # the table of each view's slots


@dataclass(frozen=True)
class StoredIndex:
    collection: Collection
    number: int
    manifest: IndexManifest

    @classmethod
    def served(cls, collection: Collection, serving: Serving | None = None) -> "StoredIndex":
        if (number := (serving or Serving.of(collection)).index) is None:
            raise NoIndex(collection.name)
        return cls._load(collection, number)

    @classmethod
    def all(cls, collection: Collection) -> list["StoredIndex"]:
        """Oldest first."""
        return [cls._load(collection, number) for number in (collection.folder / "indexes").published_numbers()]

    @classmethod
    def _load(cls, collection: Collection, number: int) -> "StoredIndex":
        return cls(collection, number, IndexManifest.load(index_folder(collection, number) / "manifest.json"))

    def remove(self) -> None:
        (self.folder / "manifest.json").remove()  # first, so that no reader finds it half there
        self.folder.remove()

    @property
    def folder(self) -> Store:
        return index_folder(self.collection, self.number)

    @property
    def is_current(self) -> bool:
        return self.manifest.collection == state_of(self.collection)

    def keys(self, shelf: Shelf) -> list[str]:
        return column(read_table(self.folder / self.manifest.keys[shelf]), "key")

    def slots(self) -> dict[Shelf, Rows]:
        """For each of the collection's views, its slot on each shelf, or ABSENT."""
        if self.is_current:
            table = read_table(self.folder / self.manifest.slots)
            return {shelf: table[shelf].to_numpy() for shelf in SHELVES}
        return {shelf: slots_of(keys, self.keys(shelf)) for shelf, keys in Contents.of(self.collection).keys.items()}


@dataclass(frozen=True)
class Contents:
    """What is searched of each of a collection's views."""

    texts: list[Text]
    entries: list[Entry]
    keys: dict[Shelf, list[str | None]]

    @classmethod
    def of(cls, collection: Collection) -> "Contents":
        views = collection.views
        texts = texts_of(views, collection.public_attributes)
        others = [name for name in collection.public_fields if name not in ("id", "image", "title", "author", "split")]
        rows = zip(*(column(views, name) for name in ("id", "image", "title", "author", *others)), strict=True)
        entries = [
            Entry(
                (id, (file := PurePosixPath(image)).name, file.stem),
                title or "",
                author or "",
                " ".join(filter(None, rest)),
            )
            for id, image, title, author, *rest in rows
        ]
        keys: dict[Shelf, list[str | None]] = {
            "images": column(views, "_key"),
            "texts": [digest(vars(text)) if text.title or text.description else None for text in texts],
            "keywords": list(map(digest, entries)),
        }
        return cls(texts, entries, keys)


def index_folder(collection: Collection, number: int) -> Store:
    return collection.folder / "indexes" / str(number)


def state_of(collection: Collection) -> str:
    return digest([collection.manifest.tables["works"], collection.public_fields, collection.public_attributes])


def slots_of(wanted: Sequence[str | None], shelved: Sequence[str]) -> Rows:
    found = pc.index_in(pa.array(wanted, pa.string()), pa.array(shelved, pa.string()))
    return np.asarray(found.fill_null(ABSENT), np.int64)
