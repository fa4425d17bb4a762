"""A map of an index's images: t-SNE of some of them, and each of the others among its nearest of those.

So its cost grows only with the number of images, and adding works moves none that are on the map.
"""

import numpy as np
from numpy.typing import NDArray

from morelli.search.vectors import CHUNK, VectorIndex
from morelli.store.files import Store

LANDMARKS = 3000
NEIGHBOURS = 6
DIRECTIONS = 64
FILE = "layout.npy"

Layout = NDArray[np.float32]  # slots x 2, from about 0 to 1


def lay_out(images: VectorIndex, earlier: Layout | None) -> Layout:
    """`earlier` has the places of the first slots."""
    known = len(images) if earlier is None else len(earlier)
    landmarks = np.sort(np.random.default_rng(0).permutation(known)[:LANDMARKS])
    vectors = images.take(landmarks)
    layout = np.full((len(images), 2), np.nan, np.float32)
    if earlier is None:
        layout[landmarks] = _t_sne(vectors)
    else:
        layout[:known] = earlier
    missing = np.flatnonzero(np.isnan(layout[:, 0]))
    for start in range(0, len(missing), CHUNK // 4):
        slots = missing[start : start + CHUNK // 4]
        layout[slots] = _among(images.take(slots) @ vectors.T - (vectors**2).sum(1) / 2, layout[landmarks])
    return layout


def _t_sne(vectors: NDArray[np.float32]) -> Layout:
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    if len(np.unique(vectors, axis=0)) < 5:
        return np.random.default_rng(0).random((len(vectors), 2), np.float32)
    reduced = PCA(min(DIRECTIONS, *vectors.shape), random_state=0).fit_transform(vectors)
    points = TSNE(perplexity=min(30, len(vectors) / 4), max_iter=500, random_state=0).fit_transform(reduced)
    points -= (points.min(0) + points.max(0)) / 2
    return np.asarray(0.5 + points / (2 * np.abs(points).max()), np.float32)


def _among(closeness: NDArray[np.float32], places: Layout) -> Layout:
    """Neighbours count less the further they lie from the nearest, or a work would land between two clusters."""
    nearest = np.argpartition(-closeness, min(NEIGHBOURS, len(places)) - 1, axis=1)[:, :NEIGHBOURS]
    spacing, first = len(places) ** -0.5, places[closeness.argmax(1)]
    weights = np.exp(-np.linalg.norm(places[nearest] - first[:, None], axis=2) / (2 * spacing)) + 1e-9
    apart = np.random.default_rng(0).normal(0, spacing / 5, first.shape)  # so that none hides another
    return np.asarray((weights[..., None] * places[nearest]).sum(1) / weights.sum(1)[:, None] + apart, np.float32)


def save_layout(folder: Store, layout: Layout) -> None:
    with (folder / FILE).writing() as file:
        np.save(file, layout)


def load_layout(folder: Store) -> Layout:
    with (folder / FILE).open() as file:
        return np.asarray(np.load(file))
