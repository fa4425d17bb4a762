"""The commands that make collections, models and indexes."""

from typing import Annotated, Any

import typer

import morelli
from morelli.cli import options as o
from morelli.cli.answering import serve_until_stopped
from morelli.cli.options import flags_of, recipe_flags
from morelli.collection.works import SourceOptions
from morelli.models.media.recipes import MediaRecipe
from morelli.models.recipes import Recipe
from morelli.models.retrieval.recipes import RetrievalRecipe

app = typer.Typer()
source_flags = flags_of(SourceOptions, "Reading the source")
media_flags = flags_of(MediaRecipe, "Media settings", without=Recipe.model_fields)
retrieval_flags = flags_of(RetrievalRecipe, "Retrieval settings", without={*Recipe.model_fields, "attribute"})


@app.command(rich_help_panel="Building")
@recipe_flags
def demo(
    serve: Annotated[bool, typer.Option(help="Serve it once it is built.")] = True,
    recipe: o.RecipeName = "default",
    host: o.Host = "127.0.0.1",
    port: o.Port = 8000,
    public: o.Public = False,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    **options: Any,
) -> None:
    """Build a small synthetic collection, and serve it."""
    from morelli.serving.access import Access
    from morelli.serving.server import check_address

    if serve:
        check_address(host, port, Access.of(None, public))
    built = morelli.demo(store=store, recipe=recipe, **options)
    o.show(built, json)
    if serve:
        serve_until_stopped(False, collection=built.collection, store=store, host=host, port=port, public=public)


@app.command(rich_help_panel="Building")
@media_flags
@recipe_flags
@source_flags
def build(
    source: o.Source,
    name: o.Name,
    model: Annotated[str, typer.Option(help="context, mtl, kgm or baseline.")] = "context",
    medium: Annotated[bool, typer.Option(help="Train the media model, where there are techniques.")] = True,
    search: Annotated[bool, typer.Option(help="Train the retrieval model, and index.")] = True,
    report: Annotated[bool, typer.Option(help="Write a report into the store.")] = True,
    recipe: o.RecipeName = "default",
    config: o.Config = None,
    workers: o.Workers = None,
    device: o.Device = "auto",
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    **options: Any,
) -> None:
    """Ingest a source, train what its catalog allows, index, promote, and report."""
    training: dict[str, Any] = {"recipe": recipe, "config": config, "workers": workers, "device": device}
    steps: dict[str, Any] = {"model": model, "medium": medium, "search": search, "report": report}
    o.show(morelli.build(source, name, store=store, **steps, **training, **options), json)


@app.command(rich_help_panel="Building")
@source_flags
def inspect(
    source: o.Source,
    store: Annotated[str | None, typer.Option(hidden=True)] = None,
    json: o.Json = False,
    **options: Any,
) -> None:
    """Show how a source would be read, without writing anything."""
    o.show(morelli.inspect(source, **options), json)


@app.command(rich_help_panel="Building")
@source_flags
def ingest(
    source: o.Source,
    name: o.Name,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    **options: Any,
) -> None:
    """Read a source into a collection, or bring the collection up to date."""
    o.show(morelli.ingest(source, name, store=store, **options), json)


@app.command(rich_help_panel="Building")
@retrieval_flags
@media_flags
@recipe_flags
def train(
    model: o.ModelName,
    attribute: o.Attribute = None,
    recipe: o.RecipeName = "default",
    config: o.Config = None,
    workers: o.Workers = None,
    device: o.Device = "auto",
    sample_if_empty: Annotated[
        bool, typer.Option("--sample-if-empty", help="Train on the sample in an empty store.")
    ] = False,
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    **options: Any,
) -> None:
    """Train a new model version. After an interruption, the same command resumes."""
    options = _with_attribute(options, model, attribute)
    if sample_if_empty and collection is None:
        from morelli.pipeline import ingest_sample_if_empty

        ingest_sample_if_empty(store)
    training: dict[str, Any] = {"recipe": recipe, "config": config, "workers": workers, "device": device}
    o.show(morelli.train(model, collection=collection, store=store, **training, **options), json)


@app.command(rich_help_panel="Building")
@retrieval_flags
@media_flags
@recipe_flags
def sweep(
    model: o.ModelName,
    trials: Annotated[int, typer.Option(help="How many in all. A larger number adds to the same sweep.")] = 20,
    space: Annotated[str | None, typer.Option(help="A YAML file of further ranges and choices.")] = None,
    promote: Annotated[bool, typer.Option(help="Serve the winner if it beats what is served.")] = True,
    attribute: o.Attribute = None,
    recipe: o.RecipeName = "default",
    config: o.Config = None,
    workers: o.Workers = None,
    device: o.Device = "auto",
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    **options: Any,
) -> None:
    """Search the λ weights and learning rates, and make a version of the best. The same command resumes."""
    options = _with_attribute(options, model, attribute) | {"trials": trials, "space": space, "promote": promote}
    training: dict[str, Any] = {"recipe": recipe, "config": config, "workers": workers, "device": device}
    o.show(morelli.sweep(model, collection=collection, store=store, **training, **options), json)


def _with_attribute(options: dict[str, Any], model: str, attribute: str | None) -> dict[str, Any]:
    if attribute and model.lower() == "retrieval":
        return options | {"attribute": attribute}
    return options | ({"attributes": [attribute, *options.get("attributes", [])]} if attribute else {})


@app.command(rich_help_panel="Building")
def index(
    model: Annotated[str | None, typer.Argument(help="retrieval@VERSION. By default, what is served.")] = None,
    device: o.Device = "auto",
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
) -> None:
    """Make a collection searchable, or bring its index up to date."""
    o.show(morelli.index(model, device=device, collection=collection, store=store), json)
