"""Trials of `context` on reused actors, against Tune with a Train run for each, under the same search and scheduler.

Only the trials are timed. The baseline runs two and is scaled to 50. Its two train for longer than the mean trial of
50 would, since ASHA has yet to learn its standards, so only the time beyond what Morelli takes for the same two is
scaled. The overhead of a trial is that of one epoch of the tiny recipe, which takes some hundredths of a second.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import morelli
from morelli import cluster
from morelli.collection.collection import Collection
from morelli.collection.sample import paint_sample
from morelli.store.files import Store
from morelli.training.placement import Placement
from table import Inputs, Row, timed

TRIALS, NESTED_TRIALS = 50, 2


class _Timed(Exception):
    pass


def trials_take(collection: Collection, trials: int, nested: bool, **settings: Any) -> float:
    cluster.connect()
    from morelli.training import tuning

    run_trials = tuning.run_trials

    def timing(shared: tuning.Trials, *arguments: Any) -> None:
        shared = replace(shared, placement=Placement(1, False, 1, 0.5)) if nested else shared
        raise _Timed(timed(lambda: run_trials(shared, *arguments)))

    (collection.folder / "sweeps").remove()
    with mock.patch.object(tuning, "run_trials", timing):
        try:
            morelli.sweep("context", trials=trials, collection=collection.name, store=collection.store.uri, **settings)
        except _Timed as result:
            return float(result.args[0])
    raise AssertionError("no trial ran")


def compare(collection: Collection, **settings: Any) -> tuple[float, float]:
    nested, few = (trials_take(collection, NESTED_TRIALS, nested, **settings) for nested in (True, False))
    own = trials_take(collection, TRIALS, False, **settings)
    return own + (nested - few) * TRIALS / NESTED_TRIALS, own


def rows(inputs: Inputs) -> Iterator[Row]:
    built = Collection.open(inputs.collection)
    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/store"
        morelli.ingest(paint_sample(Store.at(f"{folder}/sample")), "sample", store=store)
        sample, quick = Collection.open("sample", store), {"recipe": "tiny", "epochs": 1}
        nested, own = trials_take(sample, NESTED_TRIALS, True, **quick), trials_take(sample, TRIALS, False, **quick)
        yield Row("the overhead of a trial", "the sample", nested / NESTED_TRIALS, own / TRIALS)

        for shared in ("features", "backbones"):
            (Store(store) / shared).remove()
            Path(store, shared).symlink_to((built.store / shared).uri)
        Path(folder, "part.csv").write_bytes((inputs.semart / "semart_val.csv").read_bytes())
        for name, source in {"part": Path(folder, "part.csv"), "all": inputs.semart}.items():
            works = morelli.ingest(source, name, store=store, images=inputs.semart).works
            yield Row(f"a sweep of {TRIALS} trials", f"{works:,} works", *compare(Collection.open(name, store)))
