"""Cells as labels: which are missing, which are the same, and which are classes."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from morelli.collection.works import ATTRIBUTES, FIELDS
from morelli.store.manifest import Record

MISSING = -1  # no label: left out of the loss and of every score
UNSEEN = -2  # a label that the model has no class for: left out of the loss, and scored as a mistake

_ENTITY = re.compile(r"&#?\w{1,32};")
_TAG = re.compile(r"</?(?:a|b|i|u|em|strong|span|sup|sub|(p|br|div|li|ul))(?:\s[^<>]*)?/?>", re.IGNORECASE)
_NOTHING = re.compile(
    r"[\W_]*(?:|unknown|not known|unidentified|undetermined|unspecified|not recorded|not assigned|none|null|nan|n/?a"
    r"|n\.a|n\.d|tbd|unbekannt|inconnue?|onbekend)[\W_]*|#(?:ref!|value!|name\?|div/0!)"
)
_NO_NUMBER = re.compile(r"temp(?:orary)?|no (?:number|no\.?|id)|unnumbered|unaccessioned|pending|s\. ?n\.?")
_WHO = r"(?:artist|artiste|author|creator|maker|painter|master|photographer|kunstler|künstler)"
_NAMELESS = r"(?:unknown|not known|unidentified|unattributed|anon(?:ymous|yme?|iem|imo)?|anónimo|inconnu|unbekannter)"
_NOBODY = re.compile(rf"\W*(?:{_WHO}\W+)?{_NAMELESS}(?:\W+{_WHO})?(?:\(?s\)?)?\W*")
_NOT_BY_THEM = re.compile(
    r"\b(?:after|workshop|studio|circle|follower|school|manner|style|imitator|pupil|copy|attributed|possibly|probably"
    r"|formerly|pseudo)\b",
    re.IGNORECASE,
)


def clean_text(cell: str, keep_lines: bool = False) -> str:
    """A cell without the markup and the stray spacing that exports leave in it."""
    cell = cell.replace("\0", "")
    if "<" in cell:
        cell = _TAG.sub(lambda tag: "\n" if tag[1] else "", cell)
    if "&" in cell:
        cell = _ENTITY.sub(lambda entity: html.unescape(entity[0]), cell)
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", re.sub("[\u200b\ufeff\u00ad]", "", cell))
    if keep_lines:
        return "\n".join(filter(None, (" ".join(line.split()) for line in cell.splitlines())))
    return " ".join(cell.split())


@lru_cache(maxsize=2**16)
def label_key(label: str) -> str:
    """The same for labels that differ only in case, spacing, Unicode form, a final period, or the shape of a dash."""
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", label).casefold())
    return "".join(re.sub("[\u2010-\u2015\u2212]", "-", text.replace("’", "'")).split()).rstrip(".")


@lru_cache(maxsize=2**16)
def is_missing(label: str, attribute: str) -> bool:
    """Whether a cell says only that nobody knows. "Unknown Master, Italian" says more, and is a label."""
    text = label.casefold()
    if text == "none":  # of a column such as Damage, that is an answer
        return attribute in FIELDS
    return bool(_NOTHING.fullmatch(text) or (attribute == "author" and _NOBODY.fullmatch(text)))


def is_no_number(id: str) -> bool:
    """Not cached like a label: every row has another."""
    return bool(_NOTHING.fullmatch(id.casefold()) or _NO_NUMBER.fullmatch(id.casefold()))


def qualified(author: str, qualifiers: Iterable[str]) -> str:
    """An author together with any "Workshop of" or "after" from another column, since that is someone else."""
    words = [word for cell in qualifiers if _NOT_BY_THEM.search(word := clean_text(cell.partition("|")[0]))]
    return " ".join([*words, author])


def usual_spellings(labels: Iterable[str]) -> dict[str, str]:
    """For each label, the most frequent way in which its class is written."""
    counts = Counter(labels)
    usual: dict[str, str] = {}
    for label, _ in counts.most_common():
        usual.setdefault(label_key(label), label)
    return {label: usual[label_key(label)] for label in counts}


class Classes(Record):
    """The answers that a model can give for one attribute: its known labels, then perhaps Unknown for all others."""

    attribute: str
    known: tuple[str, ...]
    has_unknown: bool

    @classmethod
    def from_training(cls, attribute: str, labels: Iterable[str | None], min_works: int) -> "Classes":
        counts = Counter(filter(None, labels))
        known = tuple(sorted(label for label, count in counts.items() if count >= min_works))
        return cls(attribute=attribute, known=known, has_unknown=len(known) < len(counts))

    @property
    def count(self) -> int:
        return len(self.known) + self.has_unknown

    @property
    def names(self) -> list[str]:
        """Each class as a person sees it."""
        plural = f"{self.attribute}s" if self.attribute in ATTRIBUTES else f"values of {self.attribute}"
        rest = f"none of the {len(self.known):,} known {plural}" if len(self.known) > 1 else f"not {self.known[0]}"
        return [*self.known, rest][: self.count]

    def encode(self, labels: Sequence[str | None]) -> NDArray[np.int64]:
        index = {label_key(label): position for position, label in enumerate(self.known)}
        other = len(self.known) if self.has_unknown else UNSEEN
        return np.array([index.get(label_key(label), other) if label else MISSING for label in labels], dtype=np.int64)
