"""`ingest`: a source becomes a collection, or brings one up to date."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from morelli.collection import copies
from morelli.collection.cleaning import Cleaned, clean_missing
from morelli.collection.collection import Collection, CollectionManifest, collection_folder
from morelli.collection.locations import is_url
from morelli.collection.rows import Source
from morelli.collection.sources import read_source
from morelli.collection.splits import Candidate, assign_splits
from morelli.collection.works import SPLITS, TEXT_FIELDS, Problem, SourceOptions, Split, Work
from morelli.errors import MorelliError
from morelli.store.files import Store, StoreRoot, absolute
from morelli.store.leases import working
from morelli.store.manifest import Record
from morelli.store.shards import write_table


class Ingested(Record):
    collection: str
    works: int
    images: int
    added: int
    updated: int
    withdrawn: int
    splits: dict[Split, int]
    rejected: list[Problem]
    notes: list[str]


def ingest(source: str | os.PathLike[str], name: str, *, store: StoreRoot = None, **options: Any) -> Ingested:
    """Read a folder, zip or catalog into the collection `name`. `options` are those of SourceOptions."""
    root = Store.at(store)
    folder = collection_folder(root, name)
    before = Collection.open(name, store) if (folder / "manifest.json").exists() else None
    # Forgetting them could make a hidden column public again. They say nothing about another source.
    is_same_source = before is not None and before.manifest.source == absolute(source)
    earlier = before.manifest.options.model_dump(exclude_defaults=True) if before and is_same_source else {}
    settings = SourceOptions.checked(earlier | options)
    if settings.images and not is_url(settings.images):
        settings = settings.model_copy(update={"images": absolute(settings.images)})
    read = read_source(source, settings)
    if kept := [f"--{option.replace('_', '-')}" for option in earlier if option not in options]:
        read.notes.append(f"Read with the earlier {', '.join(kept)}. An empty value clears one.")
    if not read.has_images:
        raise MorelliError(" ".join(read.notes))
    with working(root, name, "ingest"):
        return _store(read, settings, root, folder, before)


def _store(read: Source, settings: SourceOptions, root: Store, folder: Store, before: Collection | None) -> Ingested:
    hosts = [*settings.allow_host, *filter(is_url, [settings.images or ""])]
    files = list({image.uri: image for work in read.works.values() for image in work.images}.values())
    cleaned = _keep_usable(read, clean_missing(root, folder / "images", files, hosts))
    works = list(read.works.values())
    if not works:
        raise MorelliError(f"No image could be used. {read.problems[-1].image}: {read.problems[-1].reason}.")

    ledger = dict(zip(*before.table("splits").to_pydict().values(), strict=True)) if before else {}
    groups = _split(works, cleaned, read.attributes, ledger, read.notes)
    tables = {
        "works": _works_table(read, cleaned, groups),
        "catalog": _catalog_table(read),
        "problems": pa.Table.from_pylist([problem.model_dump() for problem in read.problems]),
        "splits": pa.table({"name": list(ledger), "split": list(ledger.values())}).sort_by("name"),
    }
    manifest = CollectionManifest(
        source=read.location,
        works=len(works),
        options=settings,
        columns=read.columns,
        attributes=read.attributes,
        published=read.published,
        tables={kind: write_table(folder / "tables", table) for kind, table in tables.items()},
    )
    if before is None or manifest != before.manifest:
        manifest.save(folder / "manifest.json")
    old, new = _states(before.views) if before else {}, _states(tables["works"])
    sizes = Counter(work.split for work in works)
    return Ingested(
        collection=folder.name,
        works=len(works),
        images=len(tables["works"]),
        added=len(new.keys() - old.keys()),
        updated=sum(old.get(id, state) != state for id, state in new.items()),
        withdrawn=len(old.keys() - new.keys()),
        splits={split: sizes[split] for split in SPLITS},
        rejected=read.problems,
        notes=read.notes,
    )


def _keep_usable(source: Source, outcomes: Mapping[str, Cleaned | str]) -> dict[str, Cleaned]:
    """Turn each image that failed into a problem, and drop the works that are left without one."""
    cleaned = {uri: outcome for uri, outcome in outcomes.items() if isinstance(outcome, Cleaned)}
    for work in source.works.values():
        for image in work.images:
            if isinstance(reason := outcomes[image.uri], str):
                problem = Problem(image=image.uri, reason=reason, id=work.id, catalog=work.catalog, row=work.row)
                source.problems.append(problem)
        work.images = [image for image in work.images if image.uri in cleaned]
    source.works = {id: work for id, work in source.works.items() if work.images}
    return cleaned


def _split(
    works: Sequence[Work],
    cleaned: Mapping[str, Cleaned],
    attributes: Sequence[str],
    ledger: dict[str, Split],
    notes: list[str],
) -> list[int]:
    """Give each work its split, and return its group of copies.

    The ledger remembers the split of every id and image there has been, so that a work which is renamed, or withdrawn
    and brought back, is not scored by a model that trained on it.
    """
    owners = np.array([position for position, work in enumerate(works) for _ in work.images])
    hashes = np.array([cleaned[image.uri].hash for work in works for image in work.images], dtype=np.int64)
    groups = copies.groups(len(works), owners[copies.copy_pairs(hashes)])
    names = [[f"id:{work.id}", *(cleaned[image.uri].key for image in work.images)] for work in works]
    candidates = [
        Candidate(
            id=work.id,
            group=group,
            labels=tuple((name, work.fields[name]) for name in attributes if name in work.fields),
            given=work.split,
            before=next((ledger[name] for name in known_as if name in ledger), None),
        )
        for work, group, known_as in zip(works, groups, names, strict=True)
    ]
    splits = assign_splits(candidates)
    for work, split, known_as in zip(works, splits, names, strict=True):
        work.split = split
        ledger |= dict.fromkeys(known_as, split)
    if moved := sum(work.given not in (None, split) for work, split in zip(candidates, splits, strict=True)):
        notes.append(f"The catalog names no validation works, so {moved:,} of its training works serve as those.")
    trained = {group for group, split in zip(groups, splits, strict=True) if split == "train"}
    if leaks := sum(split != "train" and group in trained for group, split in zip(groups, splits, strict=True)):
        notes.append(
            f"{leaks:,} validation or test works have a copy in the training split, which flatters the scores."
        )
    return groups


def _works_table(source: Source, cleaned: Mapping[str, Cleaned], groups: Sequence[int]) -> pa.Table:
    views = [
        (work, group, view, image)
        for work, group in zip(source.works.values(), groups, strict=True)
        for view, image in enumerate(work.images)
    ]
    fields = dict.fromkeys([*TEXT_FIELDS, *source.attributes, *source.published])
    return pa.table(
        {
            "id": [work.id for work, *_ in views],
            "image": [image.uri for *_, image in views],
            **{name: pa.array([work.fields.get(name) for work, *_ in views], pa.string()) for name in fields},
            "split": [work.split for work, *_ in views],
            "_catalog": [work.catalog for work, *_ in views],
            "_row": [work.row for work, *_ in views],
            "_group": [group for _, group, *_ in views],
            "_view": [view for *_, view, _ in views],
            **{f"_{name}": [getattr(cleaned[image.uri], name) for *_, image in views] for name in Cleaned._fields},
        }
    )


def _catalog_table(source: Source) -> pa.Table:
    """The user's own rows, word for word, for the sheet that `predict` gives back. Nothing else reads them."""
    work_at = {position: work.id for work in source.works.values() for position in work.rows}
    rows = [(catalog.name, row.number) for catalog in source.catalogs for row in catalog.rows]
    parts = [
        pa.table(
            {f"column:{header}": [row.cells[at] for row in catalog.rows] for at, header in enumerate(catalog.headers)}
        )
        for catalog in source.catalogs
    ]
    return (
        pa.concat_tables(parts, promote_options="default")
        .append_column("id", pa.array([work_at.get(position) for position in range(len(rows))], pa.string()))
        .append_column("catalog", pa.array([name for name, _ in rows]))
        .append_column("row", pa.array([number for _, number in rows]))
    )


def _states(views: pa.Table) -> dict[str, int]:
    """For each work, a number that changes when its images or its fields do."""
    names = [name for name in views.column_names if not name.startswith("_")]
    states: dict[str, int] = {}
    for row in zip(*views.select([*names, "_key"]).to_pydict().values(), strict=True):
        states[row[0]] = hash((states.get(row[0], 0), row))
    return states
