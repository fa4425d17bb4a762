"""What in a store is no longer needed. Only what is recognised is named, so a file of the user's own never is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from morelli.collection.collection import Collection, column
from morelli.models.promotion import AnyVersion, Serving, all_versions
from morelli.models.retrieval.versions import RetrievalVersion
from morelli.models.text_tower import TOWER_FILE, TextTowerManifest
from morelli.store.files import Store
from morelli.training.journal import SCRATCH
from morelli.upkeep.runs import manifests_of, summaries

Leftover = tuple[str, Store]  # why, and a file or a folder

CACHES = ("features", "text-features", "backbones", "text-towers")  # which all collections share
_BY_CONTENT = r"[0-9a-f]{32}"


@dataclass
class Needs:
    """The keys of the backbones and text towers that are in use."""

    keys: set[str] = field(default_factory=set)

    def add_backbone(self, store: Store, key: str) -> None:
        self.keys.add(key)
        if key and (file := store / "backbones" / key / TOWER_FILE).exists():
            self.keys.add(TextTowerManifest.load(file).key)


def of_collection(collection: Collection, versions: bool, unfinished: bool, needs: Needs) -> Iterator[Leftover]:
    """Adds to `needs` what the rest of the collection needs."""
    folder, every = collection.folder, {version.reference: version for version in all_versions(collection)}
    kept = _needed(collection, every) if versions else every.keys()
    for reference, version in every.items():
        if reference in kept:
            needs.add_backbone(collection.store, version.manifest.backbone.key)
            if isinstance(version, RetrievalVersion) and version.manifest.text_tower:
                needs.keys.add(version.manifest.text_tower.key)
        else:
            yield from _all_but_claim(f"{reference}, which is not served", version.folder)
    for parent in (folder / "indexes", *(folder / "models" / model for model in (folder / "models").names())):
        for each in _matching(parent, r"\d+"):
            if not (each / "manifest.json").exists():
                yield from _all_but_claim("half-written versions and indexes", each)
    manifests = manifests_of(collection)
    for run in summaries(collection):
        place = Store(run.folder)
        if run.state == "finished":
            yield from (("checkpoints of finished runs", place / name) for name in SCRATCH if (place / name).exists())
        elif unfinished:
            yield f"the {run.state} {run.kind} {run.name}", place
        else:
            needs.add_backbone(collection.store, manifests[place].backbone)
    for name, used in (("tables", set(collection.manifest.tables.values())), ("images", _shards(collection))):
        for file in _matching(folder / name, rf"{_BY_CONTENT}\.parquet"):
            if file.name not in used:
                yield f"{name} that no work uses any more", file


def of_caches(store: Store, needs: Needs) -> Iterator[Leftover]:
    for name in CACHES:
        unused = [
            each for each in _matching(store / name, rf"{_BY_CONTENT}(-\w+)?") if each.name[:32] not in needs.keys
        ]
        yield from ((f"{name} that no version uses", each) for each in unused)


def half_written(folder: Store) -> Iterator[Leftover]:
    """The temporary files of writes that were killed."""
    return (("half-written files", file) for file in folder.sizes() if re.fullmatch(rf"\.{_BY_CONTENT}", file.name))


def _needed(collection: Collection, every: dict[str, AnyVersion]) -> set[str]:
    """What is served, what one `rollback` would serve, and what those are built on."""
    serving = Serving.of(collection)
    waiting = [*serving.answers.values(), *serving.served_before()]
    needed = set()
    while waiting:
        if (reference := waiting.pop()) in every and reference not in needed:
            needed.add(reference)
            waiting += every[reference].pinned
    return needed


def _shards(collection: Collection) -> set[str]:
    return set(column(collection.table("works", ["_shard"]), "_shard"))


def _matching(folder: Store, pattern: str) -> list[Store]:
    return [folder / name for name in folder.names() if re.fullmatch(pattern, name)]


def _all_but_claim(reason: str, folder: Store) -> Iterator[Leftover]:
    """The claim stays, so that a number never comes to mean another version."""
    return ((reason, folder / name) for name in folder.names() if name != "claim")
