"""The commands. Each imports what it needs when it runs, which keeps `--help` quick."""

import time
from typing import Annotated, Any

import typer

import morelli
from morelli.cli import options as o
from morelli.cli.options import flags_of
from morelli.collection.works import SourceOptions
from morelli.errors import MorelliError
from morelli.models.recipes import Recipe

app = typer.Typer(
    help="Turn an art collection into classifiers for type, school, timeframe and author.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
source_flags = flags_of(SourceOptions, "Reading the source")
recipe_flags = flags_of(Recipe, "Recipe settings")


@app.command()
@recipe_flags
def demo(
    serve: Annotated[bool, typer.Option(help="Serve the model once it is built.")] = True,
    recipe: o.RecipeName = "default",
    host: o.Host = "127.0.0.1",
    port: o.Port = 8000,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    **options: Any,
) -> None:
    """Build a small synthetic collection, and serve it."""
    from morelli.serving.server import check_address
    from morelli.store.files import Store

    if serve:
        check_address(host, port)
    built = morelli.demo(store=store, recipe=recipe, **options)
    _show(built, json)
    if serve:
        _serve(built.collection, store, host, port, False, (Store.at(store) / "sample/images/000.jpg").uri)


@app.command()
@recipe_flags
@source_flags
def build(
    source: o.Source,
    name: o.Name,
    model: Annotated[str, typer.Option(help="context, mtl, kgm or baseline.")] = "context",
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
    """Ingest a source, train what its labels allow, promote the model, and report."""
    training: dict[str, Any] = {"recipe": recipe, "config": config, "workers": workers, "device": device}
    _show(morelli.build(source, name, store=store, model=model, report=report, **training, **options), json)


@app.command()
@source_flags
def inspect(
    source: o.Source,
    store: Annotated[str | None, typer.Option(hidden=True)] = None,
    json: o.Json = False,
    **options: Any,
) -> None:
    """Show how a source would be read, without writing anything."""
    _show(morelli.inspect(source, **options), json)


@app.command()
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
    _show(morelli.ingest(source, name, store=store, **options), json)


@app.command()
@recipe_flags
def train(
    model: Annotated[str, typer.Argument(help="context, mtl, kgm or baseline.")],
    attribute: Annotated[str | None, typer.Option(help="The one attribute to learn, as kgm and baseline do.")] = None,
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
    if attribute:
        options["attributes"] = [attribute, *options.get("attributes", [])]
    if sample_if_empty and collection is None:
        from morelli.pipeline import ingest_sample_if_empty

        ingest_sample_if_empty(store)
    training: dict[str, Any] = {"recipe": recipe, "config": config, "workers": workers, "device": device}
    _show(morelli.train(model, collection=collection, store=store, **training, **options), json)


@app.command()
def evaluate(
    model: o.Model,
    split: Annotated[str, typer.Option(help="train, val or test.")] = "test",
    without_duplicates: Annotated[
        bool, typer.Option("--without-duplicates", help="Leave out works with a near-duplicate in training.")
    ] = False,
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
) -> None:
    """Score a model version."""
    _show(
        morelli.evaluate(model, split=split, without_duplicates=without_duplicates, collection=collection, store=store),
        json,
    )


@app.command()
def models(collection: o.Collection = None, store: o.Store = None, json: o.Json = False) -> None:
    """List the model versions, and which of them are served."""
    from morelli.models.promotion import list_models

    _show(list_models(collection=collection, store=store), json)


@app.command()
def promote(model: o.Model, collection: o.Collection = None, store: o.Store = None, json: o.Json = False) -> None:
    """Serve a version for the attributes that it predicts."""
    _show(morelli.promote(model, collection=collection, store=store), json)


@app.command()
def predict(
    paths: Annotated[
        list[str] | None, typer.Argument(help="Images, folders or zips. None: the whole collection.")
    ] = None,
    out: Annotated[str | None, typer.Option(help="An .xlsx, .csv or .parquet file to write.")] = None,
    precision: Annotated[
        float | None, typer.Option(help="For a collection: how often a suggestion must be right. By default 0.9.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="Answers for each attribute.")] = 5,
    model: Annotated[str | None, typer.Option(help="MODEL@VERSION, in place of what is served.")] = None,
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
) -> None:
    """Predict the attributes of images; or give a collection's catalog back with suggestions."""
    where: dict[str, Any] = {"collection": collection, "store": store, "model": model, "out": out}
    if paths and precision is not None:
        raise MorelliError("--precision applies to a whole collection. Leave out the paths, or --precision.")
    if paths:
        _show(morelli.predict(paths, top=top, **where), json)
    elif not (out or json):
        raise MorelliError("Name some images; or, for the whole collection, a file to write: --out suggestions.xlsx.")
    else:
        where |= {} if precision is None else {"precision": precision}
        review = morelli.review(top=top, **where)
        _show(review.predictions() if json else review, json)


@app.command()
def report(
    model: o.ServedModel = None,
    split: Annotated[str, typer.Option(help="train, val or test.")] = "test",
    out: Annotated[str, typer.Option(help="The HTML file to write.")] = "report.html",
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Write scores, mistakes and maps of the embeddings into one HTML file."""
    _show(morelli.report(model, split=split, out=out, collection=collection, store=store), json)


@app.command()
def embed(
    model: o.ServedModel = None,
    out: Annotated[str, typer.Option(help="The .parquet or .npz file to write.")] = "embeddings.parquet",
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Export each work's context-aware embedding, with its id."""
    found = morelli.embed(model, out=out, collection=collection, store=store)
    _show({"model": found.model, "works": len(found.ids), "width": found.vectors.shape[1], "file": found.file}, json)


@app.command()
def graph(
    out: Annotated[str | None, typer.Option(help="A .graphml file to write.")] = None,
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Count the knowledge graph's nodes and edges, or export it."""
    _show(morelli.export_graph(out=out, collection=collection, store=store), json)


@app.command()
@recipe_flags
def reproduce(
    rows: Annotated[list[str] | None, typer.Option(help="Rows to run, such as resnet50-frozen,mtl.")] = None,
    max_hours: Annotated[float | None, typer.Option(help="Skip a row that costs more. Without --rows, 1.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what each row would cost.")] = False,
    workers: o.Workers = None,
    device: o.Device = "auto",
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    **options: Any,
) -> None:
    """Train and score the rows of the paper's Table 1."""
    options |= {"rows": rows or (), "max_hours": max_hours, "dry_run": dry_run, "workers": workers, "device": device}
    _show(morelli.reproduce(collection=collection, store=store, **options), json)


@app.command()
def serve(
    host: o.Host = "127.0.0.1",
    port: o.Port = 8000,
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
) -> None:
    """Answer over HTTP with the promoted models, until Ctrl-C."""
    _serve(collection, store, host, port, json, "painting.jpg")


def _serve(collection: str | None, store: str | None, host: str, port: int, json: bool, example: str) -> None:
    import shlex

    from morelli.progress import say

    server = morelli.serve(collection=collection, store=store, host=host, port=port)
    try:
        if json:
            _show({"url": server.url}, json)
        say(f"Serving at {server.url}; Ctrl-C stops. Try:")
        say(f"  curl -F {shlex.quote(f'file=@{example}')} {server.url}/v1/classify")
        while True:
            time.sleep(3600)
    except KeyboardInterrupt:
        pass
    finally:
        server.stop()


def _show(result: object, as_json: bool) -> None:
    from morelli.cli.output import show

    show(result, as_json)
