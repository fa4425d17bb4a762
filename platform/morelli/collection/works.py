"""What reading a source gives: works, the rows that could not be used, and notes."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import Field

from morelli.store.manifest import Record

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
ATTRIBUTES = ("type", "school", "timeframe", "author")
TEXT_FIELDS = ("title", "description", "author", "type", "school", "timeframe", "date", "technique", "medium")
FIELDS = ("id", "image", *TEXT_FIELDS, "split")
SUGGESTED_BY = "suggested by"  # a header of the sheets that Morelli writes


class SourceOptions(Record):
    """How to read a source, where its own layout and headers do not say."""

    images: str | None = Field(
        None, description="The folder, zip or URL pattern of the images, if not beside the catalog."
    )
    column: tuple[str, ...] = Field((), description="FIELD=HEADER: read a field from this column. FIELD= reads none.")
    attribute: tuple[str, ...] = Field((), description="A further column to learn.")
    publish: tuple[str, ...] = Field((), description="A further column that HTTP answers may show.")
    encoding: str | None = Field(None, description="The catalog's text encoding, such as cp1250.")
    sheet: str | None = Field(None, description="The workbook's sheet that holds the catalog.")
    allow_host: tuple[str, ...] = Field((), description="A host on a private network that image URLs may name.")


class Problem(Record):
    """A row or an image that could not be used."""

    image: str | None = None
    reason: str
    id: str | None = None
    catalog: str | None = None
    row: int | None = None  # as a spreadsheet numbers it


class File(NamedTuple):
    uri: str
    name: str  # the path below the folder or zip that it was found in
    stamp: str = ""  # changes when the content does; a URL has none, and is fetched once


@dataclass(slots=True)
class Work:
    id: str
    images: list[File]  # the first is its main view
    fields: dict[str, str]
    split: Split | None
    catalog: str | None
    row: int | None
    rows: list[int] = field(default_factory=list)  # its positions among all the catalog's rows


class Row(NamedTuple):
    number: int
    cells: list[str]
    damage: str | None = None


@dataclass
class Catalog:
    """A table of the user's, as text."""

    name: str
    headers: list[str]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
