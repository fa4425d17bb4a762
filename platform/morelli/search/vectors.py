"""Nearest vectors by inner product: exact when they are few, and through FAISS when they are many.

The large form scans 4-bit product codes in the nearest cells of an inverted file, and scores the best of those again
from 8-bit copies. A graph index would be slower to build, and loses its way when the query is a text and the rows are
images, or when a filter leaves few rows.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from morelli.features.neighbours import load_faiss
from morelli.store.files import Store

Vectors = NDArray[np.float32]
Rows = NDArray[np.int64]

MOST_FOR_EXACT = 50_000
MOST_TO_SCORE = 20_000  # of a large index: a filter that keeps no more has them all scored
CANDIDATES = 1500
CELLS_PROBED = 0.15
CODED_WIDTH = 512
TRAINING_ROWS = 50_000
CHUNK = 16_384


class VectorIndex(Protocol):
    def __len__(self) -> int: ...

    def add(self, vectors: Vectors) -> None: ...

    def take(self, rows: Rows) -> Vectors: ...

    def scores(self, query: Vectors, rows: Rows) -> NDArray[np.float32]: ...

    def candidates(self, query: Vectors, k: int, allowed: NDArray[np.bool_]) -> tuple[Rows, NDArray[np.float32]]:
        """Allowed rows with their scores, in no order. The best k are among them, as far as the index can tell."""

    def save(self, folder: Store) -> None: ...


class Exact:
    def __init__(self, vectors: Vectors) -> None:
        self.vectors = vectors

    def __len__(self) -> int:
        return len(self.vectors)

    def add(self, vectors: Vectors) -> None:
        self.vectors = np.concatenate([self.vectors, vectors])

    def take(self, rows: Rows) -> Vectors:
        return self.vectors[rows]

    def scores(self, query: Vectors, rows: Rows) -> NDArray[np.float32]:
        query = np.trim_zeros(query, "b")  # a short query has only the backbone's own numbers
        vectors, is_few = self.vectors[:, : len(query)], len(rows) < len(self) / 8
        # A matrix product would be no quicker, and its threads would go on spinning while the next query is encoded.
        return np.asarray(np.vecdot(vectors[rows], query) if is_few else np.vecdot(vectors, query)[rows])

    def candidates(self, query: Vectors, k: int, allowed: NDArray[np.bool_]) -> tuple[Rows, NDArray[np.float32]]:
        return (rows := np.flatnonzero(allowed)), self.scores(query, rows)

    def save(self, folder: Store) -> None:
        with (folder / "vectors.npy").writing() as file:
            np.save(file, self.vectors)


class Approximate:
    def __init__(self, codes: Any, copies: Any, projection: Mapping[str, Vectors]) -> None:
        self.codes, self.copies, self.projection = codes, copies, projection

    @classmethod
    def trained(cls, sample: Vectors, size: int, queries: Sequence[Vectors] = ()) -> "Approximate":
        """Empty, for about `size` vectors like the sample. `queries` has a sample of each other kind of query."""
        faiss, projection = load_faiss(), _projection(sample, queries)
        cells, width = min(round(size**0.5), len(sample) // 40), projection["rows"].shape[1]
        codes = faiss.index_factory(width, f"IVF{cells},PQ{width // 2}x4fsr", faiss.METRIC_INNER_PRODUCT)
        copies = faiss.index_factory(sample.shape[1], "SQ8", faiss.METRIC_INNER_PRODUCT)
        codes.train((sample - projection["mean"]) @ projection["rows"])
        copies.train(sample)
        return cls(codes, copies, projection)

    def __len__(self) -> int:
        return int(self.copies.ntotal)

    def add(self, vectors: Vectors) -> None:
        self.codes.add((vectors - self.projection["mean"]) @ self.projection["rows"])
        self.copies.add(vectors)

    def take(self, rows: Rows) -> Vectors:
        return np.asarray(self.copies.reconstruct_batch(rows))

    def scores(self, query: Vectors, rows: Rows) -> NDArray[np.float32]:
        """From the 8-bit levels as they are, in a third of the time that `take` would need to decode them."""
        faiss, parts = load_faiss(), np.array_split(rows, len(rows) // 64 + 1)
        levels = faiss.rev_swig_ptr(self.copies.codes.data(), self.copies.codes.size()).reshape(len(self), -1)
        lowest, span = faiss.vector_to_array(self.copies.sq.trained).reshape(2, -1)
        step = query * span / 255
        scaled = np.concatenate([np.vecdot(levels[part].astype(np.float32), step) for part in parts])
        return np.asarray(scaled + query @ lowest + step.sum() / 2)

    def candidates(self, query: Vectors, k: int, allowed: NDArray[np.bool_]) -> tuple[Rows, NDArray[np.float32]]:
        faiss, count, wanted = load_faiss(), np.count_nonzero(allowed), max(CANDIDATES, 4 * k)
        if count > MOST_TO_SCORE:
            bits = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(bits) if count < len(self) else None
            probes = min(self.codes.nlist, math.ceil(self.codes.nlist * CELLS_PROBED * len(self) / count))
            options = faiss.SearchParametersIVF(nprobe=probes, sel=selector)
            projected = np.einsum("d,dk->k", query, self.projection["queries"])
            [rows] = self.codes.search(projected[None], wanted, params=options)[1]
            if rows.min() >= 0:  # else the allowed rows lie in other cells
                return rows, self.scores(query, rows)
        return (rows := np.flatnonzero(allowed)), self.scores(query, rows)

    def save(self, folder: Store) -> None:
        faiss = load_faiss()
        for name, index in (("codes", self.codes), ("copies", self.copies)):
            with (folder / f"{name}.faiss").writing() as file:
                faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
        (folder / "projection.safetensors").write(safetensors.numpy.save(dict(self.projection)))


def _projection(sample: Vectors, queries: Sequence[Vectors]) -> dict[str, Vectors]:
    """Two maps to fewer numbers, for rows and for queries, which keep as much of their products as can be kept.

    A text lies far from all images, mostly in directions in which they hardly differ. Codes that spent their bits on
    those would drown its scores in noise.
    """
    spread, width = np.cov(sample.T), min(CODED_WIDTH, sample.shape[1] // 2 * 2)
    kinds: list[tuple[float, Any]] = [(1, kind.T @ kind) for kind in queries if kind.any()]
    kinds += [(0.3, sample.T @ sample), (0.3, np.eye(len(spread)))]  # the rows themselves, and any query at all
    asked = np.sum([weight * moments / max((moments * spread).sum(), 1e-12) for weight, moments in kinds], axis=0)
    values, axes = np.linalg.eigh(asked)
    root, inverse_root = ((axes * values**power) @ axes.T for power in (0.5, -0.5))
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width)))[0]  # so each code has as much to say
    kept = np.linalg.eigh(root @ spread @ root)[1][:, -width:] @ turn
    parts = {"mean": sample.mean(0), "rows": root @ kept, "queries": inverse_root @ kept}
    return {name: np.ascontiguousarray(part, np.float32) for name, part in parts.items()}


def load_vectors(folder: Store) -> VectorIndex:
    if (folder / "vectors.npy").exists():
        with (folder / "vectors.npy").open() as file:
            return Exact(np.load(file))
    faiss = load_faiss()
    with (folder / "codes.faiss").open() as first, (folder / "copies.faiss").open() as second:
        codes, copies = (faiss.read_index(faiss.PyCallbackIOReader(file.read)) for file in (first, second))
    return Approximate(codes, copies, safetensors.numpy.load((folder / "projection.safetensors").read()))


def best(rows: Rows, scores: NDArray[np.floating], k: int) -> tuple[Rows, NDArray[np.floating]]:
    """The k highest, in order. Of equals the earlier row goes first, so that a larger k only adds to the end."""
    if k < len(rows):
        kept = scores >= np.partition(scores, -k)[-k]
        rows, scores = rows[kept], scores[kept]
    order = np.lexsort((rows, -scores))[:k]
    return rows[order], scores[order]
