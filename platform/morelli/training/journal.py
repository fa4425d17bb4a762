"""A run's manifest, which says what it trains and how it ended."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

from pydantic import Field

from morelli.store.files import Store
from morelli.store.manifest import Manifest

CHECKPOINT = "checkpoint.pt"
INPUTS = "inputs"
SCRATCH = (CHECKPOINT, INPUTS)  # what only a run that is not finished needs


class RunManifest(Manifest):
    model: str
    recipe_name: str
    recipe: Any
    backbone: str = ""  # its key
    began: datetime.datetime = Field(default_factory=lambda: datetime.datetime.now(datetime.UTC))
    state: Literal["begun", "failed", "finished"] = "begun"  # whether one that has begun is running, its lease says
    error: str | None = None

    @classmethod
    def is_finished(cls, folder: Store) -> bool:
        return (folder / "manifest.json").exists() and cls.load(folder / "manifest.json").state == "finished"

    @contextmanager
    def recording(self, folder: Store) -> Iterator[None]:
        file = folder / "manifest.json"
        self.save(file)
        try:
            yield
        except Exception as error:
            with suppress(OSError):  # the store itself may be what failed
                self.model_copy(update={"state": "failed", "error": last_line(error)}).save(file)
            raise
        self.model_copy(update={"state": "finished"}).save(file)
        for name in SCRATCH:
            (folder / name).remove()


def last_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1][:500]
