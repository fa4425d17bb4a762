"""The routes that look into a collection."""

import asyncio
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from morelli.errors import NotFound
from morelli.models.answers import TOP
from morelli.search.searcher import check_text
from morelli.serving.asking import OfCollection, Paged, WorkId
from morelli.serving.backends import Look
from morelli.serving.image_routes import Top
from morelli.serving.schemas import Answer, CollectionSummary, Context, Hits, Labels, Map, Models, WorkInFull, Works

router = APIRouter(prefix="/v1", tags=["works"])

MOST_QUERY_CHARACTERS = 5000  # so that the address, once it is escaped, fits in a request's head
_PICTURE: dict[int | str, dict[str, Any]] = {200: {"content": {"image/jpeg": {}}}, 304: {"description": "Unchanged."}}


@router.get("/search")
async def search(
    served: OfCollection,
    page: Paged,
    q: Annotated[
        str, Query(min_length=1, max_length=MOST_QUERY_CHARACTERS, description="A description, a title or a name.")
    ],
    keywords: Annotated[bool, Query(description="Let matching words in the catalog count.")] = True,
) -> Hits:
    """The works that best fit some words."""
    check_text(q)
    served.check_search(page)
    vector = await served.gateway.backends.read(served.edition.release, q)
    return await served.search("by_text", page, text=q, vector=vector, keywords=keywords)


@router.get("/works")
async def works(
    served: OfCollection,
    page: Paged,
    linked: Annotated[str | None, Query(max_length=2000, description="A node of the graph, as KIND:NAME.")] = None,
    mixed: Annotated[bool, Query(description="In a fixed random order, and not the catalog's.")] = False,
) -> Works:
    """The works that pass the filters."""
    found = await served.consult("works", page.filters, linked, mixed, page.offset, page.k)
    return Works.model_validate(found | {"results": list(map(served.edition.shown, found["results"]))})


@router.get("/works/{id:path}/image", response_class=Response, responses=_PICTURE)
async def image(
    request: Request,
    served: OfCollection,
    id: WorkId,
    size: Annotated[Literal["small", "large"], Query(description="A short side of up to 256 or 1,024.")] = "small",
    view: Annotated[int, Query(ge=0, description="Which of the work's pictures.")] = 0,
) -> Response:
    """A work's picture, as an upright sRGB JPEG without metadata."""
    edition = served.edition
    if view >= len(rows := edition.rows(id)):
        raise NotFound(f"This work has views 0 to {len(rows) - 1}.")
    headers = {"ETag": f'"{edition.image_key(rows[view])}-{size}"', "Cache-Control": "private, max-age=300"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    if size == "small":
        return Response(await asyncio.to_thread(edition.small_image, rows[view]), 200, headers, "image/jpeg")
    async with served.gateway.decoders:
        return Response(await asyncio.to_thread(edition.large_image, rows[view]), 200, headers, "image/jpeg")


@router.get("/works/{id:path}/similar")
async def similar(served: OfCollection, id: WorkId, page: Paged) -> Hits:
    """Other works that look like this one."""
    served.check_search(page)
    return await served.search("like", page, id=id)


@router.get("/works/{id:path}/context")
async def context(served: OfCollection, id: WorkId) -> Context:
    """A work's neighbourhood in the knowledge graph. `/v1/works?linked=KIND:NAME` lists all the works at a node."""
    nodes = await served.consult("context", id)
    shown = [node | {"examples": list(map(served.edition.shown, node["examples"]))} for node in nodes]
    return Context.model_validate({"id": id, "nodes": shown})


@router.get("/works/{id:path}/predictions")
async def predictions(served: OfCollection, id: WorkId, top: Top = TOP) -> Answer:
    """The models' view of a work, from its picture alone. They may have been trained on it; see its `split`."""
    served.need("predictions")
    jpeg = await asyncio.to_thread(served.edition.small_image, served.edition.rows(id).start)
    seen = await served.see(Look(jpeg, attributes=True, top=top))
    return Answer.model_validate(dict(seen.prediction or {}) | {"image": served.edition.route(id, 0)})


@router.get("/works/{id:path}")
async def work(served: OfCollection, id: WorkId) -> WorkInFull:
    """A work's record."""
    edition, rows = served.edition, served.edition.rows(id)
    views = [edition.route(id, view) for view in range(len(rows))]
    return WorkInFull.model_validate(edition.shown(edition.collection.records([rows.start])[0]) | {"views": views})


@router.get("/labels")
async def labels(served: OfCollection) -> Labels:
    """The labels to filter by, the commonest first."""
    return Labels(labels=await served.consult("labels"))


@router.get("/map", response_model=Map)
async def collection_map(served: OfCollection) -> Response:
    """A place for each work, from about 0 to 1, such that those which look alike lie together."""
    return Response(await served.consult("map"), media_type="application/json")


@router.get("/models")
async def models(served: OfCollection) -> Models:
    """The versions that answer now."""
    return served.edition.models


@router.get("/collections")
async def collections(request: Request) -> list[CollectionSummary]:
    editions = request.app.state.gateway.editions
    return [CollectionSummary(name=name, works=editions[name].release.manifest.works) for name in sorted(editions)]
