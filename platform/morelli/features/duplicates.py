"""Near-duplicate images: the same picture resized, mirrored, cropped a little, or photographed twice."""

import numpy as np
from numpy.typing import NDArray

from morelli.collection.copies import copy_pairs
from morelli.features.neighbours import load_faiss
from morelli.features.precision import cosines
from morelli.features.runtime import Features

MIN_SIMILARITY = 0.88  # on SemArt, most pairs above it show one work, and most below 0.85 only one manner
SKETCH_WIDTH = 256
NEIGHBOURS = 4
CHUNK = 4096
MOST_FOR_EXACT_SEARCH = 30_000


def near_duplicates(features: Features, hashes: NDArray[np.int64]) -> list[tuple[int, int, float]]:
    """Pairs of rows and their cosine, the closest first: copies by their hash, and neighbours by their features."""
    copies, features = copy_pairs(hashes), standardised(features)
    pairs = np.unique(np.sort(np.concatenate([copies, _neighbours(features)]), axis=1), axis=0)
    chunks = np.array_split(pairs, len(pairs) // CHUNK + 1)
    similarity = np.concatenate([cosines(features[chunk[:, 0]], features[chunk[:, 1]]) for chunk in chunks])
    hashed = set(map(tuple, copies.tolist()))
    found = [
        (a, b, cosine)
        for (a, b), cosine in zip(pairs.tolist(), similarity.tolist(), strict=True)
        if cosine >= MIN_SIMILARITY or (a, b) in hashed
    ]
    return sorted(found, key=lambda pair: -pair[2])


def standardised(features: Features) -> Features:
    """Without what all pictures have in common, so that one threshold suits any backbone."""
    sample = features[:: len(features) // CHUNK + 1].astype(np.float32)
    mean, scale = sample.mean(0), sample.std(0) + 1e-4
    chunks = (features[at : at + CHUNK] for at in range(0, len(features), CHUNK))
    return np.concatenate([((chunk - mean) / scale).clip(-100, 100).astype(np.float16) for chunk in chunks])


def _neighbours(features: Features) -> NDArray[np.int64]:
    """Candidates from an index of random projections, so that the time does not grow with the square of the count."""
    faiss, rows = load_faiss(), np.arange(len(features))
    projection = np.random.default_rng(0).standard_normal((features.shape[1], SKETCH_WIDTH), dtype=np.float32)
    sketches = np.concatenate([features[at : at + CHUNK] @ projection for at in range(0, len(features), CHUNK)])
    faiss.normalize_L2(sketches)
    kind = "Flat" if len(rows) <= MOST_FOR_EXACT_SEARCH else "HNSW32"
    index = faiss.index_factory(SKETCH_WIDTH, kind, faiss.METRIC_INNER_PRODUCT)
    index.add(sketches)
    similarity, found = index.search(sketches, NEIGHBOURS + 1)
    is_close = (found >= 0) & (found != rows[:, None]) & (1 - similarity < 2 * (1 - MIN_SIMILARITY))
    return np.stack([is_close.nonzero()[0], found[is_close]], axis=1)
