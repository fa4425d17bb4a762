"""Dealing works into training, validation and test splits."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from morelli.collection.works import SPLITS, Split
from morelli.store.files import digest

SHARES: dict[Split, float] = {"train": 0.8, "val": 0.1, "test": 0.1}


@dataclass(frozen=True, slots=True)
class Candidate:
    id: str
    group: int  # shared by copies of one picture
    labels: tuple[Hashable, ...]
    given: Split | None  # by the catalog
    before: Split | None  # by an earlier ingest


def assign_splits(works: Sequence[Candidate]) -> list[Split]:
    """The catalog decides first, then an earlier ingest, then a work's copies. The rest are dealt by their labels.

    A split that the catalog names is a benchmark, and gets no further works unless it is the training split. A catalog
    that names no validation works gives up some of its training works, since training needs them.
    """
    named = {work.given for work in works}
    open_splits = [split for split in SPLITS if split == "train" or split not in named]
    if "val" in named:
        open_splits = ["train"]
    carve = "train" in named and "val" not in named

    def choices(work: Candidate) -> list[Split]:
        if work.given is None:
            return open_splits
        return ["train", "val"] if carve and work.given == "train" else [work.given]

    splits: list[Split | None] = []
    members = defaultdict(list)
    dealt: Counter[tuple[Hashable, Split]] = Counter()
    for position, work in enumerate(works):
        keeps = work.before is not None and (work.given is None or work.before in choices(work))
        split = work.before if keeps else None if work.given is None or len(choices(work)) > 1 else work.given
        splits.append(split)
        members[work.group].append(position)
        if split:
            dealt.update((label, split) for label in _strata(work))

    sizes = Counter(label for work in works for label in _strata(work))
    # Ordered by a hash of the id, which is a shuffle that does not depend on the order of the rows.
    for group in sorted(members.values(), key=lambda group: min(digest(works[at].id.encode()) for at in group)):
        settled = [split for at in group if (split := splits[at])]
        for at in (at for at in group if splits[at] is None):
            work = works[at]
            if settled and (work.given is None or settled[0] in choices(work)):
                split = "train" if "train" in settled else settled[0]  # a copy of a training work must not be scored
            else:
                split = min(choices(work), key=lambda split: _fullness(work, split, dealt, sizes))
                settled.append(split)
            splits[at] = split
            dealt.update((label, split) for label in _strata(work))
    return [split or "train" for split in splits]


def _strata(work: Candidate) -> tuple[Hashable, ...]:
    return (None, *work.labels)  # None stands for the whole collection


def _fullness(work: Candidate, split: Split, dealt: Counter[tuple[Hashable, Split]], sizes: Counter[Hashable]) -> float:
    """How far a split would be past its share of this work's labels. Rare labels count for more."""
    return sum((dealt[label, split] + 0.5) / SHARES[split] / sizes[label] ** 0.5 for label in _strata(work))
