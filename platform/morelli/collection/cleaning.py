"""The Ray Data stage of ingest: originals in, shards of clean images out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from morelli import cluster
from morelli.collection.copies import perceptual_hash
from morelli.collection.images import DECODER_VERSION, clean_image
from morelli.collection.locations import Originals, is_url
from morelli.collection.works import File
from morelli.errors import FetchError, ImageError
from morelli.progress import progress
from morelli.store.files import Store, digest
from morelli.store.shards import scan, write_table

SHARD_SIZE = 256
DOWNLOADS_AT_ONCE = 2
DOWNLOAD_SHARD_SIZE = 64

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


def clean_missing(folder: Store, files: Sequence[File], allowed_hosts: Sequence[str]) -> dict[str, Cleaned | str]:
    """Each file's clean image, or why it has none, by URI. Only the files that no shard knows yet are opened."""
    outcomes = _known(folder, files)
    missing = [file for file in files if file.uri not in outcomes]
    if not missing:
        return outcomes
    import ray.data

    local, remote = [file for file in missing if not is_url(file.uri)], [file for file in missing if is_url(file.uri)]
    per_task = min(SHARD_SIZE, max(16, len(local) // (2 * cluster.capacity().cpus)))
    politely = {"compute": ray.data.TaskPoolStrategy(size=DOWNLOADS_AT_ONCE)}
    failures: dict[str, Cleaned | str] = {}
    with progress("Reading images", len(files), done=len(outcomes)) as advance:
        for group, size, options in ((local, per_task, {}), (remote, DOWNLOAD_SHARD_SIZE, politely)):
            tasks = [_Task(folder, group[start : start + size], allowed_hosts) for start in range(0, len(group), size)]
            for report in cluster.spread(_clean, tasks, **options) if tasks else ():
                failures |= report.failures
                advance(report.count)
    return failures | _known(folder, files)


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
        write_table(task.folder, pa.Table.from_pylist(rows, _SCHEMA))
    return {"done": _Report(len(task.files), failures)}
