"""`train`: from a collection and a recipe to a model version in the store."""

from collections.abc import Mapping
from statistics import fmean, stdev
from typing import Any

from morelli import cluster
from morelli.collection.collection import Collection
from morelli.models import recipes
from morelli.models.media import recipes as media_recipes
from morelli.models.retrieval import recipes as retrieval_recipes
from morelli.models.settings import ConfigFile, Settings
from morelli.store.files import StoreRoot
from morelli.training.classifier import ClassifierRun
from morelli.training.media import MediaRun
from morelli.training.retrieval import RetrievalRun
from morelli.training.run import Run, Trained


def resolve(model: str, recipe: str, config: ConfigFile, settings: Mapping[str, Any]) -> Settings:
    if model == "media":
        return media_recipes.resolve(recipe, config, settings)
    if model == "retrieval":
        return retrieval_recipes.resolve(recipe, config, settings)
    return recipes.resolve(model, recipe, config, settings)


def new_run(
    collection: Collection, model: str, recipe_name: str, recipe: Any, device: cluster.Device = "auto"
) -> Run[Any, Any]:
    if model == "media":
        return MediaRun(collection, recipe_name, recipe, device)
    if model == "retrieval":
        return RetrievalRun(collection, recipe_name, recipe, device)
    return ClassifierRun(collection, model, recipe_name, recipe, device)


def train(
    model: str,
    *,
    collection: str | None = None,
    store: StoreRoot = None,
    recipe: str = "default",
    config: ConfigFile = None,
    workers: int | None = None,
    device: cluster.Device = "auto",
    **settings: Any,
) -> Trained:
    """Train a new version, or finish the run that the same call began. `settings` are those of the model's recipes."""
    kind = recipes.model_named(model)
    resolved, opened = resolve(kind, recipe, config, settings), Collection.open(collection, store)
    if isinstance(resolved, media_recipes.MediaRecipe) and resolved.runs > 1:
        return _train_seeds(opened, recipe, resolved, workers, device)
    run = new_run(opened, kind, recipe, resolved, device)
    return Trained.of(run.train(workers)[0], run.notes)


def _train_seeds(
    collection: Collection, name: str, recipe: media_recipes.MediaRecipe, workers: int | None, device: cluster.Device
) -> Trained:
    """The best of several on validation. Those that are finished are not trained again."""
    seeds = range(recipe.seed, recipe.seed + recipe.runs)
    seeded = (recipe.for_one_run().model_copy(update={"seed": seed}) for seed in seeds)
    runs = [MediaRun(collection, name, each, device) for each in seeded]
    versions = [(run.reuse() or run.train(workers))[0] for run in runs]
    scores = [version.manifest.metrics["medium"].macro_f1 for version in versions]
    names = ", ".join(version.reference for version in versions)
    spread = f"Validation macro-F1 is {fmean(scores):.3f} ± {stdev(scores):.3f} over {names}."
    return Trained.of(versions[scores.index(max(scores))], [*runs[0].notes, spread])
