"""Leases: files that say what is running, on any machine, and that a killed process cannot keep."""

import functools
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, ParamSpec, TypeVar

import psutil

from morelli.progress import say
from morelli.store.files import Store, digest
from morelli.store.manifest import Manifest

P = ParamSpec("P")
T = TypeVar("T")

SECONDS_BETWEEN_RENEWALS = 10
SECONDS_TO_EXPIRE = 600  # far more than a slow clock or a short outage accounts for
CLEANING = "clean"


class Lease(Manifest):
    collection: str | None
    task: str  # a command, or the folder of a run or a sweep
    host: str
    process: int
    process_began: float
    renewed: float

    @classmethod
    def now(cls, collection: str | None, task: str) -> "Lease":
        own = psutil.Process()
        facts = {"host": socket.gethostname(), "process": own.pid, "process_began": own.create_time()}
        return cls.model_validate({"collection": collection, "task": task, "renewed": time.time(), **facts})

    @property
    def is_live(self) -> bool:
        if self.host != socket.gethostname():
            return time.time() - self.renewed < SECONDS_TO_EXPIRE
        try:
            process = psutil.Process(self.process)
            is_the_same = abs(process.create_time() - self.process_began) < 60  # and not one that has its id now
            return bool(is_the_same and process.status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return False


def leases(store: Store) -> dict[Store, Lease]:
    found = {}
    for name in (store / "leases").names():
        with suppress(FileNotFoundError):  # it has just ended
            found[store / "leases" / name] = Lease.load(store / "leases" / name)
    return found


def live_leases(store: Store) -> list[Lease]:
    return [lease for lease in leases(store).values() if lease.is_live]


@contextmanager
def working(store: Store, collection: str | None, command: str) -> Iterator[None]:
    """Keep `clean` away. Each side writes its lease before it looks for the other's, so one of them sees the other."""
    file = store / "leases" / f"{uuid.uuid4().hex}.json"
    with suppress(OSError):  # a store that is read-only can still be read, and one that is full can still be cleaned
        Lease.now(collection, command).save(file)
    with _renewed(file, collection, command):
        while command != CLEANING and any(lease.task == CLEANING for lease in live_leases(store)):
            time.sleep(1)
        yield


def leased(command: Callable[P, T]) -> Callable[P, T]:
    """`working`, for a whole command that takes `collection` and `store` as keywords."""

    @functools.wraps(command)
    def with_lease(*arguments: P.args, **keywords: P.kwargs) -> T:
        where: dict[str, Any] = keywords
        store = Store.at(where.get("store"))
        names = (store / "collections").names()
        with working(store, where.get("collection") or names[0], command.__name__) if names else nullcontext():
            return command(*arguments, **keywords)

    return with_lease


@contextmanager
def alone(store: Store, collection: str, task: str) -> Iterator[bool]:
    """Yield whether this process has the task to itself."""
    file = store / "leases" / f"{digest([collection, task])}.json"
    held = file.read_if_there()
    if (held and _is_kept(file, held)) or not file.swap(
        file.read_if_there() and held, Lease.now(collection, task).encoded()
    ):
        yield False
        return
    with _renewed(file, collection, task):
        yield True


def _is_kept(file: Store, content: bytes) -> bool:
    """A job that starts again on another machine must not take its dead self for a rival, so it awaits a renewal."""
    lease = Lease.model_validate_json(content)
    if lease.host == socket.gethostname() or not lease.is_live:
        return lease.is_live
    say(f"Waiting to see whether {lease.host} is still at work on this")
    for _ in range(12):
        time.sleep(SECONDS_BETWEEN_RENEWALS / 2)
        if (now := file.read_if_there()) != content:
            return now is not None
    return False


@contextmanager
def _renewed(file: Store, collection: str | None, task: str) -> Iterator[None]:
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(SECONDS_BETWEEN_RENEWALS):
            with suppress(Exception):  # the work itself reports a store that is full or away
                Lease.now(collection, task).save(file)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        ended.set()
        renewer.join()
        with suppress(Exception):  # it then expires
            file.remove()
