"""The classes that Ray Serve runs. Each imports its models only in its own process."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ray import serve
from ray.exceptions import RayActorError, RayTaskError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from morelli import cluster, loopback
from morelli.collection.collection import collection_names
from morelli.errors import Unavailable
from morelli.serving.access import Access
from morelli.serving.backends import Look, Seen, Vector
from morelli.serving.releases import Held, Release
from morelli.store.files import Store

MAX_BATCH = 16
# No wait: a lone request starts at once, and those that arrive meanwhile form the next batch. While one batch is in
# its heads, or down to its last image, the other keeps the cores at work.
_batched: Callable[..., Any] = serve.batch(max_batch_size=MAX_BATCH, batch_wait_timeout_s=0, max_concurrent_batches=2)


class _Part:
    def __init__(self, load: Callable[[Release], Any], store: Store, names: Sequence[str]) -> None:
        loopback.bind_replica()
        self.held = Held(load)
        for name in names or collection_names(store):  # so a new replica is quick from its first request
            with suppress(Exception):  # the gateway reports a release that does not load
                self.held[Release.current(store, name)]

    async def prepare(self, release: Release) -> None:
        await asyncio.to_thread(self.held.__getitem__, release)


class _BatchedPart(_Part):
    @_batched
    async def answer(self, releases: list[Release], items: list[Any]) -> list[Any]:
        return await asyncio.to_thread(self._each, releases, items)

    def _each(self, releases: Sequence[Release], items: Sequence[Any]) -> list[Any]:
        """An answer or an error for each item. A batch that fails is taken apart, so that only the cause fails."""
        try:
            answers = {}
            for key, release in {release.key: release for release in releases}.items():
                answers[key] = iter(
                    self.held[release]([i for r, i in zip(releases, items, strict=True) if r.key == key])
                )
            return [next(answers[release.key]) for release in releases]
        except Exception as error:
            if len(items) == 1:
                return [error]
            return [self._each([release], [item])[0] for release, item in zip(releases, items, strict=True)]


class Backbone(_BatchedPart):
    def __init__(self, store: Store, names: Sequence[str]) -> None:
        from morelli.serving.vision import Vision

        super().__init__(Vision, store, names)


class TextEncoder(_BatchedPart):
    def __init__(self, store: Store, names: Sequence[str]) -> None:
        from morelli.serving.reading import Reader

        super().__init__(Reader, store, names)


class Index(_Part):
    def __init__(self, store: Store, names: Sequence[str]) -> None:
        from morelli.serving.library import Library

        super().__init__(Library, store, names)

    async def answer(self, release: Release, method: str, *arguments: Any) -> Any:
        try:
            return await asyncio.to_thread(lambda: getattr(self.held[release], method)(*arguments))
        except Exception as error:  # as a value, since most are a caller's mistake, which Serve need not log
            return error


class OnServe:
    """`Backends`, through the handles of the three deployments."""

    def __init__(self, *handles: DeploymentHandle[Any]) -> None:
        self.handles = handles
        # Over gRPC, which costs a few milliseconds less than a call through Ray's object store.
        self.backbone, self.text_encoder, self.index = (handle.options(_by_reference=False) for handle in handles)

    async def prepare(self, release: Release) -> None:
        try:
            await asyncio.gather(*(handle.prepare.remote(release) for handle in self.handles))  # waits for a replica
            await asyncio.gather(*(handle.broadcast("prepare", release).results_async() for handle in self.handles))
        except RayTaskError as error:
            raise error.cause from None

    async def see(self, release: Release, look: Look) -> Seen:
        seen: Seen = await _call(self.backbone, release, look)
        return seen

    async def read(self, release: Release, words: str) -> Vector:
        vector: Vector = await _call(self.text_encoder, release, words)
        return vector

    async def consult(self, release: Release, method: str, *arguments: Any) -> Any:
        return await _call(self.index, release, method, *arguments)


async def _call(handle: DeploymentHandle[Any], *arguments: Any) -> Any:
    """No call changes anything, so one whose replica dies is put to the next."""
    for _ in range(3):
        with suppress(RayActorError, RayServeException):
            if isinstance(answer := await handle.answer.remote(*arguments), Exception):
                raise answer
            return answer
    raise Unavailable("A part of the server is starting again.")


class Api:
    def __init__(
        self, store: Store, names: Sequence[str], access: Access, most_pending: int, *handles: DeploymentHandle[Any]
    ) -> None:
        from morelli.serving.api import create_api
        from morelli.serving.gateway import Gateway

        loopback.bind_replica()
        self.lines: deque[str] = deque(maxlen=10_000)
        self.api = create_api(Gateway(store, names, OnServe(*handles), self._log), access, most_pending)

    def __serve_build_asgi_app__(self) -> Any:
        return self.api

    def _log(self, line: str) -> None:
        logging.getLogger("ray.serve").info(line, extra={"log_to_stderr": cluster.is_verbose()})
        self.lines.append(line)

    async def new_lines(self) -> list[str]:
        """For the terminal of `morelli serve`, which Ray's own forwarding would fill with much else."""
        return [self.lines.popleft() for _ in range(len(self.lines))]
