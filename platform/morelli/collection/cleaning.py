"""The Ray Data stage of ingest: originals in, shards of clean images out."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from morelli import cluster
from morelli.collection.copies import perceptual_hash
from morelli.collection.images import DECODER_VERSION, clean_image
from morelli.collection.locations import Originals, is_url, local_path
from morelli.collection.works import File
from morelli.errors import FetchError, ImageError, MorelliError
from morelli.progress import progress
from morelli.store.files import Store, digest
from morelli.store.shards import AS_IMAGES, scan, write_table

SHARD_SIZE = 256
DOWNLOADS_AT_ONCE = 2
DOWNLOAD_SHARD_SIZE = 64
# Without a cluster, threads read so many files sooner than Ray would have started and read them.
FEW = 10_000
MOST_THREADS = 8

_SCHEMA = pa.schema(
    {"uri": pa.string(), "stamp": pa.string(), "error": pa.string(), "key": pa.string(), "hash": pa.int64()}
    | {"width": pa.int32(), "height": pa.int32(), "data": pa.binary()}
)


class Cleaned(NamedTuple):
    key: str
    shard: str
    hash: int
    width: int
    height: int


@dataclass(frozen=True)
class _Task:
    folder: Store
    files: Sequence[File]
    allowed_hosts: Sequence[str]


def clean_missing(
    store: Store, folder: Store, files: Sequence[File], allowed_hosts: Sequence[str]
) -> dict[str, Cleaned | str]:
    """Each file's clean image, or why it has none, by URI. Only the files that no shard knows yet are opened."""
    outcomes = _known(folder, files)
    missing = [file for file in files if file.uri not in outcomes]
    if not missing:
        return outcomes
    failures: dict[str, Cleaned | str] = {}
    with progress("Reading images", len(files), done=len(outcomes)) as advance:
        for report in _reports(store, folder, missing, allowed_hosts):
            failures |= report.failures
            advance(report.count)
    return failures | _known(folder, files)


def _reports(store: Store, folder: Store, files: Sequence[File], allowed_hosts: Sequence[str]) -> Iterator["_Report"]:
    here = len(files) <= FEW and not cluster.is_named()
    cores = min(cluster.usable_cpus(), MOST_THREADS) if here else cluster.capacity().cpus
    groups = defaultdict(list)
    for file in files:
        groups["url" if is_url(file.uri) else "disk" if local_path(file.uri) else "bucket"].append(file)
    for kind, group in groups.items():
        size = DOWNLOAD_SHARD_SIZE if kind == "url" else _shard_size(len(group), cores)
        tasks = [_Task(folder, group[start : start + size], allowed_hosts) for start in range(0, len(group), size)]
        if here:
            yield from cluster.run_here(_clean, tasks, DOWNLOADS_AT_ONCE if kind == "url" else cores)
        else:
            yield from cluster.spread(_clean, tasks, **_placement(kind, group, store))


def _shard_size(files: int, cores: int) -> int:
    """So that each core gets as many shards as the others."""
    rounds = max(2, math.ceil(files / cores / SHARD_SIZE))
    return max(4, math.ceil(files / cores / rounds))


def _placement(kind: str, files: Sequence[File], store: Store) -> dict[str, Any]:
    """Downloads go a few at a time. Files on a disk are read by the nodes that have that disk."""
    import ray.data

    cluster.check_shared(store.uri)
    if kind == "url":
        return {"compute": ray.data.TaskPoolStrategy(size=DOWNLOADS_AT_ONCE)}
    paths = (path for file in files if (path := local_path(file.uri)) and path.exists())
    if kind == "bucket" or not (path := next(paths, None)):
        return {}
    if not (nodes := [node for node, has_it in cluster.nodes_with(str(path)).items() if has_it]):
        raise MorelliError(f"No worker node of the cluster can see {path}. Put the images on S3.")
    return {"label_selector": {"ray.io/node-id": f"in({','.join(nodes)})"}}


def _stamp(file: File) -> str:
    return f"{DECODER_VERSION}:{file.stamp}"


def _known(folder: Store, files: Sequence[File]) -> dict[str, Cleaned | str]:
    stamps = {file.uri: _stamp(file) for file in files}
    known: dict[str, Cleaned | str] = {}
    for name, table in scan(folder, _SCHEMA.names[:-1]):
        for uri, stamp, error, key, *rest in zip(*table.to_pydict().values(), strict=True):
            if stamps.get(uri) == stamp:
                known[uri] = error or Cleaned(key, name, *rest)
    return known


@dataclass(frozen=True)
class _Report:
    count: int
    failures: dict[str, str]  # of the files that the next run tries again


def _clean(row: dict[str, Any]) -> dict[str, _Report]:
    task: _Task = row["task"]
    rows, failures = [], {}
    with Originals(task.allowed_hosts) as originals:
        for file in task.files:
            result: dict[str, Any] = {"uri": file.uri, "stamp": _stamp(file)}
            try:
                with originals.fetch(file.uri) as original:
                    image = clean_image(original)
                result |= {"key": digest(image.jpeg), "hash": perceptual_hash(image.pixels), "data": image.jpeg}
                rows.append(result | {"width": image.width, "height": image.height})
            except (ImageError, FetchError) as error:
                if isinstance(error, ImageError) and file.stamp:  # it stays rejected until the file changes
                    rows.append(result | {"error": str(error)})
                else:
                    failures[file.uri] = str(error)
    if rows:
        write_table(task.folder, pa.Table.from_pylist(rows, _SCHEMA), **AS_IMAGES)
    return {"done": _Report(len(task.files), failures)}
