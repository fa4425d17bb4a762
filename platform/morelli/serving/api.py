"""The HTTP API and the page, as a plain FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import prometheus_client
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from morelli.errors import MorelliError, NotFound, Unavailable
from morelli.serving import image_routes, work_routes
from morelli.serving.access import Access
from morelli.serving.front import MOST_PENDING, Front, Metrics, refusal
from morelli.serving.gateway import Gateway
from morelli.serving.schemas import Error, Health

PAGE = Path(__file__).with_name("page")
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'self'",
    "Cache-Control": "no-cache",
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Error, "description": description}
    for status, description in {
        400: "The image, the query or a filter cannot be used.",
        401: "The API key is missing or wrong.",
        403: "The server answers only its own machine.",
        404: "There is no such collection, work, model or index.",
        413: "The image is past a limit.",
        422: "A parameter is missing, or past its limit.",
        503: "The server is busy. Retry-After says how long to wait.",
    }.items()
}


def create_api(gateway: Gateway, access: Access, most_pending: int = MOST_PENDING) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with gateway.following():
            yield

    about = {
        "title": "Morelli",
        "version": version("morelli"),
        "summary": "An art collection's classifiers and search.",
    }
    api: FastAPI = FastAPIOffline(lifespan=lifespan, redoc_url=None, redirect_slashes=False, **about)
    api.state.gateway, metrics = gateway, Metrics()
    api.add_middleware(Front, access=access, metrics=metrics, log=gateway.log, most_pending=most_pending)
    key = [Depends(HTTPBearer(auto_error=False))] if access.key_hash else []  # for the docs; Front checks it
    for routes in (image_routes, work_routes):
        api.include_router(routes.router, responses=_REFUSALS, dependencies=key)
    api.mount("/page", StaticFiles(directory=PAGE))
    for kind in (HTTPException, RequestValidationError, MorelliError):
        api.add_exception_handler(kind, _refuse)

    @api.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html", headers=_PAGE_HEADERS)

    @api.get("/healthz", tags=["server"], responses={503: _REFUSALS[503]})
    async def health() -> Health:
        """Readiness: the models are loaded. It needs no key."""
        if not gateway.editions:
            raise Unavailable("No collection is loaded.")
        return Health()

    @api.get("/metrics", tags=["server"], response_class=PlainTextResponse, dependencies=key)
    async def prometheus() -> bytes:
        """For Prometheus."""
        return prometheus_client.generate_latest(metrics.registry)

    return api


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, dict(error.headers or {}))
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return refusal(422, f"{first['loc'][-1]}: {first['msg']}.")
    return refusal(404 if isinstance(error, NotFound) else 503 if isinstance(error, Unavailable) else 400, str(error))
