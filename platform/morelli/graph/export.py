"""`graph`: a collection's knowledge graph in numbers, and as GraphML."""

import io
import os
import re

from morelli.collection.collection import Collection
from morelli.errors import MorelliError
from morelli.graph.knowledge import Graph, build_graph
from morelli.store.files import Store, StoreRoot, absolute
from morelli.store.manifest import Record


class GraphSummary(Record):
    nodes: dict[str, int]  # by kind
    edges: dict[str, int]
    file: str | None


def export_graph(
    *, collection: str | None = None, store: StoreRoot = None, out: str | os.PathLike[str] | None = None
) -> GraphSummary:
    """Count the graph's nodes and edges, and write it to `out`. Private attributes are left out."""
    file = absolute(out) if out else None
    if file and not file.lower().endswith(".graphml"):
        raise MorelliError(f"Cannot write {file}: its name must end in .graphml.")
    graph = build_graph(Collection.open(collection, store), only_public=True)
    if file:
        Store(file).write(_graphml(graph))
    return GraphSummary(nodes=graph.node_counts(), edges=graph.edge_counts(), file=file)


def _graphml(graph: Graph) -> bytes:
    import networkx

    network, file = networkx.Graph(), io.BytesIO()
    for at, (kind, name) in enumerate(graph.nodes):
        network.add_node(at, kind=kind, label=re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", name))  # XML cannot hold these
    network.add_edges_from(graph.edges.tolist())
    networkx.write_graphml(network, file)
    return file.getvalue()
