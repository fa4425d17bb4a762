"""Which works a media model learns from and is scored on, after section 3 of the second paper."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from morelli.collection import catalogs, columns, copies
from morelli.collection.collection import column
from morelli.collection.labels import clean_text
from morelli.collection.techniques import MediaSet
from morelli.collection.works import SPLITS, SourceOptions, Split
from morelli.errors import MorelliError
from morelli.store.files import Store, absolute, digest
from morelli.store.manifest import Record

SHARES = (0.7, 0.15, 0.15)
# Rubens's workshop paints like Rubens, so for a split they are one artist.
_AFTER = re.compile(
    r"\b(?:(?:workshop|studio|circle|follower|school|manner|style|imitator|pupil) of|attributed to|after|workshop)\b"
)


class Exclusion(Record):
    id: str
    reason: str
    technique: str | None


@dataclass(frozen=True)
class Limits:
    min_side: int
    max_side: int  # 0 for none, here and below
    per_artist: int
    min_class_works: int
    listed: Mapping[str, str]  # the user's own exclusions: an id or a file's name, and the reason


def curate(works: pa.Table, media: MediaSet, limits: Limits) -> tuple[pa.Table, list[Exclusion]]:
    """The works that are kept, and each of the others with its reason."""
    ids, texts, authors = (column(works, name) for name in ("id", "technique", "author"))
    mains = [media.read(text).main for text in texts]
    files = [PurePosixPath(image).name for image in column(works, "image")]
    sizes = zip(column(works, "_width"), column(works, "_height"), strict=True)
    reasons = [
        limits.listed.get(id) or limits.listed.get(file) or _unlabelled(text, main, media) or _unfit(size, limits)
        for id, file, text, main, size in zip(ids, files, texts, mains, sizes, strict=True)
    ]
    taken: Counter[tuple[str, str | None]] = Counter()
    for row in sorted(range(len(ids)), key=lambda row: digest(ids[row].encode())):  # at random, in any order of rows
        if limits.per_artist and authors[row] and not reasons[row]:
            taken[authors[row], mains[row]] += 1
            if taken[authors[row], mains[row]] > limits.per_artist:
                reasons[row] = f"its artist has more than {limits.per_artist} works in this medium"
    counts = Counter(main for main, reason in zip(mains, reasons, strict=True) if not reason)
    for row, main in enumerate(mains):
        if not reasons[row] and counts[main] < limits.min_class_works:
            reasons[row] = f"fewer than {limits.min_class_works} works are in {main}"
    excluded = [
        Exclusion(id=id, reason=reason, technique=text)
        for id, reason, text in zip(ids, reasons, texts, strict=True)
        if reason
    ]
    return works.filter(pa.array([not reason for reason in reasons])), excluded


def unmatched(listed: Mapping[str, str], works: pa.Table) -> list[str]:
    """Notes on entries of the user's list that name no work. Some may have been withdrawn, but hardly all."""
    unknown = listed.keys() - {*column(works, "id"), *(PurePosixPath(image).name for image in column(works, "image"))}
    note = f"{len(unknown):,} entries of --exclude are no work's id or file name, such as {min(unknown, default='')!r}."
    if unknown and len(unknown) == len(listed):
        raise MorelliError(note)
    return [note] if unknown else []


def _unlabelled(text: str | None, main: str | None, media: MediaSet) -> str | None:
    if main is None:
        return "its technique names no known medium" if text else "it has no technique"
    return None if main in media.names else f"{main} is not among the media to learn"


def _unfit(size: tuple[int, int], limits: Limits) -> str | None:
    if min(size) < limits.min_side:
        return f"its short side is under {limits.min_side:,} px"
    return f"its long side is over {limits.max_side:,} px" if 0 < limits.max_side < max(size) else None


def read_exclusions(location: str) -> dict[str, str]:
    """A table with a column of ids or of images, and perhaps one of reasons."""
    file = Store(absolute(location))
    table = catalogs.read_catalog(file.name, file.read(), SourceOptions(), ["reason"])
    found = columns.map_columns(table, {})
    if (at := found.get("id", found.get("image"))) is None:
        raise MorelliError(f"{location} needs a header with a column `id` or `image`, and may have one `reason`.")
    why = [index for index, header in enumerate(table.headers) if columns.header_key(header) == "reason"]
    listed = {}
    for row in table.rows:
        if row.damage:
            raise MorelliError(f"{location}, row {row.number}: {row.damage}.")
        name = clean_text(row.cells[at])
        reason = "".join(f": {text}" for index in why if (text := clean_text(row.cells[index])))
        if name:
            listed[name if "id" in found else re.split(r"[/\\]", name)[-1]] = f"it is on your list{reason}"
    return listed


def artist_groups(works: pa.Table, by_artist: bool) -> NDArray[np.int64]:
    """A number for each work. The works of one artist share it, and so do copies of one picture."""
    first: dict[object, int] = {}
    links = []
    for row, (author, copy) in enumerate(zip(column(works, "author"), column(works, "_group"), strict=True)):
        artist = " ".join(sorted(re.findall(r"\w+", _AFTER.sub("", author.casefold())))) if author and by_artist else ""
        links += [(first.setdefault(name, row), row) for name in [copy, *filter(None, [artist])]]
    return np.unique(copies.groups(len(works), links), return_inverse=True)[1]


def split_groups(groups: NDArray[np.int64], labels: NDArray[np.int64], folds: int, fold: int) -> list[Split]:
    """70/15/15; or, with `folds`, that `fold` for the test, and 15% of the rest for validation."""
    if not folds:
        return [SPLITS[side] for side in deal(groups, labels, SHARES)]
    rest = deal(groups, labels, [1 / folds] * folds) != fold - 1
    sides = np.full(len(groups), 2)
    if rest.any():
        sides[rest] = deal(groups[rest], labels[rest], (0.85, 0.15))
    return [SPLITS[side] for side in sides]


def deal(groups: NDArray[np.int64], labels: NDArray[np.int64], shares: Sequence[float]) -> NDArray[np.int64]:
    """A side for each row. Whole groups go, the weightiest first, where their classes are furthest from their share."""
    held = np.zeros((groups.max() + 1, labels.max() + 1))
    np.add.at(held, (groups, labels), 1 / np.bincount(labels)[labels])
    dealt, side_of = np.zeros((len(shares), held.shape[1])), np.zeros(len(held), np.int64)
    shuffled = np.random.default_rng(0).permutation(len(held))
    for group in shuffled[np.argsort(-held[shuffled].max(1), kind="stable")]:
        side_of[group] = ((dealt + held[group] / 2) @ held[group] / shares).argmin()
        dealt[side_of[group]] += held[group]
    return side_of[groups]
