"""Finding copies of one picture, resized or compressed again, by a perceptual hash."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

MAX_DIFFERENT_BITS = 4
_SIDE = 32
_COSINES = np.cos(np.pi / _SIDE * np.outer(np.arange(1, 9), np.arange(_SIDE) + 0.5))


def perceptual_hash(image: Image.Image) -> int:
    """The signs of 64 low frequencies. They leave out the picture's row and column means, which a frame dominates."""
    grey = np.asarray(image.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BOX), dtype=np.float64)
    return int.from_bytes(np.packbits(_COSINES @ grey @ _COSINES.T > 1e-6).tobytes(), signed=True)


def copy_pairs(hashes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Pairs of positions that link all copies. Close hashes agree on one of five bands, so few are ever compared."""
    distinct, first, inverse = np.unique(hashes.view(np.uint64), return_index=True, return_inverse=True)
    pairs = [np.stack([first[inverse], np.arange(len(hashes))], axis=1)]
    for shift in range(0, 64, 13):
        bands = (distinct >> np.uint64(shift)) & np.uint64(2**13 - 1)
        order = np.argsort(bands, kind="stable")
        bands, left, distance = bands[order], np.arange(len(order)), 1
        while len(left := left[left + distance < len(order)]):
            left = left[bands[left] == bands[left + distance]]
            a, b = order[left], order[left + distance]
            close = np.bitwise_count(distinct[a] ^ distinct[b]) <= MAX_DIFFERENT_BITS
            pairs.append(np.stack([first[a[close]], first[b[close]]], axis=1))
            distance += 1
    found = np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0)
    return np.asarray(found[found[:, 0] != found[:, 1]])


def groups(count: int, pairs: Iterable[tuple[int, int]] | NDArray[np.int64]) -> list[int]:
    """For each of `count` items, the first item that a chain of pairs links it to."""
    leader = list(range(count))

    def find(item: int) -> int:
        while leader[item] != item:
            leader[item] = leader[leader[item]]
            item = leader[item]
        return item

    for a, b in pairs:
        low, high = sorted((find(int(a)), find(int(b))))
        leader[high] = low
    return [find(item) for item in range(count)]
