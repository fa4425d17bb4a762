"""The commands that score, show and export."""

from typing import Annotated, Any

import typer

import morelli
from morelli.cli import options as o
from morelli.cli.options import recipe_flags

app = typer.Typer()


@app.command(rich_help_panel="Studying")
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
    o.show(
        morelli.evaluate(model, split=split, questions=questions or (), collection=collection, store=store, **how), json
    )


@app.command(rich_help_panel="Studying")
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
    o.show(morelli.report(model, split=split, out=out, answers=answers or (), collection=collection, store=store), json)


@app.command(rich_help_panel="Studying")
def quiz(
    model: o.ServedModel = None,
    training: Annotated[bool, typer.Option(help="Offer five practice rounds before the test.")] = True,
    out: Annotated[str, typer.Option(help="The HTML file to write.")] = "quiz.html",
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Write a page that asks people for the medium of 100 works, to compare them with the model."""
    o.show(morelli.quiz(model, training=training, out=out, collection=collection, store=store), json)


@app.command(rich_help_panel="Studying")
def embed(
    model: o.ServedModel = None,
    out: Annotated[str, typer.Option(help="The .parquet or .npz file to write.")] = "embeddings.parquet",
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Export each work's context-aware embedding, with its id."""
    found = morelli.embed(model, out=out, collection=collection, store=store)
    o.show({"model": found.model, "works": len(found.ids), "width": found.vectors.shape[1], "file": found.file}, json)


@app.command(rich_help_panel="Studying")
def graph(
    out: Annotated[str | None, typer.Option(help="A .graphml file to write.")] = None,
    collection: o.Collection = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Count the knowledge graph's nodes and edges, or export it."""
    o.show(morelli.export_graph(out=out, collection=collection, store=store), json)


@app.command(rich_help_panel="Studying")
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
    o.show(morelli.reproduce(collection=collection, store=store, **options), json)
