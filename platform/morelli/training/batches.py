"""Batches that are the same for any number of workers.

The training rows are cut into as many runs, or lanes, as a batch has places, and each step takes one random row from
each lane. A worker owns neighbouring lanes. So it needs only its own shard, every worker takes the same number of
steps, no row is dropped, and the workers' batches add up to exactly the batch that one worker would see.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed
from torch.nn import functional

from morelli.collection.labels import MISSING
from morelli.features.runtime import as_features
from morelli.models.network import padded
from morelli.models.preprocessing import Preprocessing
from morelli.models.settings import Settings


class Batch(NamedTuple):
    inputs: Tensor  # pixels or features
    labels: Tensor
    side: Tensor
    targets: Tensor

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(part.to(device) for part in self))


def share(count: int, rank: int, workers: int) -> range:
    """A worker's part of `count` things. The parts cover each thing once."""
    return range(count * rank // workers, count * (rank + 1) // workers)


@dataclass(frozen=True)
class Lanes:
    rows: int
    count: int

    @classmethod
    def of(cls, rows: int, recipe: Settings) -> "Lanes":
        return cls(rows, min(recipe.batch_size, rows, max(8, rows // recipe.min_steps)))

    @property
    def steps(self) -> int:
        return -(-self.rows // self.count)

    def rows_of(self, lanes: range) -> range:
        return range(self.rows * lanes.start // self.count, self.rows * lanes.stop // self.count)

    def epoch(self, seed: int, epoch: int) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Steps x lanes of rows, and which of them only fill the last step of a shorter lane."""
        bounds = np.arange(self.count + 1) * self.rows // self.count
        sizes = np.diff(bounds)
        draws = np.random.default_rng([seed, epoch]).random((self.steps, self.count))
        filler = np.arange(self.steps)[:, None] >= sizes
        return bounds[:-1] + np.argsort(draws + filler, axis=0) % sizes, filler


@dataclass(frozen=True)
class Examples:
    """A row for each image. `side` and `targets` have no columns unless the model has a use for them."""

    keys: Sequence[str]
    labels: NDArray[np.int64]  # for each attribute
    side: NDArray[np.float32]  # what stands beside the features
    targets: NDArray[np.float32]  # what a model should give beyond its labels, such as the work's node2vec vector
    side_keys: Sequence[str] = ()  # of side inputs too large to send with a plan, which lie in shards as float32

    @classmethod
    def of(cls, keys: Sequence[str], labels: NDArray[np.int64]) -> "Examples":
        nothing = np.empty((len(keys), 0), np.float32)
        return cls(keys, labels, nothing, nothing)

    def take(self, rows: Sequence[int]) -> "Examples":
        at = list(rows)
        side_keys = [self.side_keys[row] for row in at] if self.side_keys else ()
        return Examples([self.keys[row] for row in at], self.labels[at], self.side[at], self.targets[at], side_keys)

    @property
    def all_keys(self) -> list[str]:
        return [*self.keys, *self.side_keys]

    def batch(self, rows: list[int], inputs: Tensor, data: "Blobs") -> Batch:
        labels, side, targets = (torch.from_numpy(part[rows]) for part in (self.labels, self.side, self.targets))
        if self.side_keys:
            side = padded([np.frombuffer(data[self.side_keys[row]], np.float32) for row in rows])
        return Batch(inputs, labels, side, targets)


class Blobs(Protocol):
    def __getitem__(self, key: str, /) -> bytes | memoryview: ...


class Spool:
    """A worker's shard in a temporary file, so that its size is a matter for the page cache and not for the heap."""

    def __init__(self, items: Iterable[tuple[str, bytes]]) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the spool
        self.extents: Mapping[str, tuple[int, int]] = {
            key: (self.file.tell(), self.file.write(data)) for key, data in items
        }
        self.file.flush()

    def __getitem__(self, key: str) -> bytes:
        offset, size = self.extents[key]
        return os.pread(self.file.fileno(), size, offset)


class _Summed(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, values: Tensor) -> Tensor:
        distributed.all_reduce(total := values.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Summed.forward(context, gradient)


@dataclass(frozen=True)
class Loader:
    """One worker's batches, of cached features or, given `preprocessing`, of pixels."""

    training: Examples
    validation: Examples
    data: Blobs
    lanes: Lanes
    seed: int
    preprocessing: Preprocessing | None = None
    rank: int = 0
    workers: int = 1

    @property
    def own_lanes(self) -> range:
        return share(self.lanes.count, self.rank, self.workers)

    @property
    def own_validation(self) -> range:
        return share(len(self.validation.keys), self.rank, self.workers)

    def summed(self, values: Tensor) -> Tensor:
        """Over the workers. Gradients pass through it."""
        return _Summed.apply(values) if self.workers > 1 else values

    def gathered(self, values: Tensor, own: range, total: int) -> Tensor:
        """All workers' rows in their order, given this one's."""
        return self.summed(functional.pad(values, (0, 0, own.start, total - own.stop)))

    def training_batches(self, epoch: int, augment: bool = True) -> Iterator[Batch]:
        own = slice(self.own_lanes.start, self.own_lanes.stop)
        rows, filler = (table[:, own] for table in self.lanes.epoch(self.seed, epoch))
        for step, inputs in enumerate(self._inputs(self.training, rows.tolist(), epoch if augment else None)):
            batch = self.training.batch(rows[step].tolist(), inputs, self.data)
            batch.labels[torch.from_numpy(filler[step])] = MISSING
            yield batch

    def validation_batches(self) -> Iterator[Batch]:
        own, size = self.own_validation, len(self.own_lanes)
        batches = [list(own[start : start + size]) for start in range(0, len(own), size)]
        for rows, inputs in zip(batches, self._inputs(self.validation, batches, None), strict=True):
            yield self.validation.batch(rows, inputs, self.data)

    def _inputs(self, examples: Examples, batches: Sequence[list[int]], epoch: int | None) -> Iterator[Tensor]:
        preprocessing = self.preprocessing
        if preprocessing is None:
            for rows in batches:
                yield torch.from_numpy(as_features([self.data[examples.keys[row]] for row in rows]))
            return

        def decode(row: int) -> NDArray[np.uint8]:
            augment = None if epoch is None else np.random.default_rng([self.seed, epoch, row])
            return preprocessing.pixels(bytes(self.data[examples.keys[row]]), augment)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            ahead = pool.map(decode, batches[0] if batches else [])
            for following in [*batches[1:], []][: len(batches)]:
                current, ahead = ahead, pool.map(decode, following)  # decoded while the step runs
                yield torch.from_numpy(np.stack(list(current)))
