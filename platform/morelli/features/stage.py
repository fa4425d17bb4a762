"""Features for a collection, at the best precision of the hardware, or at one that a trained version accepts."""

import io
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from morelli import cluster
from morelli.collection.collection import Collection, column
from morelli.features.cache import as_features, embed_missing, feature_folder, read_features
from morelli.features.precision import MIN_COSINE, PROBE_IMAGES, best_precision, cosines
from morelli.features.runtime import Features, load_runtime, usable_cpus
from morelli.models.architecture import Precision, StoredBackbone
from morelli.models.versions import Version
from morelli.progress import say
from morelli.store.shards import Shards, read_table

PROBES_FILE = "probes.parquet"


@dataclass(frozen=True)
class Embedded:
    cache: Shards
    precision: Precision
    count: int  # of images that went through the backbone this time


def embed(collection: Collection, keys: Sequence[str], backbone: StoredBackbone, device: cluster.Device) -> Embedded:
    probes = collection.images.read(_probe_keys(keys))
    precision = best_precision(backbone, probes, cluster.has_gpus(device))
    cache, count = embed_missing(collection.images, keys, backbone, precision, device)
    return Embedded(cache, precision, count)


def embed_collection(collection: Collection, backbone: StoredBackbone, device: cluster.Device) -> Embedded:
    return embed(collection, column(collection.views, "_key"), backbone, device)


def probes_file(collection: Collection, keys: Sequence[str], cache: Shards) -> bytes:
    """A few images with their features. A version keeps them, to check any other runtime against."""
    keys = _probe_keys(keys)
    file = io.BytesIO()
    pq.write_table(pa.table({"image": collection.images.read(keys), "features": cache.read(keys)}), file)
    return file.getvalue()


def _probe_keys(keys: Sequence[str]) -> list[str]:
    return sorted(set(keys))[:PROBE_IMAGES]  # keys are hashes, so this is a random sample


def precision_for(version: Version, gpu: bool) -> Precision:
    """The fastest precision here that reproduces the features which a version was trained on."""
    probes = read_table(version.folder / PROBES_FILE)
    images, expected = column(probes, "image"), as_features(column(probes, "features"))
    trained_on = version.manifest.precision
    candidates: list[Precision] = [best_precision(version.backbone, images, gpu), "fp32"]
    for precision in itertools.takewhile(lambda candidate: candidate != trained_on, dict.fromkeys(candidates)):
        runtime = load_runtime(version.backbone, precision, usable_cpus(), gpu and cluster.has_local_gpu())
        if cosines(runtime(images), expected).min() >= MIN_COSINE:
            return precision
        say(f"{precision} does not reproduce the {trained_on} features of {version.reference}, so it is not used.")
    return trained_on  # any CPU can run any of them, if slowly


def features_for(version: Version, keys: Sequence[str]) -> Features:
    """Features of the collection's images that suit a version: those it was trained with, where the cache has them."""
    cache = Shards.scan(feature_folder(version.backbone, version.manifest.precision))
    if not cache.shard_of.keys() >= set(keys):
        precision = precision_for(version, cluster.has_gpus())
        cache, _ = embed_missing(version.collection.images, keys, version.backbone, precision)
    return read_features(cache, keys)
