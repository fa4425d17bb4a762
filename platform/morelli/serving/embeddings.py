"""`embed`: each work's context-aware embedding, with its id."""

import io
import os
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from morelli.collection.collection import Collection, column
from morelli.errors import MorelliError
from morelli.features.side import inputs_for
from morelli.models.answering import answering
from morelli.registrar.sheets import refuse_own_catalog
from morelli.store.files import Store, StoreRoot, absolute
from morelli.store.leases import leased


@dataclass(frozen=True)
class Embeddings:
    model: str
    ids: list[str]
    vectors: NDArray[np.float32]
    file: str | None


@leased
def embed(
    model: str | None = None,
    *,
    collection: str | None = None,
    store: StoreRoot = None,
    out: str | os.PathLike[str] | None = None,
) -> Embeddings:
    """The shared layer's output for each work's main image; the backbone's, where the recipe has no such layer."""
    opened, file = Collection.open(collection, store), absolute(out) if out else None
    if file and not file.lower().endswith((".parquet", ".npz")):
        raise MorelliError(f"Cannot write {file}: its name must end in .parquet or .npz.")
    if file:
        refuse_own_catalog(file, opened)
    version, works = answering(opened, model).main, opened.works()
    if version is None:
        raise MorelliError("`embed` exports a classifier's embeddings, and there is none to use. Train `context`.")
    ids, vectors = column(works, "id"), version.load_head().embeddings(inputs_for(version, works)).numpy()
    if file:
        data = io.BytesIO()
        if file.lower().endswith(".npz"):
            np.savez(data, id=np.array(ids), embedding=vectors)
        else:
            lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            pq.write_table(works.select(["id", "image", "split"]).append_column("embedding", lists), data)
        Store(file).write(data.getvalue())
    return Embeddings(version.reference, ids, vectors, file)
