"""`clean`: show what a store no longer needs, and remove that when told to."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext

from morelli.collection.collection import Collection, collection_folder, collection_names
from morelli.store.files import Store, StoreRoot
from morelli.store.leases import CLEANING, leases, working
from morelli.store.manifest import Record
from morelli.upkeep.leftovers import CACHES, Leftover, Needs, half_written, of_caches, of_collection


class Removal(Record):
    collection: str | None  # None for what all collections share
    what: str
    bytes: int


class Cleaned(Record):
    removed: bool  # or only listed
    items: list[Removal]
    bytes: int
    notes: list[str]


def clean(
    *,
    yes: bool = False,
    versions: bool = False,
    unfinished: bool = False,
    collection: str | None = None,
    store: StoreRoot = None,
) -> Cleaned:
    """Remove nothing unless `yes`. Without `collection`, go through the whole store, its shared caches too.

    `versions` adds those that are neither served nor one rollback away. `unfinished` adds work that could be resumed.
    """
    root, notes = Store.at(store), list[str]()
    if collection or not (root / "collections").exists():
        Collection.open(collection, store)  # for its message
    with working(root, None, CLEANING) if yes else nullcontext():
        found = list(_leftovers(root, collection, versions, unfinished, notes))
        files = {file: (owner, why, size) for owner, (why, place) in found for file, size in place.sizes().items()}
        if yes:
            # A manifest goes before what it publishes, so that an interruption leaves nothing half there.
            for place in (*(file for file in files if file.name == "manifest.json"), *(p for _, (_, p) in found)):
                place.remove()
    sizes: Counter[tuple[str | None, str]] = Counter()
    for owner, why, size in files.values():
        sizes[owner, why] += size
    items = [Removal(collection=owner, what=why, bytes=size) for (owner, why), size in sizes.items()]
    return Cleaned(removed=yes, items=items, bytes=sum(sizes.values()), notes=notes)


def _leftovers(
    root: Store, only: str | None, versions: bool, unfinished: bool, notes: list[str]
) -> Iterator[tuple[str | None, Leftover]]:
    busy = {lease.collection for lease in leases(root).values() if lease.is_live and lease.collection}
    needs, published = Needs(), collection_names(root)
    for name in [only] if only else (root / "collections").names():
        if name in busy:
            notes.append(f"{name} is left as it is, since a job is at work on it.")
        elif name in published:
            opened = Collection.open(name, root.uri)
            found = [*of_collection(opened, versions, unfinished, needs), *half_written(opened.folder)]
            yield from ((name, leftover) for leftover in found)
        elif unfinished and (collection_folder(root, name).names() in (["images"], ["images", "tables"])):
            yield name, ("an interrupted first ingest", collection_folder(root, name))
    if busy and not only:
        notes.append("The caches that collections share are left too, while any job is running.")
    elif not only:
        yield from ((None, leftover) for leftover in of_caches(root, needs))
        for name in CACHES:
            yield from ((None, leftover) for leftover in half_written(root / name))
        yield from ((None, ("leases of ended jobs", file)) for file, lease in leases(root).items() if not lease.is_live)
