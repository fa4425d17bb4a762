"""`build` and `demo`: the whole way from a source to a served model."""

import os
from typing import Any

from morelli import cluster
from morelli.collection.collection import Collection, collection_names
from morelli.collection.ingestion import Ingested, ingest
from morelli.collection.sample import paint_sample
from morelli.collection.works import SourceOptions
from morelli.errors import MorelliError
from morelli.features.stage import embed_collection
from morelli.models import recipes
from morelli.models.pretrained import stored_backbone
from morelli.models.promotion import Serving, promote_for_build
from morelli.progress import say
from morelli.store.files import Store, StoreRoot, digest
from morelli.training.plan import NothingToLearn
from morelli.training.run import Run, Trained

SAMPLE = "sample"


class Built(Ingested):
    embedded: int  # images that went through the backbone this time
    trained: Trained | None  # the version for this data and recipe; None where the labels allow no model
    served: dict[str, str]
    report: str | None  # on the validation split


def build(
    source: str | os.PathLike[str],
    name: str,
    *,
    store: StoreRoot = None,
    model: str = "context",
    report: bool = True,
    recipe: str = "default",
    config: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    device: cluster.Device = "auto",
    **options: Any,
) -> Built:
    """Ingest, embed, train what the labels allow, promote, and report. What is already done is not done again.

    `options` are those of SourceOptions and of Recipe.
    """
    reading = {key: options.pop(key) for key in SourceOptions.model_fields if key in options}
    kind = recipes.model_named(model)
    resolved = recipes.resolve(kind, recipe, config, options)
    ingested = ingest(source, name, store=store, **reading)
    say(f"{name}: {ingested.works:,} works, {len(ingested.rejected):,} rejected")
    collection = Collection.open(name, store)
    try:
        run = Run.prepare(collection, kind, recipe, resolved)
    except NothingToLearn as reason:
        backbone = stored_backbone(collection.store, resolved.backbone, resolved.taps)
        trained, notes, embedded = None, [str(reason)], embed_collection(collection, backbone, device).count
    else:
        version, embedded = run.reuse(device) or run.train(workers, device)
        trained, notes = Trained.of(version, run.context.plan.notes), run.context.plan.notes
        promote_for_build(version)
    written = _report(collection, trained) if report and trained else None
    facts = dict(ingested) | {"notes": [*ingested.notes, *notes]}
    return Built(**facts, embedded=embedded, trained=trained, served=Serving.of(collection).classifiers, report=written)


def _report(collection: Collection, trained: Trained) -> str:
    reference = f"{trained.model}@{trained.version}"
    # Named by all that it shows, so a report that is there is current.
    file = (
        collection.folder
        / "reports"
        / f"{trained.model}-{trained.version}-{digest(collection.manifest.model_dump())[:8]}.html"
    )
    if not file.exists():
        from morelli.reporting.report import report

        report(reference, split="val", collection=collection.name, store=collection.store.uri, out=file.uri)
    return file.uri


def demo(*, store: StoreRoot = None, **options: Any) -> Built:
    """Build the collection "sample" from synthetic paintings. `options` are those of `build`."""
    return build(_sample_source(Store.at(store)), SAMPLE, store=store, **options)


def ingest_sample_if_empty(store: StoreRoot = None) -> None:
    root = Store.at(store)
    if not collection_names(root):
        ingest(_sample_source(root), SAMPLE, store=store)


def _sample_source(store: Store) -> str:
    folder = store / SAMPLE
    if SAMPLE in collection_names(store) and not folder.exists():
        raise MorelliError(
            f"The store has a collection of your own named {SAMPLE!r}. Run the demo with another --store."
        )
    say("The sample collection is synthetic: Morelli paints it, and its painters and schools are made up.")
    return paint_sample(folder)
