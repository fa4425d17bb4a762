"""From a catalog's rows to works."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from morelli.collection import columns, dates, labels
from morelli.collection.matching import ImageFinder, NoImage, match_accession_numbers
from morelli.collection.techniques import MediaSet
from morelli.collection.works import (
    ATTRIBUTES,
    FIELDS,
    SPLIT_NAMES,
    Catalog,
    File,
    Problem,
    Row,
    SourceOptions,
    Split,
    Work,
)
from morelli.errors import MorelliError


@dataclass
class Source:
    """A source as Morelli reads it, before any image is opened."""

    location: str
    catalogs: list[Catalog] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # field to header
    attributes: list[str] = field(default_factory=list)
    published: list[str] = field(default_factory=list)
    works: dict[str, Work] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def has_images(self) -> bool:
        return any(work.images for work in self.works.values())


class RowReader:
    """Adds one catalog's works to a source."""

    def __init__(self, source: Source, catalog: Catalog, options: SourceOptions, split: Split | None = None) -> None:
        self.source, self.catalog, self.split = source, catalog, split
        self.column_of = columns.map_columns(catalog, columns.parse_overrides(options.column))
        if not {"image", "id"} & self.column_of.keys():
            raise MorelliError(
                f"{catalog.name} has no column of images or accession numbers among: {', '.join(catalog.headers)}. "
                "Name one with --column image=HEADER or --column id=HEADER."
            )
        learned, published = [self._field(name) for name in options.attribute], map(self._field, options.publish)
        if unlearnable := {"id", "image", "split"} & set(learned):
            raise MorelliError(f"--attribute: {unlearnable.pop()} is not a label that can be learned.")
        source.published = [name for name in published if name not in FIELDS]
        source.attributes = list(dict.fromkeys([*ATTRIBUTES, *learned]))
        source.columns |= {name: catalog.headers[index] for name, index in self.column_of.items()}
        self.text_columns = {name: at for name, at in self.column_of.items() if name not in ("id", "image", "split")}
        self.qualifiers = columns.qualifier_columns(catalog)

    def _field(self, header: str) -> str:
        """The field that a header stands for, which is a new one unless that column is a standard field already."""
        if header in self.column_of and header not in self.catalog.headers:
            return header
        index = columns.find_column(self.catalog, header)
        name = next((name for name, at in self.column_of.items() if at == index), None)
        if name is None:
            name = columns.field_name(self.catalog.headers[index])
            name = f"{name}_column" if name in FIELDS else name
            self.column_of[name] = index
        return name

    def read(self, finder: ImageFinder, files: Sequence[File]) -> None:
        source, rows = self.source, self.catalog.rows
        image_columns = (
            columns.image_columns(self.catalog, self.column_of["image"]) if "image" in self.column_of else []
        )
        beside = self.catalog.name.rpartition("/")[0]
        named = [[name for at in image_columns for name in finder.names(row.cells[at], beside)] for row in rows]
        finder.allow_moved_folder(name for names in named for name in names)
        by_number = {}
        if "id" in self.column_of and not all(named):
            taken = finder.found(name for names in named for name in names)
            by_number = match_accession_numbers(map(self._id, rows), [file for file in files if file not in taken])
        first_position = sum(len(catalog.rows) for catalog in source.catalogs)
        for position, (row, names) in enumerate(zip(rows, named, strict=True), start=first_position):
            if row.damage:
                self._reject(row, names[0] if names else None, row.damage)
            else:
                self._add(row, position, names, finder, by_number)
        source.catalogs.append(self.catalog)
        source.notes += self.catalog.notes

    def _id(self, row: Row) -> str:
        number = labels.clean_text(row.cells[self.column_of["id"]]) if "id" in self.column_of else ""
        return "" if labels.is_no_number(number) else number

    def _reject(self, row: Row, image: str | None, reason: str) -> None:
        where = {"id": self._id(row) or None, "catalog": self.catalog.name, "row": row.number}
        self.source.problems.append(Problem.model_validate({"image": image, "reason": reason, **where}))

    def _add(
        self, row: Row, position: int, names: list[str], finder: ImageFinder, by_number: Mapping[str, list[File]]
    ) -> None:
        number = self._id(row)
        split = row.cells[self.column_of["split"]].strip().casefold() if "split" in self.column_of else ""
        if split not in SPLIT_NAMES and not labels.is_missing(split, "split"):
            return self._reject(row, next(iter(names), None), f"its split is {split!r}, and not train, val or test")
        images = [] if names else list(by_number.get(number, ()))
        for name in names:
            try:
                images.append(finder.find(name))
            except NoImage as error:
                self._reject(row, name, str(error))
        if not (names or number):
            return self._reject(row, None, "it has neither an image nor an accession number")
        work = Work(
            id=number or (images[0].name if images else names[0]),
            images=list(dict.fromkeys(images)),
            fields=self._fields(row),
            split=SPLIT_NAMES.get(split, self.split),
            catalog=self.catalog.name,
            row=row.number,
            rows=[position],
        )
        earlier = self.source.works.setdefault(work.id, work)
        if earlier is not work and (reason := _merge(earlier, work, self.source.attributes)):
            self._reject(row, images[0].uri if images else None, reason)
        return None

    def _fields(self, row: Row) -> dict[str, str]:
        fields = {}
        for name, index in self.text_columns.items():
            text = labels.clean_text(row.cells[index], keep_lines=name == "description")
            if text and not (name in self.source.attributes and labels.is_missing(text, name)):
                fields[name] = text
        if self.qualifiers and "author" in fields:
            fields["author"] = labels.qualified(fields["author"], (row.cells[index] for index in self.qualifiers))
        if "technique" in fields and (medium := MediaSet().read(fields["technique"]).main):
            fields["medium"] = medium
        return fields


