"""What every request passes first: access, the limits on load and time, and afterwards the log and the metrics."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from urllib.parse import quote

import prometheus_client
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from morelli.serving.access import Access

MOST_PENDING = 48  # of the requests that need the backbone; and twice as many others
SECONDS_TO_ANSWER = 120
RETRY_AFTER = {"Retry-After": "2"}
_METHODS = ("GET", "HEAD", "POST")


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    usual = {401: {"WWW-Authenticate": "Bearer"}, 503: RETRY_AFTER}.get(status, {})
    return JSONResponse({"error": message}, status, usual | (headers or {}))


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = prometheus_client.CollectorRegistry()
        self.requests = prometheus_client.Counter(
            "morelli_requests", "Answered requests.", ["method", "route", "status"], registry=registry
        )
        self.seconds = prometheus_client.Histogram(
            "morelli_request_seconds", "Time to answer.", ["route"], registry=registry
        )
        self.pending = prometheus_client.Gauge("morelli_pending", "Requests under way.", ["kind"], registry=registry)


class Front:
    def __init__(
        self, app: ASGIApp, access: Access, metrics: Metrics, log: Callable[[str], None], most_pending: int
    ) -> None:
        self.app, self.access, self.metrics, self.log = app, access, metrics, log
        self.most, self.pending = {"images": most_pending, "others": 2 * most_pending}, Counter[str]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        # Routes see the path as it was sent, so that an escaped slash in an id is never taken for one of theirs.
        scope["path"] = quote(scope.get("raw_path") or scope["path"], safe="/%")
        started, status = time.perf_counter(), 499  # as web servers log a caller that has gone

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)["X-Content-Type-Options"] = "nosniff"
            await send(message)

        try:
            try:
                response = await self._admit(scope, receive, sending)
            except TimeoutError:
                response = refusal(503, f"There was no answer within {SECONDS_TO_ANSWER} s.")
            except Exception as error:
                self.log(f"{type(error).__name__}: {error}")
                response = refusal(500, "The server failed at this request. Its log has the cause.")
            if response and status == 499:
                await response(scope, receive, sending)
        finally:
            self._count(scope, status, time.perf_counter() - started)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> JSONResponse | None:
        path = scope["path"]
        if not path.startswith(("/v1/", "/metrics")):  # the page, the docs and /healthz hold nothing of a collection
            await self.app(scope, receive, send)
            return None
        if refused := self.access.refusal(HTTPConnection(scope)):
            return refusal(*refused)
        kind = "images" if scope["method"] == "POST" or path.endswith("/predictions") else "others"
        if self.pending[kind] >= self.most[kind] and path != "/metrics":
            return refusal(503, "The server is busy. Try again in a moment.")
        self.pending[kind] += 1
        try:
            with self.metrics.pending.labels(kind).track_inprogress():
                async with asyncio.timeout(SECONDS_TO_ANSWER):
                    await self.app(scope, receive, send)
        finally:
            self.pending[kind] -= 1
        return None

    def _count(self, scope: Scope, status: int, seconds: float) -> None:
        """Labels come from short lists, and the log has no query, so a caller can fill neither with text."""
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route, client = getattr(scope.get("route"), "path_format", "other"), (scope.get("client") or ["-"])[0]
        self.metrics.requests.labels(method, route, status).inc()
        self.metrics.seconds.labels(route).observe(seconds)
        self.log(f"{quote(client, ':')[:60]} {method} {scope['path'][:300]} {status} {seconds * 1000:.0f} ms")
