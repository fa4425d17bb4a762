"""What the routes share: the release that a request is answered from, and its paging and filters."""

from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Path, Query, Request

from morelli.errors import MorelliError, NoIndex, NotFound
from morelli.search.filters import Filters, wanted_from
from morelli.search.searcher import MOST_RESULTS
from morelli.serving.backends import Look, Seen
from morelli.serving.edition import Edition
from morelli.serving.gateway import Gateway
from morelli.serving.schemas import Hits

MOST_AT_ONCE = 1000
MOST_FILTERS = 100
_OWN_PARAMETERS = {"collection", "q", "k", "offset", "where", "since", "until", "keywords", "linked", "mixed"}


@dataclass(frozen=True)
class Page:
    k: int
    offset: int
    filters: Filters


@dataclass(frozen=True)
class Served:
    gateway: Gateway
    edition: Edition

    def need(self, what: str) -> None:
        """Refuse, before any work, what this collection has no model for."""
        name, serving = self.edition.release.name, self.edition.release.serving
        if what == "index" and serving.index is None:
            raise NoIndex(name)
        if what == "predictions" and not (serving.classifiers or serving.media):
            raise NotFound(f"No model is served for the published attributes of {name}. See `morelli promote`.")
        if what == "media" and not serving.media:
            raise NotFound(f"No media model is served for {name}. `morelli build` trains one from techniques.")
        if what == "heatmaps" and not self.edition.models.heatmaps:
            raise NotFound(f"{name} has no media model that gives heat maps.")

    async def see(self, look: Look) -> Seen:
        return await self.gateway.backends.see(self.edition.release, look)

    async def consult(self, method: str, *arguments: Any) -> Any:
        return await self.gateway.backends.consult(self.edition.release, method, *arguments)

    def check_search(self, page: Page) -> None:
        self.need("index")
        if page.offset + page.k > MOST_RESULTS:
            raise MorelliError(f"A search reaches only its first {MOST_RESULTS:,} results. Narrow it with a filter.")

    async def search(self, kind: str, page: Page, **query: Any) -> Hits:
        found = await self.consult("search", kind, page.offset, query | {"k": page.k, "filters": page.filters})
        return Hits.model_validate(dict(found) | {"results": list(map(self.edition.shown, found.results))})


async def _served(
    request: Request,
    collection: Annotated[str | None, Query(description="May be left out when only one is served.")] = None,
) -> Served:
    return Served(request.app.state.gateway, request.app.state.gateway.edition(collection))


OfCollection = Annotated[Served, Depends(_served)]


async def _page(
    request: Request,
    served: OfCollection,
    k: Annotated[int, Query(ge=1, le=MOST_AT_ONCE, description="How many works.")] = 10,
    offset: Annotated[int, Query(ge=0, le=10**9, description="How many to pass over first.")] = 0,
    where: Annotated[
        list[str] | None,
        Query(description="FIELD=VALUE; or give the field as a parameter, as in school=Dutch. Several mean any."),
    ] = None,
    since: Annotated[int | None, Query(description="The earliest year.", ge=-100_000, le=100_000)] = None,
    until: Annotated[int | None, Query(description="The latest year.", ge=-100_000, le=100_000)] = None,
) -> Page:
    named = [f"{name}={value}" for name, value in request.query_params.multi_items() if name not in _OWN_PARAMETERS]
    if len(pairs := [*named, *(where or ())]) > MOST_FILTERS:
        raise MorelliError(f"A request may have up to {MOST_FILTERS} filters.")
    filters = Filters(wanted_from(pairs), since, until)
    filters.check(served.edition.collection)
    return Page(k, offset, filters)


async def _work_id(served: OfCollection, id: Annotated[str, Path(description="With / written as %2F.")]) -> str:
    served.edition.rows(unquote(id))
    return unquote(id)


Paged = Annotated[Page, Depends(_page)]
WorkId = Annotated[str, Depends(_work_id)]
