"""Finding the files that a catalog's row means.

A row is only ever matched against the listing of the folder that the user pointed at, so a catalog cannot make Morelli
read any other file.
"""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from urllib.parse import quote, unquote

from morelli.collection.images import is_image_name
from morelli.collection.locations import is_url
from morelli.collection.works import File

_BETWEEN_URLS = re.compile(r"[|\n]|[;,\s]+(?=https?://)", re.IGNORECASE)
_BETWEEN_PATHS = re.compile(r"[|;\n]|(?<=\.[A-Za-z]{3}),|(?<=\.[A-Za-z]{4}),")
_TOKEN = re.compile(r"[^\W_]+")


class NoImage(LookupError):
    """Its message is the reason."""


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if is_image_name(name) else name


class ImageFinder:
    """Finds images by the path or URL in a cell."""

    def __init__(self, folder: str, files: Sequence[File]) -> None:
        self.folder = folder
        self.by_name = {file.name: file for file in files}
        self.by_stem: dict[str, list[File]] = defaultdict(list)
        for file in files:
            if is_image_name(file.name) or "." not in file.name:
                self.by_stem[_fold(_stem(file.name.rpartition("/")[2]))].append(file)
        self.by_tail: dict[str, dict[str, list[File]]] = {}
        self.ignores_folders = False

    def allow_moved_folder(self, names: Iterable[str]) -> None:
        """If no path of a catalog's leads to a file, its images have moved, and a file's name alone may find it."""
        self.ignores_folders = False
        self.ignores_folders = bool(self.by_stem) and not any(
            name in self.by_name or self._matches(name) for name in names
        )

    def found(self, names: Iterable[str]) -> set[File]:
        files = set()
        for name in names:
            with suppress(NoImage):
                files.add(self.find(name))
        return files

    def names(self, cell: str, beside: str) -> list[str]:
        """The one or several images that a cell names. `beside` is the catalog's own place in the folder."""
        cell = cell.strip()
        if f"{beside}/{cell}" in self.by_name:
            return [f"{beside}/{cell}"]
        if cell in self.by_name or (_BETWEEN_PATHS.search(cell) and not is_url(cell) and self._matches(cell)):
            return [cell]
        return [
            name.strip() for name in (_BETWEEN_URLS if is_url(cell) else _BETWEEN_PATHS).split(cell) if name.strip()
        ]

    def find(self, name: str) -> File:
        if is_url(name):
            return File(name, name)
        if is_url(self.folder):
            pattern = self.folder if "{}" in self.folder else self.folder.rstrip("/") + "/{}"
            return File(pattern.replace("{}", quote(name)), name)
        if name in self.by_name:
            return self.by_name[name]
        matches = self._matches(name) or self._matches(unquote(name))
        if len(matches) > 1:
            raise NoImage(f"it could be {matches[0].name} or {matches[1].name}; give its whole path")
        if not matches:
            raise NoImage(f"no such file in {self.folder}")
        return matches[0]

    def _matches(self, name: str) -> list[File]:
        """Files whose path ends as `name` does, in any case. Failing those, the same picture in another format."""
        path = posixpath.normpath(_fold(name).replace("\\", "/"))
        path = path.rpartition("/")[2] if self.ignores_folders else path
        tails = self._tails(_stem(path.rpartition("/")[2]))
        is_absolute = path.startswith("/") or ":/" in path
        for wanted in (path, _stem(path)):
            if wanted in tails:
                return [file for file in tails[wanted] if _fold(file.name) == wanted] or tails[wanted]
            parts = wanted.split("/")
            # A path on the machine that made the export: its end may be a path below the folder.
            for tail in ("/".join(parts[start:]) for start in range(1, len(parts) if is_absolute else 0)):
                if found := [
                    file for file in tails.get(tail, ()) if tail in (_fold(file.name), _stem(_fold(file.name)))
                ]:
                    return found
        return []

    def _tails(self, stem: str) -> dict[str, list[File]]:
        """The files of one stem, by every ending of their paths."""
        if stem not in self.by_stem:
            return {}
        if stem not in self.by_tail:
            tails = self.by_tail[stem] = defaultdict(list)
            for file in self.by_stem[stem]:
                parts = _fold(f"{self.folder}/{file.name}").split("/")
                for tail in ("/".join(parts[start:]) for start in range(len(parts))):
                    for spelling in {tail, _stem(tail)}:
                        tails[spelling].append(file)
        return self.by_tail[stem]


def match_accession_numbers(numbers: Iterable[str], files: Sequence[File]) -> dict[str, list[File]]:
    """The images named after each number, whatever stands for its dots, the one without a view's suffix first.

    1979.486.1 has 1979_486_1.jpg, 1979.486.1_2.tif, "1979.486.1 verso.jpg" and 1979.486.1/front.jpg. It does not have
    1979.486.10.jpg, nor 1979.486.1.2.jpg, which are other objects.
    """
    by_key: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for number in dict.fromkeys(numbers):
        by_key[_key(number)].append(number)
    ranked: dict[str, list[tuple[int, File]]] = defaultdict(list)
    for file in files:
        if is_image_name(file.name):
            for rank, reading in enumerate(_readings(file.name)):
                candidates = by_key.get(_key(reading), [])
                if len(candidates) > 1:  # 007 and 7 are both in the catalog
                    candidates = [number for number in candidates if _fold(number) == _fold(reading)]
                if len(candidates) == 1 and _key(reading):
                    ranked[candidates[0]].append((min(rank, 1), file))
                    break
    return {number: [file for _, file in sorted(found)] for number, found in ranked.items()}


def _key(number: str) -> tuple[str, ...]:
    return tuple(token.lstrip("0") or "0" for token in _TOKEN.findall(_fold(number)))


def _readings(path: str) -> Iterable[str]:
    """What a file's accession number could be, the longest first."""
    folder, _, name = path.rpartition("/")
    stem = _stem(name)
    yield stem
    for gap in reversed(list(re.finditer(r"[-_ .]+\(?", stem))):
        number, view = stem[: gap.start()], stem[gap.end() :]
        # Digits are a view only if they are few, and set off by a mark that the number itself does not use.
        is_counter = len(view) <= 2 and not set(gap[0]) & {".", *number}
        if is_counter or "(" in gap[0] or re.match(r"[^\W\d_]{3}", view):
            yield number
    yield folder.rpartition("/")[2]
