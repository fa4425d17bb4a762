"""Which of a collection's views a search may return."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from morelli.collection.collection import Collection, column
from morelli.collection.columns import field_name
from morelli.collection.dates import parse_years
from morelli.collection.labels import label_key
from morelli.errors import MorelliError
from morelli.search.keywords import words

Mask = NDArray[np.bool_]
Wanted = Mapping[str, str | int | Iterable[str | int]]


@dataclass(frozen=True)
class Filters:
    where: Wanted = field(default_factory=dict)  # a work needs one of the values of each field
    since: int | None = None
    until: int | None = None

    def check(self, collection: Collection) -> None:
        fields = [name for name in collection.public_fields if name not in ("image", "description")]
        if unknown := [name for name in self.where if field_name(name) not in fields]:
            raise MorelliError(f"Cannot filter by {unknown[0][:100]!r}. The published fields are: {', '.join(fields)}.")
        if self.since is not None and self.until is not None and self.since > self.until:
            raise MorelliError(f"The range of years is empty: {self.since} is after {self.until}.")


def wanted_from(pairs: Iterable[str]) -> Wanted:
    wanted: dict[str, list[str]] = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals:
            raise MorelliError(f"Cannot filter by {name[:100]!r}: write FIELD=VALUE, such as school=Dutch.")
        wanted.setdefault(name, []).append(value)
    return wanted


class Sieve:
    def __init__(self, collection: Collection) -> None:
        self.collection, self.views = collection, collection.views
        self._encoded: dict[str, tuple[dict[str, list[int]], pa.DictionaryArray]] = {}

    def allowed(self, filters: Filters, notes: list[str]) -> Mask:
        filters.check(self.collection)
        mask = np.ones(len(self.views), np.bool_)
        for name, values in filters.where.items():
            mask &= self._having(
                field_name(name), list(map(str, [values] if isinstance(values, str | int) else values)), notes
            )
        if filters.since is not None or filters.until is not None:
            mask &= self._dated(filters.since, filters.until, notes)
        if not mask.any() and not notes:
            notes.append("No work passes all the filters.")
        return mask

    def _having(self, name: str, values: list[str], notes: list[str]) -> Mask:
        if name not in self._encoded:
            encoded = pc.dictionary_encode(self.views[name].fill_null("").combine_chunks())
            codes_of: dict[str, list[int]] = {}
            for code, label in enumerate(encoded.dictionary.to_pylist()):
                codes_of.setdefault(label_key(label), []).append(code)
            self._encoded[name] = codes_of, encoded
        codes_of, encoded = self._encoded[name]
        for value in (value for value in values if label_key(value) not in codes_of):
            hint = "" if notes else _hint(value, encoded.dictionary.to_pylist())  # it reads every label, so only once
            notes.append(f"No work has the {name} {value!r}.{hint}")
        return np.isin(encoded.indices, [code for value in values for code in codes_of.get(label_key(value), ())])

    def _dated(self, since: int | None, until: int | None, notes: list[str]) -> Mask:
        """Works whose years overlap the range."""
        first, last = self._years
        if undated := int((np.isnan(first) & (self.views["_view"].to_numpy() == 0)).sum()):
            notes.append(f"{undated:,} works have no date that could be read, and are left out.")
        return np.asarray(
            (last >= (-np.inf if since is None else since)) & (first <= (np.inf if until is None else until))
        )

    @cached_property
    def _years(self) -> NDArray[np.float32]:
        cells = zip(column(self.views, "date"), column(self.views, "timeframe"), strict=True)
        spans = [parse_years(date or "") or parse_years(period or "") or (np.nan, np.nan) for date, period in cells]
        return np.array(spans, np.float32).T


def _hint(value: str, labels: list[str]) -> str:
    wanted = set(words(value))
    close = [label for label in labels if wanted and wanted <= set(words(label))][:3]
    close = close or difflib.get_close_matches(value[:100], labels)
    return f" Close to it: {'; '.join(close)}." if close else ""
