"""`inspect`: how a source would be read, without Ray and without writing anything."""

import os
from collections import Counter
from typing import Any

from morelli.collection.sources import read_source, without_collector
from morelli.collection.works import FIELDS, Problem, SourceOptions
from morelli.store.manifest import Record


class Inspection(Record):
    columns: dict[str, str]  # field to header
    private_columns: list[str]
    works: list[dict[str, Any]]
    classes: dict[str, dict[str, int]]  # works for each label of each attribute, the most frequent first
    problems: list[Problem]
    notes: list[str]


@without_collector()
def inspect(source: str | os.PathLike[str], **options: Any) -> Inspection:
    """Read a source as `ingest` would, short of opening its images. `options` are those of SourceOptions."""
    read = read_source(source, SourceOptions.checked(options))
    works = read.works.values()
    public = {header for name, header in read.columns.items() if name in FIELDS or name in read.published}
    classes = {name: Counter(work.fields[name] for work in works if name in work.fields) for name in read.attributes}
    return Inspection.model_construct(
        columns=read.columns,
        private_columns=[header for header in read.catalogs[0].headers if header not in public],
        works=[
            {
                "id": work.id,
                "image": work.images[0].uri if work.images else None,
                "images": [image.uri for image in work.images],
                **work.fields,
                "split": work.split,
                "row": work.row,
            }
            for work in works
        ],
        classes={name: dict(counts.most_common()) for name, counts in classes.items() if counts},
        problems=read.problems,
        notes=read.notes,
    )
