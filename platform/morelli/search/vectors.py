"""Nearest vectors by inner product: exact when they are few, and through FAISS when they are many.

The large form scans 4-bit product codes in the nearest cells of an inverted file, and scores the best of those again
from 8-bit copies. A graph index would be slower to build, and loses its way when the query is a text and the rows are
images, or when a filter leaves few rows.
"""

import sys
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from morelli.store.files import Store

Vectors = NDArray[np.float32]
Rows = NDArray[np.int64]

MOST_FOR_EXACT = 50_000  # about 10 ms a query
MOST_TO_SCORE = 20_000  # of a large index: a filter that keeps no more has them all scored
CANDIDATES = 400
CELLS_PROBED = 0.25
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
        return self.vectors[rows] @ query if len(rows) < len(self) / 8 else (self.vectors @ query)[rows]

    def candidates(self, query: Vectors, k: int, allowed: NDArray[np.bool_]) -> tuple[Rows, NDArray[np.float32]]:
        return (rows := np.flatnonzero(allowed)), self.scores(query, rows)

    def save(self, folder: Store) -> None:
        with (folder / "vectors.npy").writing() as file:
            np.save(file, self.vectors)


class Approximate:
    def __init__(self, index: Any) -> None:
        self.index = index
        self.cells = _faiss().extract_index_ivf(index.base_index).nlist

    @classmethod
    def trained(cls, sample: Vectors, size: int) -> "Approximate":
        """Empty, with the cells and codes for about `size` vectors like the sample."""
        faiss, width = _faiss(), sample.shape[1]
        cells, codes = min(round(size**0.5), len(sample) // 40), -(-width // 8) * 2
        index = faiss.index_factory(
            width, f"RR{codes * 4},IVF{cells},PQ{codes}x4fsr,Refine(SQ8)", faiss.METRIC_INNER_PRODUCT
        )
        index.train(sample)
        return cls(index)

    def __len__(self) -> int:
        return int(self.index.ntotal)

    def add(self, vectors: Vectors) -> None:
        self.index.add(vectors)

    def take(self, rows: Rows) -> Vectors:
        return np.asarray(self.index.refine_index.reconstruct_batch(rows))

    def scores(self, query: Vectors, rows: Rows) -> NDArray[np.float32]:
        return np.concatenate([self.take(part) @ query for part in np.array_split(rows, len(rows) // 256 + 1)])

    def candidates(self, query: Vectors, k: int, allowed: NDArray[np.bool_]) -> tuple[Rows, NDArray[np.float32]]:
        faiss, count, wanted = _faiss(), np.count_nonzero(allowed), max(CANDIDATES, 4 * k)
        if count > MOST_TO_SCORE:
            bits = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(bits) if count < len(self) else None
            probes = min(self.cells, round(self.cells * CELLS_PROBED * len(self) / count))
            options = faiss.SearchParametersIVF(nprobe=probes, sel=selector)
            [rows] = self.index.base_index.search(query[None], wanted, params=options)[1]
            if rows.min() >= 0:  # else the allowed rows lie in other cells
                return rows, self.scores(query, rows)
        return (rows := np.flatnonzero(allowed)), self.scores(query, rows)

    def save(self, folder: Store) -> None:
        faiss = _faiss()
        with (folder / "vectors.faiss").writing() as file:
            faiss.write_index(self.index, faiss.PyCallbackIOWriter(file.write))


def load_vectors(folder: Store) -> VectorIndex:
    if (folder / "vectors.npy").exists():
        with (folder / "vectors.npy").open() as file:
            return Exact(np.load(file))
    faiss = _faiss()
    with (folder / "vectors.faiss").open() as file:
        return Approximate(faiss.read_index(faiss.PyCallbackIOReader(file.read)))


def best(rows: Rows, scores: NDArray[np.floating], k: int) -> tuple[Rows, NDArray[np.floating]]:
    """The k highest, in order. Of equals the earlier row goes first, so that a larger k only adds to the end."""
    if k < len(rows):
        kept = scores >= np.partition(scores, -k)[-k]
        rows, scores = rows[kept], scores[kept]
    order = np.lexsort((rows, -scores))[:k]
    return rows[order], scores[order]


def _faiss() -> Any:
    """Loaded only for a large index, since on macOS its OpenMP and PyTorch's crash if both start threads."""
    import faiss

    if sys.platform == "darwin":
        faiss.omp_set_num_threads(1)
    return faiss
