"""`index`: make a collection searchable, or bring its index up to date."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from morelli import cluster
from morelli.collection.collection import Collection
from morelli.features.inference import Works
from morelli.features.retriever import Retriever
from morelli.features.stage import cache_for
from morelli.features.texts import cache_texts
from morelli.models.promotion import Serving, serve_index
from morelli.models.retrieval import recipes
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.search import vectors
from morelli.search.keywords import Keywords
from morelli.search.layout import lay_out, load_layout, save_layout
from morelli.search.stored import SHELVES, Contents, IndexManifest, Shelf, StoredIndex, index_folder, slots_of, state_of
from morelli.search.vectors import Approximate, Exact, VectorIndex, Vectors, load_vectors
from morelli.store.files import StoreRoot
from morelli.store.leases import leased
from morelli.store.manifest import Record
from morelli.store.shards import write_table
from morelli.training.retrieval import RetrievalRun

MOST_UNUSED = 0.25  # a shelf with more slots of withdrawn or changed content is made anew


class Indexed(Record):
    index: int
    retrieval: str
    works: int
    added: dict[Shelf, int]  # the slots that were computed this time


@leased
def index(
    model: str | None = None, *, collection: str | None = None, store: StoreRoot = None, device: cluster.Device = "auto"
) -> Indexed:
    """Index with retrieval@VERSION, and serve both. By default the served one, or the newest, or zero-shot."""
    opened = Collection.open(collection, store)
    if reference := model or Serving.of(opened).retrieval or (RetrievalVersion.all(opened) and "retrieval"):
        version = RetrievalVersion.open(opened, reference)
        earlier = Serving.of(opened).last_promotion(version)
        return index_with(version, not model and (earlier is None or earlier.by_build), device)
    run = RetrievalRun(opened, "default", recipes.resolve("default", None, {"method": "zero-shot"}), device)
    return index_with(run.train(None)[0], True, device)


def index_with(version: RetrievalVersion, by_build: bool, device: cluster.Device = "auto") -> Indexed:
    """Serve a version with its index. The index before stays, for a server that is still on it, and for `rollback`."""
    before, indexed = Serving.of(version.collection).index, current_index(version, device)
    serve_index(version, indexed.index, by_build)
    for other in StoredIndex.all(version.collection) if before and before != indexed.index else ():
        if other.number < indexed.index and other.number != before:
            other.remove()
    return indexed


def current_index(version: RetrievalVersion, device: cluster.Device = "auto") -> Indexed:
    """A version's index of the collection as it is now. Only what no stored index has is computed."""
    collection, stored = version.collection, StoredIndex.all(version.collection)
    before = stored[-1] if stored else None
    same_model = next((index for index in reversed(stored) if index.manifest.retrieval == version.reference), None)
    facts = {"retrieval": version.reference, "works": collection.manifest.works}
    if same_model and same_model.is_current:
        return Indexed.model_validate(facts | {"index": same_model.number, "added": dict.fromkeys(SHELVES, 0)})

    contents, retriever = Contents.of(collection), Retriever(version, device=device)
    changes = {name: _Change.of(name, contents, before if name == "keywords" else same_model) for name in SHELVES}
    images, texts = changes["images"], changes["texts"]
    cache_for(version, images.keys[len(images.keys) - len(images.rows) :], device=device)  # at once, and not by chunks
    if retriever.tower and len(texts.rows) > vectors.CHUNK:
        new = [contents.texts[row] for row in texts.rows]
        cache_texts(retriever.tower, [field for text in new for field in (text.title, text.description)], device)
    number = (collection.folder / "indexes").claim_number()
    folder = index_folder(collection, number)
    pictures = images.vectors(
        version.manifest.width,
        lambda rows: retriever.images(Works(collection.views.take(rows))),
        lambda: retriever.sample_queries(contents.texts),
    )
    pictures.save(folder / "images")
    save_layout(folder, lay_out(pictures, load_layout(images.base.folder) if images.base else None))
    as_queries = pictures.take(np.arange(0, len(pictures), len(pictures) // 2000 + 1))
    del pictures
    texts.vectors(
        version.manifest.width,
        lambda rows: retriever.texts([contents.texts[row] for row in rows]),
        lambda: [as_queries],
    ).save(folder / "texts")
    (folder / "keywords.sqlite").write(changes["keywords"].keywords(contents).to_bytes())
    slots = {name: slots_of(contents.keys[name], change.keys) for name, change in changes.items()}
    IndexManifest(
        retrieval=version.reference,
        collection=state_of(collection),
        keys={
            name: write_table(folder, pa.table({"key": pa.array(c.keys, pa.string())})) for name, c in changes.items()
        },
        slots=write_table(folder, pa.table(slots)),
    ).save(folder / "manifest.json")
    added = {name: len(change.rows) for name, change in changes.items()}
    return Indexed.model_validate(facts | {"index": number, "added": added})


@dataclass(frozen=True)
class _Change:
    """To one shelf: the slots that it keeps from an earlier index, and the views that give it new ones."""

    shelf: Shelf
    base: StoredIndex | None
    keys: list[str]
    rows: list[int]

    @classmethod
    def of(cls, shelf: Shelf, contents: Contents, base: StoredIndex | None) -> "_Change":
        row_of = {key: row for row, key in enumerate(contents.keys[shelf]) if key}
        kept = base.keys(shelf) if base else []
        has_outgrown = len(kept) <= vectors.MOST_FOR_EXACT < len(row_of) or len(row_of) > 4 * len(kept)
        if has_outgrown or sum(key not in row_of for key in kept) > MOST_UNUSED * len(kept):
            base, kept = None, []
        for key in kept:
            row_of.pop(key, None)
        return cls(shelf, base, [*kept, *row_of], list(row_of.values()))

    def vectors(
        self, width: int, compute: Callable[[Sequence[int]], Vectors], queries: Callable[[], list[Vectors]]
    ) -> VectorIndex:
        shelf: VectorIndex = Exact(np.empty((0, width), np.float32))
        if self.base:
            shelf = load_vectors(self.base.folder / self.shelf)
        elif len(self.rows) > vectors.MOST_FOR_EXACT:
            sample = self.rows[:: -(-len(self.rows) // vectors.TRAINING_ROWS)]
            shelf = Approximate.trained(np.concatenate(list(map(compute, _chunks(sample)))), len(self.rows), queries())
        for rows in _chunks(self.rows):
            shelf.add(compute(rows))
        return shelf

    def keywords(self, contents: Contents) -> Keywords:
        keywords = Keywords((self.base.folder / "keywords.sqlite").read() if self.base else None)
        keywords.add(enumerate((contents.entries[row] for row in self.rows), start=len(self.keys) - len(self.rows)))
        return keywords


def _chunks(rows: list[int]) -> list[list[int]]:
    return [rows[start : start + vectors.CHUNK] for start in range(0, len(rows), vectors.CHUNK)]
