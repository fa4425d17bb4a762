"""The store's files, on a local disk or S3, through only the operations that S3 has."""

import hashlib
import json
import mmap
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import fsspec
import platformdirs

from morelli.errors import MorelliError
from morelli.store import s3

StoreRoot = str | os.PathLike[str] | None
LOCK_FILE = ".lock"


def digest(content: object) -> str:
    """A 128-bit name for some bytes, or for anything that JSON can hold."""
    data = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:32]


def absolute(location: str | os.PathLike[str]) -> str:
    """A URI as it is, and a path in a form that means the same in any working directory."""
    text = os.fspath(location)
    if text.lower().startswith("s3://"):
        if "@" in text[5:].partition("/")[0]:  # it would be stored and logged with every location
            raise MorelliError("An s3:// URI cannot hold credentials. Give them in the usual AWS settings.")
        return "s3://" + text[5:].rstrip("/")
    if "://" in text and not text.startswith("file://"):
        raise MorelliError(f"{text} is neither a local path nor an s3:// URI.")
    return os.path.abspath(os.path.expanduser(text.removeprefix("file://")))


def filesystem(location: str) -> Any:
    return s3.client() if location.startswith("s3://") else fsspec.filesystem("file")


@dataclass(frozen=True)
class Store:
    """A folder of the store. `store / "name"` is the folder or file below it."""

    uri: str

    @classmethod
    def at(cls, root: StoreRoot = None) -> "Store":
        """The store at `root`, else at MORELLI_STORE, else in a per-user folder that a shell and a job both see."""
        uri = absolute(root or os.environ.get("MORELLI_STORE") or platformdirs.user_data_dir("morelli"))
        if os.path.isfile(uri):
            raise MorelliError(f"The store {uri} is a file. Name a folder or an s3:// URI.")
        if uri.startswith("s3://"):
            s3.check_reachable(uri)
        return cls(uri)

    def __truediv__(self, name: str) -> "Store":
        return Store(f"{self.uri}/{name}")

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith("s3://")

    def exists(self) -> bool:
        return bool(filesystem(self.uri).exists(self.uri))

    def names(self) -> list[str]:
        """What lies directly in this folder, less the writes that are under way."""
        try:
            paths = filesystem(self.uri).ls(self.uri, detail=False)
        except FileNotFoundError:
            return []
        return sorted(name for path in paths if not (name := path.rstrip("/").rpartition("/")[2]).startswith("."))

    def open(self, sparsely: bool = False) -> IO[bytes]:
        """`sparsely` is for a reader that wants a few parts, and so nothing to be fetched ahead."""
        file: IO[bytes] = filesystem(self.uri).open(self.uri, "rb", **({"cache_type": "none"} if sparsely else {}))
        return file

    def read(self) -> bytes:
        return bytes(filesystem(self.uri).cat_file(self.uri))

    def read_if_there(self) -> bytes | None:
        try:
            return self.read()
        except FileNotFoundError:
            return None

    def sizes(self) -> dict["Store", int]:
        """Of this file, or of every file below this folder, hidden ones too."""
        found = filesystem(self.uri).find(self.uri, detail=True)
        return {Store(path if self.is_local else f"s3://{path}"): info["size"] for path, info in found.items()}

    def mapped(self) -> bytes | mmap.mmap:
        """The content. Of a local file, only the pages that are used are read."""
        if not self.is_local:
            return self.read()
        with open(self.uri, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def write(self, data: bytes) -> None:
        """Replace the file. A reader sees the old content or the new, never a part."""
        if self.is_local:
            with self.writing() as file:
                file.write(data)
        else:
            filesystem(self.uri).pipe_file(self.uri, data)

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """As `write`, for content that is too large to hold twice."""
        if not self.is_local:
            with tempfile.NamedTemporaryFile() as spool:  # an upload begins only once there is all of it
                yield spool
                spool.flush()
                filesystem(self.uri).put_file(spool.name, self.uri)
            return
        staged = Path(self.uri).with_name(f".{uuid.uuid4().hex}")
        staged.parent.mkdir(parents=True, exist_ok=True)
        try:
            with staged.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            staged.replace(self.uri)
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), self.uri) from error
        finally:
            staged.unlink(missing_ok=True)

    def swap(self, old: bytes | None, new: bytes) -> bool:
        """Write `new` if the file still holds `old`, where None means that there is no file. Returns whether it did."""
        if not self.is_local:
            return s3.swap(self.uri, old, new)
        from filelock import FileLock

        with FileLock(Path(self.uri).with_name(LOCK_FILE)):  # the system frees it when its holder is killed
            if is_unchanged := self.read_if_there() == old:
                self.write(new)
        return is_unchanged

    def update(self, change: Callable[[bytes | None], bytes | None]) -> None:
        """Replace the content by `change` of it, unless that is None, and lose no other process's update."""
        while (new := change(old := self.read_if_there())) is not None and not self.swap(old, new):
            pass

    def claim(self) -> bool:
        """Create the file, empty, unless it exists. Of several processes that try, exactly one succeeds."""
        try:
            if self.is_local:
                Path(self.uri).parent.mkdir(parents=True, exist_ok=True)
                Path(self.uri).touch(exist_ok=False)
            else:
                filesystem(self.uri).pipe_file(self.uri, b"", mode="create")
        except OSError:  # S3 servers differ in how they say that it exists
            if self.exists():
                return False
            raise
        return True

    def claim_number(self) -> int:
        """The name of a new numbered folder in this one, which no other process gets."""
        number = max((int(name) for name in self.names() if name.isdigit()), default=0) + 1
        while not (self / str(number) / "claim").claim():
            number += 1
        return number

    def published_numbers(self) -> list[int]:
        """Of the numbered folders in this one, those that have their manifest."""
        return sorted(int(name) for name in self.names() if name.isdigit() and (self / name / "manifest.json").exists())

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            filesystem(self.uri).rm(self.uri, recursive=True)