def _merge(work: Work, view: Work, attributes: Sequence[str]) -> str | None:
    """Add a further row with the same id to its work, or say why not."""
    titles = [labels.label_key(each.fields.get("title", "")) for each in (work, view)]
    if titles[0] not in titles[1] and titles[1] not in titles[0]:  # "Sun" and "Sun (detail)" are one work
        return f"row {work.row} of {work.catalog} has the same id but another title"
    for name in attributes:
        ours, theirs = work.fields.get(name), view.fields.get(name)
        if ours and theirs and labels.label_key(ours) != labels.label_key(theirs):
            return f"row {work.row} of {work.catalog} has the same id but another {name}"
    if work.split and view.split and work.split != view.split:
        return f"row {work.row} of {work.catalog} has the same id but another split"
    further = [image for image in view.images if image not in work.images]
    work.rows += view.rows
    if not further:
        return f"it repeats the work of row {work.row} of {work.catalog}"
    work.images += further
    work.fields = view.fields | work.fields
    work.split = work.split or view.split
    return None


def settle_labels(source: Source) -> None:
    """What needs the whole catalog: one spelling for each class, and timeframes from dates."""
    all_fields = [work.fields for work in source.works.values()]
    for name in source.attributes:
        usual = labels.usual_spellings(fields[name] for fields in all_fields if name in fields)
        for fields in all_fields:
            if name in fields:
                fields[name] = usual[fields[name]]
    given = Counter(fields["timeframe"] for fields in all_fields if "timeframe" in fields)
    undated = [fields for fields in all_fields if "timeframe" not in fields and "date" in fields]
    own = {labels.label_key(label): label for label in given}
    if (
        sum(count for label, count in given.items() if dates.is_half_century(labels.label_key(label)))
        < given.total() / 2
    ):
        if undated:
            source.notes.append("The catalog's timeframes are not half-centuries, so its empty ones stay empty.")
        return
    unread: Counter[str] = Counter()
    for fields in undated:
        if timeframe := dates.timeframe(fields["date"]):
            fields["timeframe"] = own.get(timeframe, timeframe)
        else:
            unread[fields["date"]] += 1
    if unread:
        examples = ", ".join(repr(date) for date, _ in unread.most_common(3))
        source.notes.append(
            f"{unread.total():,} dates lie in no one half-century and give no timeframe, such as {examples}."
        )
