"""The knowledge graph of section 3.2 of "Context-Aware Embeddings for Automatic Art Analysis".

The one that a model learns from holds training works only. Each is linked to its labels, its material, its support and
the keywords of its title, and each author to a school.
"""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from morelli.collection.collection import Collection, column
from morelli.collection.works import Split

if TYPE_CHECKING:
    from torch_geometric.data import Data

Node = tuple[str, str]  # its kind, and its name

MIN_KEYWORD_WORKS = 11  # as for a class
LONGEST_KEYWORD = 3
# These stop words carry meaning in a title: Three Graces, Last Supper.
_STOP_WORDS = ENGLISH_STOP_WORDS - {"two", "three", "four", "five", "last", "fire", "mill"}
_NUMBER = r"\d+(?:[.,]\d+)?"
_SIZE = re.compile(
    rf"\b(?:(?:diameter|diam\.?|height|width|length):? )?"
    rf"{_NUMBER}(?:(?: ?(?:cm|mm))? ?[x×] ?{_NUMBER}){{0,2}} ?(?:cm|mm|in|m)\b"
    rf"|\b{_NUMBER}(?: ?[x×] ?{_NUMBER}){{1,2}}"
)


@dataclass(frozen=True)
class Graph:
    nodes: list[Node]  # the works come first
    edges: NDArray[np.int64]  # edges x 2, each once

    @property
    def works(self) -> list[str]:
        return [name for kind, name in self.nodes if kind == "work"]

    def node_counts(self) -> dict[str, int]:
        return dict(Counter(kind for kind, _ in self.nodes))

    def edge_counts(self) -> dict[str, int]:
        return dict(Counter(f"{self.nodes[a][0]}-{self.nodes[b][0]}" for a, b in self.edges.tolist()))

    def data(self) -> "Data":
        """As torch-geometric holds it: undirected, with each node's `kind` and `name`."""
        import torch

        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of its own use of torch.jit
            from torch_geometric.data import Data
            from torch_geometric.utils import to_undirected

        edge_index = to_undirected(torch.from_numpy(self.edges).T, num_nodes=len(self.nodes))
        kinds, names = [kind for kind, _ in self.nodes], [name for _, name in self.nodes]
        return Data(edge_index=edge_index, num_nodes=len(self.nodes), kind=kinds, name=names)


def build_graph(collection: Collection, only_public: bool = False, split: Split | None = "train") -> Graph:
    works = collection.works(split)
    index = {("work", id): at for at, id in enumerate(column(works, "id"))}
    links = dict.fromkeys(
        _links(works, collection.public_attributes if only_public else collection.manifest.attributes)
    )
    edges = [[index.setdefault(node, len(index)) for node in link] for link in links]
    return Graph(list(index), np.array(edges, dtype=np.int64).reshape(-1, 2))


def _links(works: pa.Table, attributes: Sequence[str]) -> Iterator[tuple[Node, Node]]:
    ids, authors = column(works, "id"), column(works, "author")
    for kind, values in {**{name: column(works, name) for name in attributes}, **technique_parts(works)}.items():
        for id, author, value in zip(ids, authors, values, strict=True):
            if value:  # a school is its author's; a work without an author would otherwise lose it
                yield ("author", author) if kind == "school" and author else ("work", id), (kind, value)
    phrases = [title_phrases(title or "") for title in column(works, "title")]
    counts = Counter(phrase for of_title in phrases for phrase in of_title)
    for id, of_title in zip(ids, phrases, strict=True):
        yield from ((("work", id), ("keyword", phrase)) for phrase in of_title if counts[phrase] >= MIN_KEYWORD_WORKS)


def technique_parts(works: pa.Table) -> dict[str, list[str | None]]:
    parts = [material_and_support(technique or "") for technique in column(works, "technique")]
    return {"material": [material for material, _ in parts], "support": [support for _, support in parts]}


def material_and_support(technique: str) -> tuple[str | None, str | None]:
    """The paper's support is the size: "Oil on canvas, 73 x 92 cm" gives "oil on canvas" and "73x92cm"."""
    text = technique[:500].casefold()
    size = _SIZE.search(text)
    material = text[: size.start() if size else None].strip(" ,;:(-.")
    return material or None, size and size[0].replace(" ", "").replace(",", ".").replace("×", "x")


def title_phrases(title: str) -> list[str]:
    """A title's n-grams that neither begin nor end with an English stop word: "virgin and child", not "of the"."""
    words = re.findall(r"[^\W\d_]{2,}", title.casefold())
    spans = (words[at : at + size] for size in range(1, LONGEST_KEYWORD + 1) for at in range(len(words) - size + 1))
    return list(dict.fromkeys(" ".join(span) for span in spans if not {span[0], span[-1]} & _STOP_WORDS))
