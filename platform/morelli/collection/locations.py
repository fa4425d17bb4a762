"""Listing and reading originals: in a folder, in a zip, on S3 or at a URL.

A zip is read in place and never unpacked, so no entry can land anywhere.
"""

import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING
from urllib.parse import unquote_to_bytes

from morelli.collection.works import File
from morelli.errors import FetchError, ImageError, ImageTooLarge, MorelliError
from morelli.progress import say
from morelli.store import s3
from morelli.store.files import filesystem

if TYPE_CHECKING:
    from morelli.collection.downloads import Downloader

MAX_FILE_BYTES = 4 * 2**30
MAX_ARCHIVE_BYTES = 2**40  # unpacked
MAX_IN_MEMORY_BYTES = 64 * 2**20  # a larger remote file is decoded from a temporary one
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def is_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def local_path(uri: str) -> Path | None:
    """The file on a disk that holds an original: the image itself, or its zip."""
    place = uri.rpartition("::")[2] if uri.startswith("zip://") else uri
    if place.startswith("file://"):
        return Path(os.fsdecode(unquote_to_bytes(place.removeprefix("file://"))))
    return None if is_url(place) or place.startswith("s3://") else Path(place)


def is_folder(location: str) -> bool:
    """A zip counts as one. Raises if nothing is there."""
    with reaching(location):
        kind = filesystem(location).info(location if location.startswith("s3://") else os.path.realpath(location))[
            "type"
        ]
    return bool(kind == "directory") or location.lower().endswith(".zip")


@contextmanager
def reaching(location: str) -> Iterator[None]:
    if location.startswith("s3://"):
        s3.check_reachable(location)
    try:
        yield
    except FileNotFoundError as error:
        raise MorelliError(f"{readable(location)} does not exist.") from error
    except OSError as error:
        raise MorelliError(f"Cannot read {readable(location)}: {error}") from error


def readable(name: str) -> str:
    """A file name as text, even if its bytes are not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def file_at(location: str) -> File:
    name = readable(location)
    return File(location if name == location else Path(location).as_uri(), name.rpartition("/")[2])


def list_files(folder: str) -> list[File]:
    """Every file below a folder or in a zip, less hidden ones, in the order of their names."""
    with reaching(folder):
        if folder.lower().endswith(".zip") and filesystem(folder).isfile(folder):
            files = _in_zip(folder)
        else:
            files = _in_bucket(folder) if folder.startswith("s3://") else _on_disk(folder, "", ())
        return sorted((file for file in files if not any(map(_is_hidden, file.name.split("/")))), key=lambda f: f.name)


def _is_hidden(name: str) -> bool:
    return (name.startswith((".", "~$")) and name != "..") or name in _SYSTEM_FOLDERS


def _on_disk(folder: str, prefix: str, ancestors: tuple[str, ...]) -> Iterator[File]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back up
        return
    if ancestors and not os.access(folder, os.R_OK | os.X_OK):
        say(f"The folder {readable(folder)} cannot be opened, and was passed over.")
        return
    for entry in os.scandir(folder):
        name = prefix + readable(entry.name)
        if entry.is_dir():
            if not _is_hidden(entry.name):
                yield from _on_disk(entry.path, f"{name}/", (*ancestors, real))
        elif entry.is_file():
            status = entry.stat()
            yield File(file_at(entry.path).uri, name, f"{status.st_size}-{status.st_mtime_ns}")
        elif entry.is_symlink() and not os.path.exists(entry.path):  # listed, so that it is rejected by name
            yield File(file_at(entry.path).uri, name)


def _in_bucket(folder: str) -> Iterator[File]:
    for path, info in filesystem(folder).find(folder, detail=True).items():
        if not path.endswith("/"):
            yield File(f"s3://{path}", f"s3://{path}"[len(folder) + 1 :], info["ETag"])


def _in_zip(location: str) -> Iterator[File]:
    with ExitStack() as stack:
        entries = [entry for entry in _open_zip(location, stack).infolist() if not entry.is_dir()]
    if sum(entry.file_size for entry in entries) > MAX_ARCHIVE_BYTES:
        raise MorelliError(
            f"{location} unpacks to more than {MAX_ARCHIVE_BYTES // 2**30} GiB. Split it, or use a folder."
        )
    for entry in entries:
        name = entry.filename
        with suppress(UnicodeError):  # macOS writes UTF-8 names without the flag that says so
            name = name if entry.flag_bits & 0x800 else name.encode("cp437").decode()
        name = name.replace("\\", "/").removeprefix("./")
        yield File(f"zip://{entry.filename}::{location}", name, f"{entry.file_size}-{entry.CRC}")


def _open_zip(location: str, stack: ExitStack) -> zipfile.ZipFile:
    try:
        return stack.enter_context(zipfile.ZipFile(stack.enter_context(filesystem(location).open(location, "rb"))))
    except zipfile.BadZipFile as error:
        raise MorelliError(f"{location} is not a whole zip file. Download or copy it again.") from error


class Originals(ExitStack):
    """Reads files by URI, and keeps zips and connections open from one to the next."""

    def __init__(self, allowed_hosts: Sequence[str] = ()) -> None:
        super().__init__()
        self.allowed_hosts = allowed_hosts
        self.zips: dict[str, zipfile.ZipFile] = {}
        self.downloader: Downloader | None = None

    @contextmanager
    def fetch(self, uri: str) -> Iterator[bytes | Path]:
        """A file's content, or a local path to it. Raises ImageError or FetchError."""
        with ExitStack() as stack:
            try:
                content = self._fetch(uri, stack)
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # RuntimeError: it has a password
                raise ImageError(f"it cannot be unpacked from the zip ({error})") from error
            except OSError as error:
                raise FetchError(f"it cannot be read ({error.strerror or error})") from error
            yield content

    def _fetch(self, uri: str, stack: ExitStack) -> bytes | Path:
        if is_url(uri):
            from morelli.collection.downloads import Downloader

            self.downloader = self.downloader or self.enter_context(Downloader(self.allowed_hosts))
            return self.downloader.download(uri)
        if uri.startswith("zip://"):
            member, _, location = uri.removeprefix("zip://").rpartition("::")
            if location not in self.zips:
                self.zips[location] = _open_zip(location, self)
            size = _checked(self.zips[location].getinfo(member).file_size)
            return _spool(stack.enter_context(self.zips[location].open(member)), size, stack)
        if uri.startswith("s3://"):
            file = stack.enter_context(filesystem(uri).open(uri, "rb"))
            return _spool(file, _checked(file.size), stack)
        path = local_path(uri)
        assert path
        with path.open("rb") as file:
            return file.read() if _checked(path.stat().st_size) <= MAX_IN_MEMORY_BYTES else path


def _checked(size: int) -> int:
    if size > MAX_FILE_BYTES:
        raise ImageTooLarge(f"the file is over the limit of {MAX_FILE_BYTES // 2**30} GiB")
    return size


def _spool(file: IO[bytes], size: int, stack: ExitStack) -> bytes | Path:
    if size <= MAX_IN_MEMORY_BYTES:
        return file.read(size)
    path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "original"
    with path.open("wb") as copy:
        shutil.copyfileobj(file, copy)
    return path
