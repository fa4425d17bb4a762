"""The commands that look after versions, runs and space."""

from typing import Annotated

import typer

import morelli
from morelli.cli import options as o

app = typer.Typer()


@app.command(rich_help_panel="Upkeep")
def models(collection: o.Collection = None, store: o.Store = None, json: o.Json = False) -> None:
    """List the model versions, and which of them are served."""
    from morelli.managing import list_models

    o.show(list_models(collection=collection, store=store), json)


@app.command(rich_help_panel="Upkeep")
def promote(model: o.Model, collection: o.Collection = None, store: o.Store = None, json: o.Json = False) -> None:
    """Serve a version for what it answers. A retrieval model gets an index first."""
    o.show(morelli.promote(model, collection=collection, store=store), json)


@app.command(rich_help_panel="Upkeep")
def rollback(model: o.ModelName, collection: o.Collection = None, store: o.Store = None, json: o.Json = False) -> None:
    """Serve again what was served before this model's latest promotion."""
    o.show(morelli.rollback(model, collection=collection, store=store), json)


@app.command(rich_help_panel="Upkeep")
def runs(collection: o.Collection = None, store: o.Store = None, json: o.Json = False) -> None:
    """List the runs and sweeps, with their state and scores."""
    o.show(morelli.runs(collection=collection, store=store), json)


@app.command(rich_help_panel="Upkeep")
def clean(
    yes: Annotated[bool, typer.Option("--yes", help="Remove what is listed.")] = False,
    versions: Annotated[
        bool, typer.Option("--versions", help="Also the versions that are neither served nor one rollback away.")
    ] = False,
    unfinished: Annotated[bool, typer.Option("--unfinished", help="Also work that could still be resumed.")] = False,
    collection: Annotated[str | None, typer.Option(help="Only this one, and not the shared caches.")] = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Show what the store no longer needs. It removes nothing without --yes."""
    o.show(morelli.clean(yes=yes, versions=versions, unfinished=unfinished, collection=collection, store=store), json)
