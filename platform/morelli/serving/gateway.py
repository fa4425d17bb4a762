"""Following the store: a new release is loaded everywhere first, and only then gets requests."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from morelli.collection.collection import collection_names
from morelli.errors import MorelliError, NotFound, Unavailable
from morelli.serving.backends import Backends
from morelli.serving.edition import Edition
from morelli.serving.releases import Release
from morelli.store.files import Store

SECONDS_BETWEEN_LOOKS = 1.0
SECONDS_BEFORE_RETRY = 30  # of a release that did not load
MOST_DECODERS = 2  # each may hold a large scan


class Gateway:
    def __init__(self, store: Store, names: Sequence[str], backends: Backends, log: Callable[[str], None]) -> None:
        """Without `names`, it serves whatever collections the store has."""
        self.store, self.names, self.backends, self.log = store, names, backends, log
        self.editions: dict[str, Edition] = {}
        self.decoders = asyncio.Semaphore(MOST_DECODERS)
        self._failed: dict[str, tuple[float, Exception]] = {}

    def edition(self, name: str | None) -> Edition:
        if name is None and len({*self.editions, *self._failed}) > 1:
            raise MorelliError(f"Several collections are served: {', '.join(self.editions)}. Add ?collection=NAME.")
        if not self.editions or (name in self._failed and name not in self.editions):
            raise Unavailable("The collection could not be loaded. The server's log says why.")
        if name is not None and name not in self.editions:
            raise NotFound(f"There is no collection {name[:100]!r}. There are: {', '.join(self.editions)}.")
        return self.editions[name or next(iter(self.editions))]

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        await self.refresh()
        if not self.editions and self._failed:
            raise next(iter(self._failed.values()))[1]
        follower = asyncio.create_task(self._follow())
        try:
            yield
        finally:
            follower.cancel()

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            try:
                await self.refresh()
            except Exception as error:  # what is loaded goes on answering while the store is away
                self.log(f"The store cannot be read: {error}")

    async def refresh(self) -> None:
        names = self.names or await asyncio.to_thread(collection_names, self.store)
        self.editions = {name: edition for name, edition in self.editions.items() if name in names}
        self._failed = {name: failure for name, failure in self._failed.items() if name in names}
        for name in names:
            if name not in self._failed or time.monotonic() - self._failed[name][0] > SECONDS_BEFORE_RETRY:
                try:
                    await self._load(name)
                    self._failed.pop(name, None)
                except Exception as error:
                    self._failed[name] = time.monotonic(), error
                    self.log(f"The latest state of {name} cannot be loaded: {error}")

    async def _load(self, name: str) -> None:
        release = await asyncio.to_thread(Release.current, self.store, name)
        if name not in self.editions or self.editions[name].release.key != release.key:
            edition, _ = await asyncio.gather(asyncio.to_thread(Edition, release), self.backends.prepare(release))
            self.editions[name] = edition
            self.log(
                f"{name} is served with {', '.join(dict.fromkeys(release.serving.answers.values())) or 'no model'}"
            )
