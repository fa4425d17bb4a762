"""The commands. Each imports what it needs when it runs, which keeps `--help` quick."""

import time
from typing import Annotated, Any

import typer

import morelli
from morelli.cli import options as o
from morelli.cli.options import flags_of
from morelli.collection.works import SourceOptions
from morelli.errors import MorelliError
from morelli.models.media.recipes import MediaRecipe
from morelli.models.recipes import Recipe
from morelli.models.retrieval.recipes import RetrievalRecipe

app = typer.Typer(
    help="Turn an art collection into classifiers for its attributes and media, and a search engine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
source_flags = flags_of(SourceOptions, "Reading the source")
recipe_flags = flags_of(Recipe, "Recipe settings")
media_flags = flags_of(MediaRecipe, "Media settings", without=Recipe.model_fields)
retrieval_flags = flags_of(RetrievalRecipe, "Retrieval settings", without={*Recipe.model_fields, "attribute"})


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
    _show(morelli.build(source, name, store=store, **steps, **training, **options), json)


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
@retrieval_flags
@media_flags
@recipe_flags
def train(
    model: Annotated[str, typer.Argument(help="context, mtl, kgm, baseline, media or retrieval.")],
    attribute: Annotated[
        str | None, typer.Option(help="The one attribute of kgm, baseline or the paper's retrieval.")
    ] = None,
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
    if attribute and model.lower() == "retrieval":
        options["attribute"] = attribute
    elif attribute:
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
    comment_only: Annotated[
        bool, typer.Option("--comment-only", help="retrieval: let the text side see only the description.")
    ] = False,
    questions: Annotated[
        list[str] | None, typer.Option(help="retrieval: a file of questions like SemArt's human evaluations.")
    ] = None,
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
) -> None:
    """Score a model version."""
    how: dict[str, Any] = {"without_duplicates": without_duplicates, "comment_only": comment_only}
    _show(
        morelli.evaluate(model, split=split, questions=questions or (), collection=collection, store=store, **how), json
    )


@app.command()
def models(collection: o.Collection = None, store: o.Store = None, json: o.Json = False) -> None:
    """List the model versions, and which of them are served."""
    from morelli.managing import list_models

    _show(list_models(collection=collection, store=store), json)


@app.command()
def promote(model: o.Model, collection: o.Collection = None, store: o.Store = None, json: o.Json = False) -> None:
    """Serve a version for what it answers. A retrieval model gets an index first."""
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
    heatmap: Annotated[
        str | None, typer.Option(help="A folder for pictures of where each image looks like its medium.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="MODEL@VERSION, in place of what is served.")] = None,
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
) -> None:
    """Predict the attributes and medium of images; or give a collection's catalog back with suggestions."""
    where: dict[str, Any] = {"collection": collection, "store": store, "model": model, "out": out}
    if paths and precision is not None:
        raise MorelliError("--precision applies to a whole collection. Leave out the paths, or --precision.")
    if paths:
        _show(morelli.predict(paths, top=top, heatmap=heatmap, **where), json)
    elif heatmap:
        raise MorelliError("Name the images to draw heat maps of.")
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
    answers: Annotated[list[str] | None, typer.Option(help="A file saved from a quiz, or a folder of them.")] = None,
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Write scores, mistakes and maps of the embeddings into one HTML file."""
    _show(morelli.report(model, split=split, out=out, answers=answers or (), collection=collection, store=store), json)


@app.command()
def quiz(
    model: o.ServedModel = None,
    training: Annotated[bool, typer.Option(help="Offer five practice rounds before the test.")] = True,
    out: Annotated[str, typer.Option(help="The HTML file to write.")] = "quiz.html",
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Write a page that asks people for the medium of 100 works, to compare them with the model."""
    _show(morelli.quiz(model, training=training, out=out, collection=collection, store=store), json)


@app.command()
def index(
    model: Annotated[str | None, typer.Argument(help="retrieval@VERSION. By default, what is served.")] = None,
    device: o.Device = "auto",
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
) -> None:
    """Make a collection searchable, or bring its index up to date."""
    _show(morelli.index(model, device=device, collection=collection, store=store), json)


@app.command()
def search(
    words: Annotated[list[str] | None, typer.Argument(help="A description, a title, a name or an id.")] = None,
    image: Annotated[str | None, typer.Option(help="Find works that look like this file.")] = None,
    like: Annotated[str | None, typer.Option(help="Find works that look like the one with this id.")] = None,
    texts: Annotated[bool, typer.Option("--texts", help="Compare --image with the catalog's texts.")] = False,
    k: Annotated[int, typer.Option("--k", "-k", help="How many works.")] = 10,
    where: Annotated[list[str] | None, typer.Option(help="FIELD=VALUE. Several values of a field mean any.")] = None,
    since: Annotated[int | None, typer.Option(help="The earliest year.")] = None,
    until: Annotated[int | None, typer.Option(help="The latest year.")] = None,
    keywords: Annotated[bool, typer.Option(help="Let matching words in the catalog count.")] = True,
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Find works by words, by an image, or by another work."""
    from morelli.search.query import search

    wanted: dict[str, list[str]] = {}
    for name, equals, value in (item.partition("=") for item in where or ()):
        if not equals:
            raise MorelliError(f"--where {name}: write FIELD=VALUE, such as school=Dutch.")
        wanted.setdefault(name, []).append(value)
    query: dict[str, Any] = {"image": image, "like": like, "texts": texts, "keywords": keywords, "k": k}
    filters: dict[str, Any] = {"where": wanted, "since": since, "until": until}
    _show(search(" ".join(words) if words else None, collection=collection, store=store, **query, **filters), json)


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
    """Train and score the rows of the first paper's tables."""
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
