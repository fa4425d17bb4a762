"""How time and memory grow with the images, and what a second worker gains.

    python benchmarks/scaling.py growth SEMART      # a tenth of it, and all of it
    python benchmarks/scaling.py workers semart     # the collection, built

Growth runs each stage as a job of its own on a new local cluster, on the tiny backbone, so that what is timed is the
moving of data, which is all that could grow faster than the images. Ray's start is not timed. Its memory is counted.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import morelli
from memory import measured
from morelli import cluster
from morelli.collection.collection import Collection
from morelli.features.stage import embed_collection
from morelli.models.pretrained import stored_backbone
from morelli.store.files import Store
from morelli.training.placement import Placement
from morelli.training.train import new_run, resolve
from table import timed

STAGES = ("ingest", "embedding", "fine-tuning")


def catalog_of(semart: Path, folder: str, every: int) -> str:
    header, *lines = (semart / "semart_train.csv").read_bytes().splitlines(keepends=True)
    (file := Path(folder, "catalog.csv")).write_bytes(b"".join([header, *lines[::every]]))
    return str(file)


def stage(name: str, semart: Path, folder: str) -> None:
    cluster.connect()
    store = f"{folder}/store"
    backbone = stored_backbone(Store.at(store), "tiny", 3)
    work = {
        "ingest": lambda: morelli.ingest(f"{folder}/catalog.csv", "art", store=store, images=semart),
        "embedding": lambda: embed_collection(Collection.open(store=store), backbone, "cpu"),
        "fine-tuning": lambda: morelli.train("mtl", recipe="tiny", train_blocks=-1, epochs=1, store=store),
    }
    print(f"{timed(work[name]):.1f}")


def growth(semart: Path) -> None:
    print("| stage | images | seconds | peak GB |\n| --- | --- | --- | --- |")
    for every in (10, 1):
        with tempfile.TemporaryDirectory() as folder:
            catalog_of(semart, folder, every)
            for name in STAGES:
                command = [sys.executable, __file__, name, str(semart), folder]
                with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as job:
                    peak, seconds = measured(job)[1], job.communicate()[0].strip()
                images = Collection.open(store=f"{folder}/store").manifest.works
                print(f"| {name} | {images:,} | {seconds} | {peak / 1e9:.2f} |", flush=True)


def workers(name: str) -> None:
    """The epochs after the first, on one core a worker."""
    cluster.connect()
    from morelli.training import distributed

    distributed.SECONDS_BETWEEN_CHECKPOINTS = float("inf")

    for kind, recipe, rows, epochs in (("heads", "default", None, 3), ("`paper`", "paper", 84, 2)):
        run = new_run(Collection.open(name), "mtl", recipe, resolve("mtl", recipe, None, {"epochs": epochs}))
        with tempfile.TemporaryDirectory() as folder:
            plan, data = run.inputs(Store(folder), None if run.recipe.train_blocks else run.embed())
            if rows:
                plan = replace(plan, training=plan.training.take(range(rows)), validation=plan.validation.take([0, 1]))
            seconds = []
            for count in (1, 2):
                distributed.fit(plan, run.backbone, data, Store(f"{folder}/{count}"), Placement(count, False, 1, 0.5))
                ends = sorted(file.stat().st_mtime for file in Path(f"{folder}/{count}/curves").iterdir())
                seconds.append((ends[-1] - ends[0]) / (len(ends) - 1))
        one, two = seconds
        print(f"{kind}: {one:.2f} s and {two:.2f} s an epoch, {one / two / 2:.0%} efficient", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["growth", "workers", *STAGES])
    parser.add_argument("semart", type=Path)
    parser.add_argument("folder", nargs="?", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.what in STAGES:
        stage(arguments.what, arguments.semart, arguments.folder)
    elif arguments.what == "growth":
        growth(arguments.semart)
    else:
        workers(str(arguments.semart))


if __name__ == "__main__":
    main()
