"""The text side of a pair: a title, a description and attributes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from morelli.collection.collection import column
from morelli.collection.labels import Classes


@dataclass(frozen=True)
class Text:
    title: str = ""
    description: str = ""
    attributes: Mapping[str, str | None] = field(default_factory=dict)


def texts_of(works: pa.Table, attributes: Sequence[str]) -> list[Text]:
    rows = zip(*(column(works, name) for name in ("title", "description", *attributes)), strict=True)
    return [
        Text(title or "", description or "", dict(zip(attributes, labels, strict=True)))
        for title, description, *labels in rows
    ]


def with_text(works: pa.Table) -> pa.Table:
    return works.filter(pa.array([bool(text.title or text.description) for text in texts_of(works, ())], pa.bool_()))


def labels_of(texts: Sequence[Text], classes: Classes) -> NDArray[np.int64]:
    return classes.encode([text.attributes.get(classes.attribute) for text in texts])
