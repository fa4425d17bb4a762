"""Queries on a collection's served index. The command, the Python function and HTTP all answer through it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from morelli.errors import MorelliError
from morelli.models.retrieval.agreement import label_columns
from morelli.models.retrieval.texts import texts_of
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.search.filters import Filters, Mask, Sieve
from morelli.search.keywords import Keywords, needed_words
from morelli.search.stored import ABSENT, Shelf, StoredIndex
from morelli.search.vectors import Rows, VectorIndex, Vectors, best, load_vectors
from morelli.store.manifest import Record

MOST_RESULTS = 10_000
MOST_CHARACTERS = 20_000
# A similarity lies between -1 and 1, so each of these puts a work above all that match less well.
NAME_BONUS, WHOLE_BONUS = 2, 4
SCATTERED_WORDS = 6  # so few may stand far apart in a description, by chance: a man, something white, a horse
TEXT_CANDIDATES = 500  # of a large index, the texts whose attributes are compared with an image


class Results(Record):
    results: list[dict[str, Any]]  # `id`, `image`, `score`, and the published fields that the work has
    retrieval: str
    index: int
    notes: list[str]


class Searcher:
    """It takes queries as vectors, and so needs no model, and no PyTorch."""

    def __init__(self, index: StoredIndex) -> None:
        self.index, collection = index, index.collection
        self.collection, self.version = collection, RetrievalVersion.open(collection, index.manifest.retrieval)
        self.slots, self.sieve = self.index.slots(), Sieve(collection)
        self.images = load_vectors(self.index.folder / "images")
        self.view = collection.views["_view"].to_numpy()
        self.work = np.cumsum(self.view == 0) - 1  # a work's views follow each other
        behind = (self.slots["images"] == ABSENT) | (self.slots["keywords"] == ABSENT)
        count = len(np.unique(self.work[behind]))
        self.notes = [f"{count:,} works are new or changed since the last `morelli index`."] if count else []

    @cached_property
    def keywords(self) -> Keywords:
        return Keywords((self.index.folder / "keywords.sqlite").read())

    @cached_property
    def texts(self) -> VectorIndex:
        return load_vectors(self.index.folder / "texts")

    def loaded(self) -> "Searcher":
        """With all that a first query would load."""
        _ = self.keywords, self.texts, self.label_columns
        return self

    def by_text(self, text: str, vector: Vectors, k: int, filters: Filters, keywords: bool = True) -> Results:
        allowed, notes = self._allowed(k, filters)
        query = vector / max(float(np.linalg.norm(vector)), 1e-12)
        if not query.any():
            notes.append("The model can make nothing of these words, so only keywords were matched.")
        groups = self._keyword_groups(text, query) if keywords else []
        found = []
        for mask, bonus in [*groups, *([(allowed, 0)] if query.any() else [])]:
            rows, scores = self._candidates("images", query, k, allowed & mask)
            found.append((rows, scores + bonus))
            allowed = allowed & ~mask
        return self._results(found, k, notes)

    def by_image(self, vector: Vectors, k: int, filters: Filters) -> Results:
        allowed, notes = self._allowed(k, filters)
        return self._results([self._candidates("images", vector, k, allowed)], k, notes)

    def like(self, id: str, k: int, filters: Filters) -> Results:
        """Other works, by the main image of this one."""
        allowed, notes = self._allowed(k, filters)
        if (row := pc.index(self.collection.views["id"], id).as_py()) < 0:
            raise MorelliError(f"{self.collection.name} has no work with the id {id!r}.")
        if self.slots["images"][row] == ABSENT:
            raise MorelliError(f"{id} is not in the index yet. Run `morelli index`.")
        [query] = self.images.take(self.slots["images"][[row]])
        return self._results([self._candidates("images", query, k, allowed & (self.work != self.work[row]))], k, notes)

    def texts_for(self, vector: Vectors, beliefs: Vectors, k: int, filters: Filters) -> Results:
        """The works whose title, description and attributes fit an image. Their own pictures play no part."""
        allowed, notes = self._allowed(k, filters)
        if not (len(self.texts) and self.version.reads_text):
            raise MorelliError(f"The index of {self.collection.name} has no titles or descriptions to compare with.")
        rows, scores = self._candidates("texts", vector, max(k, TEXT_CANDIDATES), allowed & (self.view == 0))
        return self._results([(rows, scores + beliefs[self.label_columns[rows]].sum(1))], k, notes)

    @cached_property
    def label_columns(self) -> Rows:
        texts = texts_of(self.collection.views, self.collection.public_attributes)
        return label_columns(self.version.vocabulary().beliefs, texts)

    def _allowed(self, k: int, filters: Filters) -> tuple[Mask, list[str]]:
        if k < 1 or min(k, self.collection.manifest.works) > MOST_RESULTS:
            raise MorelliError(f"k must be from 1 to {MOST_RESULTS:,}.")
        notes: list[str] = []
        return self.sieve.allowed(filters, notes), [*notes, *self.notes]

    def _keyword_groups(self, text: str, query: Vectors) -> list[tuple[Mask, float]]:
        matches = self.keywords.match(text)
        # Words deep in a record count by how rare they are: one such work gains what the best of all gets by chance.
        spread = self.images.scores(query, np.linspace(0, len(self.images) - 1, 256).astype(np.int64)).std()
        rarity = math.sqrt(2 * math.log(max(1, self.collection.manifest.works / max(1, len(matches.record)))))
        if 0 < (count := len(needed_words(text))) <= SCATTERED_WORDS:
            rarity /= count
        bonuses = (matches.whole, WHOLE_BONUS), (matches.name, NAME_BONUS), (matches.record, min(1, spread * rarity))
        return [(np.isin(self.slots["keywords"], slots, kind="table"), bonus) for slots, bonus in bonuses if len(slots)]

    def _candidates(self, shelf: Shelf, query: Vectors, k: int, allowed: Mask) -> tuple[Rows, NDArray[np.floating]]:
        """Views with their scores. Several views may share a slot."""
        vectors, slots = self.images if shelf == "images" else self.texts, self.slots[shelf]
        wanted = np.zeros(len(vectors) + 1, np.bool_)  # the last stands for ABSENT
        wanted[slots[allowed]] = True
        found, scores = vectors.candidates(query, self._views_for(k), wanted[:-1])
        of_slot = np.full(len(wanted), np.nan, np.float32)
        of_slot[found] = scores
        rows = np.flatnonzero(allowed & ~np.isnan(of_slot)[slots])
        return rows, of_slot[slots[rows]]

    def _views_for(self, k: int) -> int:
        """So many views hold k works."""
        return min(len(self.view), k * (int(self.view.max()) + 1))

    def _results(self, found: Sequence[tuple[Rows, NDArray[np.floating]]], k: int, notes: list[str]) -> Results:
        """Each work once, with the view that fits best."""
        rows, scores = (np.concatenate(part) for part in zip((np.empty(0, np.int64), np.empty(0)), *found, strict=True))
        rows, scores = best(rows, scores, self._views_for(k))
        kept = np.sort(np.unique(self.work[rows], return_index=True)[1])[:k]
        works = self.collection.records(rows[kept].tolist())
        return Results(
            results=[work | {"score": round(float(score), 4)} for work, score in zip(works, scores[kept], strict=True)],
            retrieval=self.index.manifest.retrieval,
            index=self.index.number,
            notes=notes,
        )


def check_text(text: str) -> None:
    if not text.strip():
        raise MorelliError("The query is empty. Give some words, an image, or a work's id.")
    if len(text) > MOST_CHARACTERS:
        raise MorelliError(f"The query has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}.")
