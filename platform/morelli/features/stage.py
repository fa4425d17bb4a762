"""Features for a collection, at the best precision of the hardware, or at one that a trained version accepts."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from morelli import cluster
from morelli.collection.collection import Collection, column
from morelli.features.cache import embed_missing, read_features
from morelli.features.precision import MIN_COSINE, PROBE_IMAGES, best_precision, cosines
from morelli.features.runtime import Features, as_features, load_runtime
from morelli.models.architecture import Precision, StoredBackbone
from morelli.models.stored import ModelManifest, StoredModel
from morelli.progress import say
from morelli.store.shards import Shards, read_table, table_bytes

PROBES_FILE = "probes.parquet"


@dataclass(frozen=True)
class Embedded:
    cache: Shards
    precision: Precision
    count: int  # of images that went through the backbone this time
    probes: dict[str, bytes]  # a few of the images, by their keys

    def probes_file(self) -> bytes:
        """The probes with their features. A version keeps them, to check any other runtime against."""
        return table_bytes(
            pa.table({"image": list(self.probes.values()), "features": self.cache.read(list(self.probes))})
        )


def embed(images: Shards, keys: Sequence[str], backbone: StoredBackbone, device: cluster.Device) -> Embedded:
    probes = dict(images.items(sorted(set(keys))[:PROBE_IMAGES]))  # keys are hashes, so this is a random sample
    precision = best_precision(backbone, list(probes.values()), cluster.has_gpus(device))
    cache, count = embed_missing(images, keys, backbone, precision, device)
    return Embedded(cache, precision, count, probes)


def embed_collection(collection: Collection, backbone: StoredBackbone, device: cluster.Device) -> Embedded:
    return embed(collection.images, column(collection.views, "_key"), backbone, device)


def precision_for(version: StoredModel[ModelManifest], gpu: bool) -> Precision:
    """The fastest precision here that reproduces the features which a version was trained on."""
    probes = read_table(version.folder / PROBES_FILE)
    images, expected = column(probes, "image"), as_features(column(probes, "features"))
    trained_on = version.manifest.precision
    candidates: list[Precision] = [best_precision(version.backbone, images, gpu), "fp32"]
    for precision in itertools.takewhile(lambda candidate: candidate != trained_on, dict.fromkeys(candidates)):
        runtime = load_runtime(version.backbone, precision, cluster.usable_cpus(), gpu and cluster.has_local_gpu())
        if cosines(runtime(images), expected).min() >= MIN_COSINE:
            return precision
        say(f"{precision} does not reproduce the {trained_on} features of {version.reference}, so it is not used.")
    return trained_on  # any CPU can run any of them, if slowly


def cache_for(
    version: StoredModel[ModelManifest],
    keys: Sequence[str],
    images: Shards | None = None,
    device: cluster.Device = "auto",
) -> Shards:
    """Features of the collection's images that suit a version: those it was trained with, where the cache has them."""
    cache = Shards.scan(version.backbone.feature_folder(version.manifest.precision))
    if cache.shard_of.keys() >= set(keys):
        return cache
    precision = precision_for(version, cluster.has_gpus(device))
    return embed_missing(images or version.collection.images, keys, version.backbone, precision, device)[0]


def features_for(version: StoredModel[ModelManifest], keys: Sequence[str], images: Shards | None = None) -> Features:
    return read_features(cache_for(version, keys, images), keys)
