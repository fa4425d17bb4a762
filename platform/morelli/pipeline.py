"""`build` and `demo`: the whole way from a source to served models and an index."""

import os
from typing import Any

from morelli import cluster
from morelli.collection.collection import Collection, collection_names, column
from morelli.collection.ingestion import Ingested, ingest
from morelli.collection.sample import paint_sample
from morelli.collection.works import SourceOptions
from morelli.errors import MorelliError
from morelli.features.stage import embed_collection
from morelli.managing import promote_version
from morelli.models import recipes
from morelli.models.media.recipes import MediaRecipe
from morelli.models.pretrained import stored_backbone
from morelli.models.promotion import Serving, open_version
from morelli.models.settings import ConfigFile, Settings
from morelli.progress import say
from morelli.store.files import Store, StoreRoot, digest
from morelli.store.leases import working
from morelli.training.placement import check_placeable
from morelli.training.plan import NothingToLearn
from morelli.training.run import Trained
from morelli.training.train import new_run, resolve
from morelli.training.trials import sweeps_of

SAMPLE = "sample"


class Built(Ingested):
    embedded: int  # images that went through a backbone this time
    # The versions for this data and recipe; None where the labels allow none.
    trained: Trained | None
    media: Trained | None
    retrieval: Trained | None
    served: dict[str, str]
    report: str | None  # on the validation split


def build(
    source: str | os.PathLike[str],
    name: str,
    *,
    store: StoreRoot = None,
    model: str = "context",
    medium: bool = True,
    search: bool = True,
    report: bool = True,
    recipe: str = "default",
    config: ConfigFile = None,
    workers: int | None = None,
    device: cluster.Device = "auto",
    **options: Any,
) -> Built:
    """Ingest, embed, train what the catalog allows, index, promote, and report. What is done is not done again.

    `options` are those of SourceOptions, of the classifier's Recipe, and those that only a MediaRecipe has.
    """
    reading = {key: options.pop(key) for key in SourceOptions.model_fields if key in options}
    for_media = {
        key: options.pop(key) for key in MediaRecipe.model_fields.keys() - Settings.model_fields if key in options
    }
    if "runs" in for_media:
        raise MorelliError("`build` trains one media model. For several seeds: morelli train media --runs N")
    if (kind := recipes.model_named(model)) not in recipes.MODELS:
        raise MorelliError(f"--model chooses the classifier: {', '.join(recipes.MODELS)}.")
    classifier = resolve(kind, recipe, config, options)
    # The other two models share a frozen backbone. The papers' own ones are for `train`.
    plain = "tiny" if recipe == "tiny" else "default"
    shared = (
        classifier.model_dump(include={"backbone", "taps"}) if classifier.taps and not classifier.train_blocks else {}
    )
    media, retrieval = resolve("media", plain, None, shared | for_media), resolve("retrieval", plain, None, shared)

    check_placeable(workers, device, classifier.batch_size)
    ingested = ingest(source, name, store=store, **reading)
    say(f"{name}: {ingested.works:,} works, {len(ingested.rejected):,} rejected")
    steps = _Steps(Collection.open(name, store), workers, device)
    with working(steps.collection.store, name, "build"):
        trained = steps.take(kind, recipe, classifier)
        has_techniques = any(column(steps.collection.views, "technique"))
        others = {
            "media": steps.take("media", plain, media) if medium and has_techniques else None,
            "retrieval": steps.take("retrieval", plain, retrieval) if search else None,
        }
        if not (trained or search):  # the features still serve to find duplicates
            backbone = stored_backbone(steps.collection.store, classifier.backbone, classifier.taps)
            steps.embedded += embed_collection(steps.collection, backbone, device).count
        has_scores = any(result and result.metrics for result in (trained, *others.values()))
        facts = dict(ingested) | others | {"notes": [*ingested.notes, *steps.notes], "embedded": steps.embedded}
        written = _report(steps.collection) if report and has_scores else None
    return Built(**facts, trained=trained, served=Serving.of(steps.collection).answers, report=written)


class _Steps:
    def __init__(self, collection: Collection, workers: int | None, device: cluster.Device) -> None:
        self.collection, self.workers, self.device = collection, workers, device
        self.notes: list[str] = []
        self.embedded = 0

    def take(self, model: str, recipe_name: str, recipe: Settings) -> Trained | None:
        """Train a model unless that has been done, and serve it unless the user has chosen another."""
        try:
            run = new_run(self.collection, model, recipe_name, recipe, self.device)
        except NothingToLearn as reason:
            self.notes.append(str(reason))
            return None
        version, embedded = run.reuse() or run.train(self.workers)
        self.embedded += embedded
        self.notes += run.notes
        chosen = Serving.of(self.collection).users_choices(version)
        if chosen.keys() < set(version.attributes):
            promote_version(version, by_build=True, device=self.device)
        elif model == "retrieval":  # the index follows the collection all the same
            promote_version(open_version(self.collection, chosen["search"]), by_build=False, device=self.device)
        for other in dict.fromkeys(chosen.values()):
            self.notes.append(
                f"{other} stays served, as you chose. To change that: morelli promote {version.reference}"
            )
        return Trained.of(version, run.notes).model_copy(update={"excluded": list(run.excluded)})


def _report(collection: Collection) -> str:
    # Named by all that it shows, so a report that is there is current.
    swept = [[sweep.version, len(sweep.trials)] for sweep in sweeps_of(collection).values()]
    state = digest([collection.manifest.model_dump(), Serving.of(collection).answers, swept])
    file = collection.folder / "reports" / f"{state[:12]}.html"
    if not file.exists():
        from morelli.reporting.report import report

        report(split="val", collection=collection.name, store=collection.store.uri, out=file.uri)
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
