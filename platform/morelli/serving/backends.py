"""What the API asks of the three parts that do the work. Ray Serve runs each as a deployment of its own."""

import asyncio
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from morelli.models.answers import TOP, Prediction
from morelli.models.media.heatmaps import Heat
from morelli.serving.releases import Release

Vector = NDArray[np.float32]


@dataclass(frozen=True)
class Look:
    """A clean image, and all that one request wants to know of it."""

    jpeg: bytes
    attributes: bool = False  # and the medium
    medium: bool = False  # alone
    top: int = TOP
    heat: bool = False
    embedding: bool = False
    vector: bool = False  # for the index
    beliefs: bool = False


@dataclass
class Seen:
    prediction: Prediction | None = None
    heat: Heat | None = None
    embedding: tuple[str, Vector] | None = None  # with the version that made it
    vector: Vector | None = None
    beliefs: Vector | None = None


class Backends(Protocol):
    async def prepare(self, release: Release) -> None:
        """Return once every replica has loaded it."""

    async def see(self, release: Release, look: Look) -> Seen: ...

    async def read(self, release: Release, words: str) -> Vector: ...

    async def consult(self, release: Release, method: str, *arguments: Any) -> Any:
        """Call a method of the release's `Library`."""


class InProcess:
    """The same parts without Ray, for tests, and to measure what Serve adds."""

    def __init__(self) -> None:
        from morelli.serving.library import Library
        from morelli.serving.reading import Reader
        from morelli.serving.releases import Held
        from morelli.serving.vision import Vision

        self.visions, self.readers, self.libraries = Held(Vision), Held(Reader), Held(Library)

    async def prepare(self, release: Release) -> None:
        for held in (self.visions, self.readers, self.libraries):
            await asyncio.to_thread(held.__getitem__, release)

    async def see(self, release: Release, look: Look) -> Seen:
        return await asyncio.to_thread(lambda: self.visions[release]([look])[0])

    async def read(self, release: Release, words: str) -> Vector:
        return await asyncio.to_thread(lambda: self.readers[release]([words])[0])

    async def consult(self, release: Release, method: str, *arguments: Any) -> Any:
        return await asyncio.to_thread(lambda: getattr(self.libraries[release], method)(*arguments))
