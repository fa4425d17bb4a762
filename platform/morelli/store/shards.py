"""Parquet files that are named by their content and never change.

A folder of shards holds clean images, or one runtime's features: `data` bytes under a `key`. Each shard is written
whole, so the folder is also the record of how far an interrupted stage came.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet as pq

from morelli.store.files import Store, digest

PARALLEL_READS = 16


def table_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_statistics=False)
    return bytes(sink.getvalue())


def write_table(folder: Store, table: pa.Table) -> str:
    """Write a table, unless the same one is there, and return its file name."""
    data = table_bytes(table)
    name = f"{digest(data)}.parquet"
    if not (folder / name).exists():
        (folder / name).write(data)
    return name


def read_table(file: Store, columns: Sequence[str] | None = None) -> pa.Table:
    with file.open() as opened:
        return pq.ParquetFile(opened).read(columns, use_threads=False)


def scan(folder: Store, columns: Sequence[str], names: Sequence[str] | None = None) -> Iterator[tuple[str, pa.Table]]:
    """Some columns of every shard in a folder, with the shard's name."""
    names = folder.names() if names is None else names
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        yield from zip(names, pool.map(lambda name: read_table(folder / name, columns), names), strict=True)


@lru_cache(maxsize=3)  # a shard never changes, so the same names hold the same keys
def _shard_of(folder: Store, names: tuple[str, ...]) -> Mapping[str, str]:
    return {key: name for name, table in scan(folder, ["key"], names) for key in table["key"].to_pylist()}


@dataclass(frozen=True)
class Slice:
    """The wanted rows of one shard: a unit of work that is small to send."""

    shard: Store
    keys: tuple[str, ...]

    def read(self) -> list[bytes]:
        table = read_table(self.shard, ["key", "data"])
        position = {key: row for row, key in enumerate(table["key"].to_pylist())}
        data: list[bytes] = table["data"].take([position[key] for key in self.keys]).to_pylist()
        return data


@dataclass(frozen=True)
class Shards:
    """A folder of shards, and which shard holds each key."""

    folder: Store
    shard_of: Mapping[str, str]

    @classmethod
    def scan(cls, folder: Store) -> "Shards":
        return cls(folder, _shard_of(folder, tuple(folder.names())))

    def slices(self, keys: Iterable[str], most: int | None = None) -> list[Slice]:
        """Each distinct key once, grouped by shard, with at most `most` in a slice."""
        grouped = defaultdict(list)
        for key in dict.fromkeys(keys):
            grouped[self.shard_of[key]].append(key)
        return [
            Slice(self.folder / name, tuple(group[start : start + (most or len(group))]))
            for name, group in grouped.items()
            for start in range(0, len(group), most or len(group))
        ]

    def items(self, keys: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        for part in self.slices(keys):
            yield from zip(part.keys, part.read(), strict=True)

    def read(self, keys: Sequence[str]) -> list[bytes]:
        data = dict(self.items(keys))
        return [data[key] for key in keys]


def read_task(row: Mapping[str, Slice]) -> list[dict[str, str | bytes]]:
    """A slice's rows, for Ray Data. It stands here so that the processes which run it need not load PyTorch."""
    return [{"key": key, "data": data} for key, data in zip(row["task"].keys, row["task"].read(), strict=True)]
