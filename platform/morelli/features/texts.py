"""Vectors for texts of any length: the text tower reads one passage at a time, and a text is their mean."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from semantic_text_splitter import TextSplitter

from morelli import cluster
from morelli.features.cache import embed_missing, read_features
from morelli.features.precision import best_precision
from morelli.features.runtime import Features, load_runtime
from morelli.models.text_tower import StoredTextTower
from morelli.store.files import digest
from morelli.store.shards import Shards

PASSAGES_IN_TASK = 256
# Of both lengths, for the int8 check, which must not wait for a collection that has texts.
PROBES = [
    b"a ship in a storm",
    b"Frau mit Hut",
    b"Still-Life with Flowers and Fruit",
    b"The Virgin sits on a marble throne with the Child on her knee. Two saints stand beside her, and an angel at her "
    b"feet plays the lute. The panel was painted in 1488 for a chapel in Venice.",
]


@dataclass(frozen=True)
class _Passages:
    """Passages by their hash, in the form that the feature stage takes shards in."""

    of_key: Mapping[str, bytes]

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(self.of_key)

    def read(self) -> list[bytes]:
        return list(self.of_key.values())

    def slices(self, keys: Iterable[str], most: int | None = None) -> list["_Passages"]:
        wanted, size = list(keys), PASSAGES_IN_TASK if most else 16 * PASSAGES_IN_TASK
        parts = (wanted[start : start + size] for start in range(0, len(wanted), size))
        return [_Passages({key: self.of_key[key] for key in part}) for part in parts]


def passages_of(tower: StoredTextTower, texts: Sequence[str | None]) -> list[list[bytes]]:
    """Each text in as few passages as fit the tower, cut between sentences where they allow."""
    splitter = TextSplitter.from_callback(lambda text: len(tower.tokenize(text)) - 1, tower.tokens - 1)  # the end mark
    return [[part.lower().encode() for part in splitter.chunks(" ".join((text or "").split()))] for text in texts]


def cached_vectors(tower: StoredTextTower, texts: Sequence[str | None], device: cluster.Device = "auto") -> Features:
    """A unit vector for each text, or zeros for an empty one, through the cache."""
    return _means(tower, texts, lambda passages: read_features(*_cached(tower, passages, device)))


def cache_texts(tower: StoredTextTower, texts: Sequence[str | None], device: cluster.Device) -> None:
    _cached(tower, [passage for text in passages_of(tower, texts) for passage in text], device)


def _cached(tower: StoredTextTower, passages: Sequence[bytes], device: cluster.Device) -> tuple[Shards, list[str]]:
    keys = [digest(passage) for passage in passages]
    precision = best_precision(tower, PROBES, cluster.has_gpus(device))
    source = _Passages(dict(zip(keys, passages, strict=True)))
    return embed_missing(source, keys, tower, precision, device, "Reading texts")[0], keys


class QueryEncoder:
    """As `cached_vectors`, in this process, for texts that are not worth keeping."""

    def __init__(self, tower: StoredTextTower) -> None:
        self.tower, gpu = tower, cluster.has_local_gpu()
        # Each passage by itself, so that one query's answer does not depend on another's.
        self.runtime = load_runtime(tower, best_precision(tower, PROBES, gpu), cluster.usable_cpus(), gpu, cpu_batch=1)

    def __call__(self, texts: Sequence[str | None]) -> Features:
        return _means(self.tower, texts, self.runtime)


def _means(
    tower: StoredTextTower, texts: Sequence[str | None], embed: Callable[[Sequence[bytes]], Features]
) -> Features:
    passages, means = passages_of(tower, texts), np.zeros((len(texts), tower.width), np.float16)
    if every := [passage for text in passages for passage in text]:
        vectors = np.split(embed(every), np.cumsum([len(text) for text in passages])[:-1])
        for row, of_text in enumerate(vectors):
            means[row] = unit(unit(of_text).sum(0))
    return means


def unit(vectors: NDArray[np.floating]) -> NDArray[np.float32]:
    """Each of length 1. Zeros stay zeros."""
    wide = vectors.astype(np.float32)
    return np.asarray(wide / np.maximum(np.linalg.norm(wide, axis=-1, keepdims=True), 1e-12))
