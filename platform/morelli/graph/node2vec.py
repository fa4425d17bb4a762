"""node2vec (Grover and Leskovec): biased random walks, then skip-gram. PyG's own needs a package that PyPI lacks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from morelli.graph.knowledge import Graph
from morelli.models.attributes import NODE_WIDTH
from morelli.progress import say
from morelli.store.files import Store, digest

if TYPE_CHECKING:
    from torch_geometric.data import Data

WALKS_PER_NODE = 10
WALK_LENGTH = 20
WINDOW = 5

Nodes = NDArray[np.int64]


def work_vectors(folder: Store, graph: Graph, p: float, q: float) -> NDArray[np.float32]:
    """A vector for each of the graph's works, from the cache in `folder` if this graph has been walked before."""
    settings = [p, q, NODE_WIDTH, WALKS_PER_NODE, WALK_LENGTH, WINDOW]
    file = folder / f"{digest([len(graph.works), digest(graph.edges.tobytes()), settings])}.safetensors"
    if not file.exists():
        say(f"node2vec on {len(graph.nodes):,} nodes and {len(graph.edges):,} edges")
        file.write(safetensors.numpy.save({"vectors": node2vec(graph.data(), p, q)}))
    return safetensors.numpy.load(file.read())["vectors"][: len(graph.works)]


def node2vec(graph: "Data", p: float, q: float) -> NDArray[np.float32]:
    """A vector for each node; zeros for one without an edge."""
    from gensim.models import Word2Vec

    walker = Walker(graph, p, q)
    vectors = np.zeros((graph.num_nodes, NODE_WIDTH), np.float32)
    if len(walker.connected):
        # One thread, because several would update the vectors in an order that differs from run to run.
        model = Word2Vec(vector_size=NODE_WIDTH, window=WINDOW, sg=1, min_count=1, workers=1, seed=0)
        # In the long run a walk visits a node in proportion to its degree, which spares a pass to count.
        model.build_vocab_from_freq({int(node): int(walker.degree[node]) for node in walker.connected})
        model.train(_Sentences(walker), total_examples=WALKS_PER_NODE * len(walker.connected), epochs=1)
        vectors[model.wv.index_to_key] = model.wv.vectors
    return vectors


class Walker:
    """From `previous` to `current`, the next node has weight 1/p if it is `previous`, 1 if it touches it, else 1/q."""

    def __init__(self, graph: "Data", p: float, q: float) -> None:
        self.size = graph.num_nodes
        sources, targets = graph.edge_index.numpy()
        self.edge_codes = np.sort(sources * self.size + targets)
        self.degree = np.bincount(sources, minlength=self.size)
        self.first_edge = np.cumsum(self.degree) - self.degree
        self.connected = np.flatnonzero(self.degree)
        self.acceptance = np.array([1 / p, 1, 1 / q]) / max(1 / p, 1, 1 / q)

    def walks(self, starts: Nodes, length: int, chance: np.random.Generator) -> Nodes:
        steps = [starts, self._neighbour(starts, chance)]
        while len(steps) < length:
            steps.append(self._step(steps[-2], steps[-1], chance))
        return np.stack(steps, axis=1)

    def _neighbour(self, nodes: Nodes, chance: np.random.Generator) -> Nodes:
        return np.asarray(self.edge_codes[self.first_edge[nodes] + chance.integers(self.degree[nodes])] % self.size)

    def _step(self, previous: Nodes, current: Nodes, chance: np.random.Generator) -> Nodes:
        """By rejection: tables of second-order weights would grow with the square of a hub's degree."""
        chosen, waiting = np.empty_like(current), np.arange(len(current))
        while len(waiting):
            proposed, behind = self._neighbour(current[waiting], chance), previous[waiting]
            code = behind * self.size + proposed
            touches = self.edge_codes[np.searchsorted(self.edge_codes, code).clip(max=len(self.edge_codes) - 1)] == code
            chosen[waiting] = proposed
            distance = np.where(proposed == behind, 0, np.where(touches, 1, 2))
            waiting = waiting[chance.random(len(waiting)) >= self.acceptance[distance]]
        return chosen


class _Sentences:
    """Walks for Word2Vec, made a round at a time."""

    def __init__(self, walker: Walker) -> None:
        self.walker = walker

    def __iter__(self) -> Iterator[list[int]]:
        chance = np.random.default_rng(0)
        for _ in range(WALKS_PER_NODE):
            for walk in self.walker.walks(chance.permutation(self.walker.connected), WALK_LENGTH, chance):
                yield walk.tolist()
