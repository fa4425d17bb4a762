"""The commands that put the served models to use."""

import signal
import time
from typing import Annotated, Any

import typer

import morelli
from morelli.cli import options as o
from morelli.errors import MorelliError

app = typer.Typer()


@app.command(rich_help_panel="Answering")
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
        o.show(morelli.predict(paths, top=top, heatmap=heatmap, **where), json)
    elif heatmap:
        raise MorelliError("Name the images to draw heat maps of.")
    elif not (out or json):
        raise MorelliError("Name some images; or, for the whole collection, a file to write: --out suggestions.xlsx.")
    else:
        where |= {} if precision is None else {"precision": precision}
        review = morelli.review(top=top, **where)
        o.show(review.predictions() if json else review, json)


@app.command(rich_help_panel="Answering")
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
    from morelli.search.filters import wanted_from
    from morelli.search.query import search

    query: dict[str, Any] = {"image": image, "like": like, "texts": texts, "keywords": keywords, "k": k}
    filters: dict[str, Any] = {"where": wanted_from(where or ()), "since": since, "until": until}
    o.show(search(" ".join(words) if words else None, collection=collection, store=store, **query, **filters), json)


@app.command(rich_help_panel="Answering")
def serve(
    host: o.Host = "127.0.0.1",
    port: o.Port = 8000,
    api_key: Annotated[
        str | None, typer.Option(help="The key that callers need. MORELLI_API_KEY keeps it out of the process list.")
    ] = None,
    public: o.Public = False,
    device: o.Device = "auto",
    collection: Annotated[str | None, typer.Option(help="Serve only this one.")] = None,
    store: o.Store = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
) -> None:
    """Serve the API and the page until Ctrl-C. Promotions and new indexes take effect as they come."""
    access: dict[str, Any] = {"host": host, "port": port, "api_key": api_key, "public": public}
    serve_until_stopped(json, collection=collection, store=store, device=device, **access)


def serve_until_stopped(json: bool, **options: Any) -> None:
    from morelli.progress import say

    say("Loading the models")
    server = morelli.serve(**options)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # which is how a service manager says Ctrl-C
    try:
        if json:
            o.show({"url": server.url}, json)
        say(f"The page is at {server.url}, and the API is described at {server.url}/docs. Ctrl-C stops.")
        while True:
            if lines := server.log():
                say("\n".join(lines))
            time.sleep(1)
    except KeyboardInterrupt:
        pass
    finally:
        server.stop()
