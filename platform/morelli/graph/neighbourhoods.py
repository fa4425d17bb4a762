"""The public knowledge graph of all works, to walk through."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from morelli.collection.collection import Collection
from morelli.errors import NotFound
from morelli.graph.knowledge import Node, build_graph


class Neighbourhoods:
    """A work's node has the number of its row in `Collection.works`."""

    def __init__(self, collection: Collection) -> None:
        graph = build_graph(collection, only_public=True, split=None)
        self.nodes, self.works = graph.nodes, collection.manifest.works
        self.number = {node: at for at, node in enumerate(graph.nodes)}
        ends = np.concatenate([graph.edges, graph.edges[:, ::-1]]).T
        self.links = csr_array((np.ones(ends.shape[1], np.bool_), tuple(ends)), shape=(len(self.nodes),) * 2)

    def around(self, work: int) -> list[tuple[Node, Node | None]]:
        """Each node that a work is linked to, and for a school, the author that the link goes through."""
        found: list[tuple[Node, Node | None]] = []
        for at in self._beside(work):
            found.append((self.nodes[at], None))
            if self.nodes[at][0] == "author":
                found += [(self.nodes[far], self.nodes[at]) for far in self._beside(at) if far >= self.works]
        return found

    def works_of(self, node: Node) -> NDArray[np.int64]:
        if (at := self.number.get(node, -1)) < self.works:
            raise NotFound(f"The graph has no {node[0]} {node[1]!r}. Name a node as KIND:NAME.")
        near = self._beside(at)
        if node[0] == "school":
            near = np.union1d(near, self.links[near[near >= self.works]].indices)
        return np.sort(near[near < self.works])

    def _beside(self, node: int) -> NDArray[np.int64]:
        return np.asarray(self.links.indices[self.links.indptr[node] : self.links.indptr[node + 1]], np.int64)
