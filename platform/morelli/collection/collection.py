"""A collection in the store: its manifest, its table of works, and its shards of clean images."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from morelli.collection.works import FIELDS, Problem, SourceOptions, Split
from morelli.errors import MorelliError
from morelli.store.files import Store, StoreRoot
from morelli.store.manifest import Manifest
from morelli.store.shards import Shards, read_table


class CollectionManifest(Manifest):
    source: str
    works: int
    options: SourceOptions = SourceOptions()
    columns: dict[str, str]  # field to header
    attributes: list[str]
    published: list[str]
    tables: dict[str, str]  # the file of each: works, catalog, problems and splits


def collection_folder(store: Store, name: str) -> Store:
    if not re.fullmatch(r"[^\W_][\w.-]{0,63}", name):
        raise MorelliError(
            f"{name!r} cannot name a collection. Use up to 64 letters, digits, dots, dashes or underscores."
        )
    return store / "collections" / name


def collection_names(store: Store) -> list[str]:
    folder = store / "collections"
    return [name for name in folder.names() if (folder / name / "manifest.json").exists()]


@dataclass(frozen=True)
class Collection:
    store: Store
    name: str
    manifest: CollectionManifest

    @classmethod
    def open(cls, name: str | None = None, store: StoreRoot = None) -> "Collection":
        """The named collection, or the store's only one."""
        root = Store.at(store)
        names = collection_names(root)
        if not names:
            raise MorelliError(
                f"The store {root.uri} has no collection. Make one with `morelli build SOURCE --name N`."
            )
        if name is None and len(names) > 1:
            raise MorelliError(f"The store has several collections: {', '.join(names)}. Choose one with --collection.")
        if name is not None and name not in names:
            raise MorelliError(f"The store {root.uri} has no collection {name!r}. It has: {', '.join(names)}.")
        name = name or names[0]
        return cls(root, name, CollectionManifest.load(collection_folder(root, name) / "manifest.json"))

    @property
    def folder(self) -> Store:
        return collection_folder(self.store, self.name)

    @property
    def public_attributes(self) -> list[str]:
        """A class name is a value of its column, so an attribute of the user's is as private as that column."""
        return [name for name in self.manifest.attributes if name in FIELDS or name in self.manifest.published]

    @property
    def public_fields(self) -> list[str]:
        return list(dict.fromkeys([*FIELDS, *self.manifest.published]))

    def records(self, rows: Sequence[int]) -> list[dict[str, Any]]:
        """The published fields of some views, less the empty ones."""
        taken = self.views.select(self.public_fields).take(pa.array(rows, pa.int64()))
        return [{name: value for name, value in work.items() if value is not None} for work in taken.to_pylist()]

    def has_column_for(self, attribute: str) -> bool:
        return attribute in self.manifest.columns or (attribute == "timeframe" and "date" in self.manifest.columns)

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        return read_table(self.folder / "tables" / self.manifest.tables[name], columns)

    @cached_property
    def views(self) -> pa.Table:
        """One row for each image of each work. Columns that begin with an underscore are Morelli's own."""
        return self.table("works")

    def works(self, split: Split | None = None) -> pa.Table:
        """One row for each work, with its main image."""
        main = self.views.filter(pc.field("_view") == 0)
        return main.filter(pc.field("split") == split) if split else main

    @cached_property
    def images(self) -> Shards:
        shard_of = zip(self.views["_key"].to_pylist(), self.views["_shard"].to_pylist(), strict=True)
        return Shards(self.folder / "images", dict(shard_of))

    def problems(self) -> list[Problem]:
        return [Problem(**row) for row in self.table("problems").to_pylist()]


def column(table: pa.Table, name: str) -> list[Any]:
    """A column's values; None throughout for a field that the collection does not have."""
    return list(table[name].to_pylist()) if name in table.column_names else [None] * len(table)
