"""All that is asked of a release's works: searches, lists, the graph and the map. It needs no PyTorch."""

from collections import Counter
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow.compute as pc

from morelli.collection.collection import column
from morelli.errors import NoIndex
from morelli.graph.neighbourhoods import Neighbourhoods
from morelli.search.filters import Filters, Sieve
from morelli.search.layout import load_layout
from morelli.search.searcher import Results, Searcher
from morelli.search.stored import ABSENT, StoredIndex, state_of
from morelli.serving.releases import Release
from morelli.serving.schemas import Map, MapLabels

MOST_LABELS = 5000  # of one attribute, to choose a filter from
MOST_ON_MAP = 50_000
MOST_TO_LINK_AT_START = 100_000  # a larger collection's graph waits until it is asked for
EXAMPLES = 4  # of the other works at a node

_graphs: WeakValueDictionary[str, Neighbourhoods] = WeakValueDictionary()  # so a promotion builds none


class Library:
    def __init__(self, release: Release) -> None:
        self.collection = collection = release.open()
        self.main = np.flatnonzero(collection.views["_view"].to_numpy() == 0)  # each work's row
        self.mixed = np.random.default_rng(0).permutation(len(self.main))
        self.searcher = None
        if release.serving.index is not None:
            self.searcher = Searcher(StoredIndex.served(collection, release.serving)).loaded()
            self.layout = load_layout(self.searcher.index.folder)
        self.sieve = self.searcher.sieve if self.searcher else Sieve(collection)
        if len(self.main) <= MOST_TO_LINK_AT_START:
            _ = self.graph

    @cached_property
    def graph(self) -> Neighbourhoods:
        state = state_of(self.collection)
        graph = _graphs[state] = _graphs.get(state) or Neighbourhoods(self.collection)
        return graph

    def search(self, kind: str, offset: int, arguments: dict[str, Any]) -> Results:
        """`kind` is a method of `Searcher`."""
        found: Results = getattr(self.searcher, kind)(**arguments | {"k": offset + arguments["k"]})
        return found.model_copy(update={"results": found.results[offset:]})

    def works(self, filters: Filters, linked: str | None, mixed: bool, offset: int, k: int) -> dict[str, Any]:
        notes: list[str] = []
        allowed = self.sieve.allowed(filters, notes)[self.main]
        if linked is not None:
            kind, _, name = linked.partition(":")
            allowed &= np.isin(np.arange(len(allowed)), self.graph.works_of((kind, name)), kind="table")
        order = self.mixed[allowed[self.mixed]] if mixed else np.flatnonzero(allowed)
        return {"results": self._records(order[offset : offset + k]), "total": len(order), "notes": notes}

    def context(self, id: str) -> list[dict[str, Any]]:
        work, nodes = self.graph.number["work", id], []
        for node, through in self.graph.around(work):
            works = self.graph.works_of(node)
            others = works[works != work]
            some = np.random.default_rng(work).choice(others, min(EXAMPLES, len(others)), replace=False)
            facts = {"kind": node[0], "name": node[1], "through": through and through[1], "works": len(works)}
            nodes.append(facts | {"examples": self._records(some)})
        return nodes

    def labels(self) -> dict[str, dict[str, int]]:
        return self._labels

    def map(self) -> bytes:
        return self._map

    def _records(self, works: Any) -> list[dict[str, Any]]:
        return self.collection.records(self.main[works].tolist())

    @cached_property
    def _labels(self) -> dict[str, dict[str, int]]:
        works = self.collection.works()
        names = dict.fromkeys([*self.collection.public_attributes, "medium"])
        counts = {name: Counter(filter(None, column(works, name))) for name in names}
        return {name: dict(found.most_common(MOST_LABELS)) for name, found in counts.items() if found}

    @cached_property
    def _map(self) -> bytes:
        if self.searcher is None:
            raise NoIndex(self.collection.name)
        rows = self.main[self.mixed]
        rows = rows[self.searcher.slots["images"][rows] != ABSENT][:MOST_ON_MAP]
        works, places = self.collection.views.take(rows), self.layout[self.searcher.slots["images"][rows]]
        labels = {}
        for name in self._labels:
            encoded = pc.dictionary_encode(works[name].combine_chunks())
            labels[name] = MapLabels(names=encoded.dictionary.to_pylist(), of=encoded.indices.to_pylist())
        x, y = places.astype(np.float64).round(4).T.tolist()
        return Map(works=len(self.main), ids=column(works, "id"), x=x, y=y, labels=labels).model_dump_json().encode()
