"""`runs`: a collection's runs and sweeps, with their state and scores."""

import datetime
from typing import Literal

from morelli.collection.collection import Collection
from morelli.models.promotion import all_versions
from morelli.store.files import Store, StoreRoot
from morelli.store.leases import live_leases
from morelli.store.manifest import Record
from morelli.training.history import best_epoch, read_history
from morelli.training.journal import RunManifest
from morelli.training.trials import Sweep, sweeps_of


class RunSummary(Record):
    name: str
    kind: Literal["run", "sweep"]
    model: str
    recipe: str
    began: datetime.datetime
    state: Literal["running", "interrupted", "failed", "finished"]
    error: str | None
    epochs: int | None = None  # of a run
    trials: int | None = None  # of a sweep: those that have ended
    score: float | None = None  # the best so far, on validation
    version: str | None = None
    folder: str  # for `tensorboard --logdir`


def runs(*, collection: str | None = None, store: StoreRoot = None) -> list[RunSummary]:
    """Oldest first. The command that began an interrupted or failed one resumes it."""
    return summaries(Collection.open(collection, store))


def summaries(collection: Collection) -> list[RunSummary]:
    running = {lease.task for lease in live_leases(collection.store) if lease.collection == collection.name}
    versions = {version.manifest.run: version.reference for version in all_versions(collection)}
    found = []
    for folder, manifest in manifests_of(collection).items():
        if isinstance(manifest, Sweep):
            best, version = manifest.best, manifest.version and f"{manifest.model}@{manifest.version}"
            ended = sum(trial.state != "running" for trial in manifest.trials)
            facts = {"kind": "sweep", "trials": ended, "score": best and best.score, "version": version}
        else:
            history = read_history(folder)
            score = best_epoch(history).validation_score if history else None
            facts = {"kind": "run", "epochs": len(history), "score": score, "version": versions.get(folder.name)}
        state = "finished" if folder.name in versions else "running" if folder.name in running else manifest.state
        facts |= {"name": folder.name, "folder": folder.uri, "state": "interrupted" if state == "begun" else state}
        shared = manifest.model_dump(include={"model", "began", "error"}) | {"recipe": manifest.recipe_name}
        found.append(RunSummary.model_validate(facts | shared))
    return sorted(found, key=lambda summary: summary.began)


def manifests_of(collection: Collection) -> dict[Store, RunManifest]:
    folders = [collection.folder / "runs" / name for name in (collection.folder / "runs").names()]
    begun = [folder for folder in folders if (folder / "manifest.json").exists()]
    return {**{folder: RunManifest.load(folder / "manifest.json") for folder in begun}, **sweeps_of(collection)}
