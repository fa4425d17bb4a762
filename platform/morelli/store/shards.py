"""Parquet files that are named by their content and never change.

A folder of shards holds clean images, or one runtime's features: `data` bytes under a `key`. Each shard is written
whole, so the folder is also the record of how far an interrupted stage came.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from morelli.store.files import Store, digest

PARALLEL_READS = 16
READ_AHEAD = 8
# For JPEGs, which do not compress and do not repeat, and of which a page asks for one at a time.
AS_IMAGES = {"compression": "none", "use_dictionary": False, "row_group_size": 32}


def table_bytes(table: pa.Table, **options: Any) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **{"compression": "zstd", "write_statistics": False, **options})
    return bytes(sink.getvalue())


def write_table(folder: Store, table: pa.Table, **options: Any) -> str:
    """Write a table, unless the same one is there, and return its file name."""
    data = table_bytes(table, **options)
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


@lru_cache(maxsize=512)
def _row_groups(shard: Store) -> tuple[Any, Mapping[str, int]]:
    with shard.open(sparsely=True) as file:
        parquet = pq.ParquetFile(file)
        groups = (parquet.read_row_group(at, ["key"], use_threads=False) for at in range(parquet.num_row_groups))
        return parquet.metadata, {key: at for at, group in enumerate(groups) for key in group["key"].to_pylist()}


def read_one(shard: Store, key: str) -> bytes:
    """Without reading the whole shard."""
    metadata, group_of = _row_groups(shard)
    with shard.open(sparsely=True) as file:
        group = pq.ParquetFile(file, metadata=metadata).read_row_group(group_of[key], ["key", "data"], False)
    return bytes(group["data"][group["key"].to_pylist().index(key)].as_py())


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


def read_slices(slices: Sequence[Slice]) -> Iterator[tuple[str, bytes]]:
    """In order, with a few in memory at a time, so that the waits for a bucket overlap."""
    with ThreadPoolExecutor(READ_AHEAD) as pool:
        for start in range(0, len(slices), READ_AHEAD):
            parts = slices[start : start + READ_AHEAD]
            for part, rows in zip(parts, pool.map(Slice.read, parts), strict=True):
                yield from zip(part.keys, rows, strict=True)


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
        return read_slices(self.slices(keys))

    def read(self, keys: Sequence[str]) -> list[bytes]:
        data = dict(self.items(keys))
        return [data[key] for key in keys]


def read_task(row: Mapping[str, Slice]) -> list[dict[str, str | bytes]]:
    """A slice's rows, for Ray Data. It stands here so that the processes which run it need not load PyTorch."""
    return [{"key": key, "data": data} for key, data in zip(row["task"].keys, row["task"].read(), strict=True)]


Block = tuple[list[str], NDArray[np.int64], NDArray[np.uint8]]  # keys, where each one's data ends, and all that data


def packed(slices: Sequence[Slice]) -> Block:
    """Rows in one array, which processes can share without a copy."""
    keys, rows = zip(*read_slices(slices), strict=True)
    return list(keys), np.cumsum([len(data) for data in rows]), np.frombuffer(b"".join(rows), np.uint8)


def unpacked(blocks: Iterable[Block]) -> dict[str, memoryview]:
    return {
        key: view[start:end]
        for keys, ends, data in blocks
        for view in [data.data]
        for key, (start, end) in zip(keys, itertools.pairwise([0, *ends.tolist()]), strict=True)
    }
