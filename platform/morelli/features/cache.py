"""The feature cache, and the Ray Data stage that fills it.

A feature is filed under its clean image's hash, in a folder for the backbone and the precision. The hash covers both
the original's content and the decoder, so collections share features and a renamed file is not embedded again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from morelli import cluster
from morelli.features.runtime import Encoder, Features, load_runtime
from morelli.models.architecture import BackboneManifest, Precision
from morelli.progress import progress
from morelli.store.files import Store
from morelli.store.shards import Shards, write_table

CPU_SLICE = 64  # seconds of work, which is the most that an interruption loses
FEW = 128  # these are done before a local cluster would have started
THREADS_PER_ACTOR = 4  # an actor's threads share one copy of the weights


class Task(Protocol):
    @property
    def keys(self) -> tuple[str, ...]: ...

    def read(self) -> list[bytes]: ...


class Inputs(Protocol):
    """Clean images, or passages of text."""

    def slices(self, keys: Iterable[str], most: int | None = None) -> Sequence[Task]: ...


def embed_missing(
    inputs: Inputs,
    keys: Sequence[str],
    encoder: Encoder,
    precision: Precision,
    device: cluster.Device = "auto",
    label: str = "Embedding",
) -> tuple[Shards, int]:
    """The cache, once it holds all of `keys`, and how many inputs that took. Starts Ray only where that gains."""
    folder = encoder.feature_folder(precision)
    cached = Shards.scan(folder)
    missing = [key for key in dict.fromkeys(keys) if key not in cached.shard_of]
    if not missing:
        return cached, 0
    total = len(set(keys))
    with progress(f"{label} ({precision})", total, done=total - len(missing)) as advance:
        for count in _embed(inputs, missing, encoder, precision, "cpu" if precision == "int8" else device):
            advance(int(count))
    return Shards.scan(folder), len(missing)


def _embed(
    inputs: Inputs, keys: Sequence[str], encoder: Encoder, precision: Precision, device: cluster.Device
) -> Iterator[int]:
    # One actor on this machine's cores is no quicker than this process, which is there already.
    if not cluster.is_named() and (len(keys) <= FEW or not _gains_from_actors(device)):
        embedder = _Embedder(encoder, precision, cluster.usable_cpus(), cluster.has_gpus(device))
        return cluster.run_here(embedder, inputs.slices(keys, most=CPU_SLICE))
    capacity = cluster.capacity(device)
    import ray.data

    cluster.check_shared(encoder.store.uri)
    gpu = capacity.gpus > 0
    slices = inputs.slices(keys, most=None if gpu else CPU_SLICE)
    cores = capacity.cpus_for_a_gpu if gpu else min(THREADS_PER_ACTOR, capacity.cpus_on_largest_node)
    threads = max(1, int(cores))
    most = min(len(slices), capacity.most_gpus or capacity.most_cpus // threads)
    return cluster.spread(
        _Embedder,
        slices,
        fn_constructor_args=(encoder, precision, threads, gpu),
        # It starts with one, so that a node which is busy, lost or yet to come holds nothing up.
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=most, max_tasks_in_flight_per_actor=2),
        num_cpus=threads,
        num_gpus=int(gpu),
    )


def _gains_from_actors(device: cluster.Device) -> bool:
    return cluster.usable_cpus() > THREADS_PER_ACTOR or cluster.has_gpus(device)


def read_features(cache: Shards, keys: Sequence[str]) -> Features:
    """A row for each key. The shards are read one by one, so that the features are in memory only once."""
    rows_of = defaultdict(list)
    for row, key in enumerate(keys):
        rows_of[key].append(row)
    features = np.empty((0, 0), np.float16)
    for key, data in cache.items(keys):
        if not features.size:
            features = np.empty((len(keys), len(data) // 2), np.float16)
        features[rows_of[key]] = np.frombuffer(data, np.float16)
    return features


def cached_features(store: Store, keys: Sequence[str]) -> Features | None:
    """For finding duplicates: from a backbone that has seen all these images, and the richest if there are several."""
    manifests = [
        store / "backbones" / name / "manifest.json" for name in (store / "backbones").names() if name != "names"
    ]
    widths = {
        manifest.key: (manifest.architecture.taps, manifest.width)
        for manifest in map(BackboneManifest.load, filter(Store.exists, manifests))
    }
    caches = [name for name in (store / "features").names() if name.partition("-")[0] in widths]
    for name in sorted(caches, key=lambda name: widths[name.partition("-")[0]], reverse=True):
        cache = Shards.scan(store / "features" / name)
        if cache.shard_of.keys() >= set(keys):
            return read_features(cache, keys)
    return None


class _Embedder:
    def __init__(self, encoder: Encoder, precision: Precision, threads: int, gpu: bool) -> None:
        self.runtime = load_runtime(encoder, precision, threads, gpu)
        self.folder = encoder.feature_folder(precision)

    def __call__(self, row: dict[str, Any]) -> dict[str, int]:
        task: Task = row["task"]
        features = self.runtime(task.read())
        write_table(self.folder, pa.table({"key": task.keys, "data": [vector.tobytes() for vector in features]}))
        return {"done": len(features)}
