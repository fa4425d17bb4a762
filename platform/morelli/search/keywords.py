"""Keyword matches, by SQLite's full-text index. Both sides are spelled in plain ASCII, so accents do not matter."""

import re
import sqlite3
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from anyascii import anyascii
from numpy.typing import NDArray

from morelli.collection.images import SUFFIXES

# A query need not have them to match, nor a record. They still count in a match of the whole field.
SMALL_WORDS = {"a", "an", "and", "at", "by", "for", "in", "of", "on", "the", "to", "with"}
SMALL_WORDS |= {"de", "du", "la", "le", "les", "das", "der", "die", "mit", "und", "van", "von"}
_IDEOGRAPH = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff]")


class Entry(NamedTuple):
    """What may be searched of one work."""

    numbers: tuple[str, ...]  # its id, and its file's name
    title: str
    author: str
    rest: str


@dataclass(frozen=True)
class Matches:
    """The numbers of the entries, by how they match. Each holds the one before."""

    whole: NDArray[np.int64]  # the query is the id, the file's name, the title or the author
    name: NDArray[np.int64]  # all its words are among those
    record: NDArray[np.int64]  # or anywhere in the entry


def words(text: str) -> list[str]:
    """Letters and digits part, as in NG1234. An ideograph is a word by itself, and keeps its code: many sound alike."""
    spelled = anyascii(_IDEOGRAPH.sub(lambda sign: f" \x01{ord(sign[0])} ", text)).lower().replace("'", "")
    return [word.replace("\x01", "u") for word in re.findall("\x01?[0-9]+|[a-z]+", spelled)]


def needed_words(query: str) -> list[str]:
    found = dict.fromkeys(words(query))
    return [word for word in found if word not in SMALL_WORDS and f".{word}" not in SUFFIXES] or list(found)


def _both(text: str) -> str:
    return " ".join(dict.fromkeys([text, re.sub("['’]", " ", text)]))


def _whole(text: str) -> str:
    """All of a field as one token, so that 1979.486 is not 1979.486.1, and 1.23 not 12.3."""
    return "0x0".join(words(text))


class Keywords:
    def __init__(self, data: bytes | None = None) -> None:
        self.database, self.lock = sqlite3.connect(":memory:", check_same_thread=False), threading.Lock()
        if data:
            self.database.deserialize(data)
        else:
            self.database.execute(
                "CREATE VIRTUAL TABLE entries USING fts5(whole, name, rest, content='', detail=column)"
            )

    def add(self, entries: Iterable[tuple[int, Entry]]) -> None:
        def columns(entry: Entry) -> Iterable[str]:
            names = [*entry.numbers, entry.title, entry.author]
            # With and without apostrophes, for O'Keeffe and for Night's Dream.
            named = [word for word in words(_both(" ".join(names))) if f".{word}" not in SUFFIXES]
            turned = " ".join(reversed(entry.author.split(",")))  # "VERMEER, Johannes" as people say it
            return map(" ".join, (map(_whole, [*names, turned]), named, words(_both(entry.rest))))

        with self.database:
            rows = ((number, *columns(entry)) for number, entry in entries)
            self.database.executemany("INSERT INTO entries(rowid, whole, name, rest) VALUES (?, ?, ?, ?)", rows)

    def match(self, query: str) -> Matches:
        """Only letters and digits reach SQLite, in quotes, so nothing in a query is an operator."""
        needed = " ".join(f'"{word}"' for word in needed_words(query))
        expressions: Mapping[str, str] = {
            "whole": f'whole: "{_whole(query)}"',
            "name": f"name: ({needed})",
            "record": f"{{name rest}}: ({needed})",
        }
        return Matches(**{kind: self._numbers(text if needed else '""') for kind, text in expressions.items()})

    def _numbers(self, expression: str) -> NDArray[np.int64]:
        with self.lock:
            rows = self.database.execute("SELECT rowid FROM entries WHERE entries MATCH ?", [expression])
            return np.fromiter((number for (number,) in rows), np.int64)

    def to_bytes(self) -> bytes:
        return self.database.serialize()
