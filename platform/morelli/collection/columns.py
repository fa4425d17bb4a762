"""Which column of a catalog holds which field."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from morelli.collection.images import is_image_name
from morelli.collection.works import FIELDS, SPLIT_NAMES, Catalog
from morelli.errors import MorelliError

# In order of preference. Case, accents, spaces and punctuation do not matter.
USUAL_HEADERS = {
    "id": "accession number, accession no, acc no, accession, object number, object no, inventory number, "
    "inventory no, inv no, main reference number, inventarnummer, objectnummer, numero d'inventaire, id, "
    "identifier, object id, work id, artwork id",
    "image": "image, image file, image path, image filename, image name, filename, file, file path, path, images, "
    "image url, primary image, image link, iiif url, iiif, photo, picture, bild, thumbnail url",
    "title": "title, object title, artwork title, work title, titel, titre, titolo, titulo",
    "description": "description, label text, caption, beschreibung, beschrijving",
    "author": "author, artist, artist name, artist display name, artist title, creator, creator name, maker, "
    "primary maker, painter, artists, artist/maker, kunstler, kunstenaar, auteur, artiste, autor, autore",
    "type": "type, genre, artwork type, artwork type title, object type, work type, classification, object name, "
    "class, label, category",
    "school": "school, schule, ecole, culture, artist nationality, nationality",
    "timeframe": "timeframe",
    "date": "date, object date, date text, date display, display date, date created, creation date, "
    "production date, date made, dated, year, datierung, datering",
    "technique": "technique, medium, medium display, materials and techniques, materials, material, technik",
    "split": "split, subset, partition",
}
# Columns that keep "Workshop of" or "after" apart from the name.
QUALIFIER_HEADERS = "artist prefix, artist suffix, artist role, creator role, attribution qualifier, creator qualifier"
ROWS_TO_SAMPLE = 200
_NO_FILE = re.compile(r"yes|no|y|n|x|true|false|ja|nein|oui|non|.*\d ?(?:cm|mm|in\.?)\)?", re.IGNORECASE)


@lru_cache(maxsize=4096)
def header_key(header: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", header).casefold()))


_USUAL = {field: [header_key(header) for header in headers.split(",")] for field, headers in USUAL_HEADERS.items()}
_FIELD_OF = {key: field for field, keys in _USUAL.items() for key in keys}
_QUALIFIERS = {header_key(header) for header in QUALIFIER_HEADERS.split(",")}


def header_score(cells: Sequence[str], named: Sequence[str]) -> int:
    """How much a row looks like the header: the number of fields, and of columns `named` by the user, in it."""
    keys = {header_key(cell[:80]) for cell in cells}
    return len(
        {_FIELD_OF[key] for key in keys if key in _FIELD_OF} | (keys & {header_key(name) for name in named} - {""})
    )


def parse_overrides(overrides: Sequence[str]) -> dict[str, str]:
    parsed = {}
    for override in overrides:
        name, equals, header = override.partition("=")
        key = header_key(name)
        field = key if key in USUAL_HEADERS else _FIELD_OF.get(key)
        if not equals or field is None:
            raise MorelliError(
                f"--column {override}: write FIELD=HEADER, where FIELD is one of {', '.join(USUAL_HEADERS)}."
            )
        parsed[field] = header.strip()
    return parsed


def find_column(catalog: Catalog, header: str) -> int:
    if header in catalog.headers:
        return catalog.headers.index(header)
    for index, candidate in enumerate(catalog.headers):
        if header_key(candidate) == header_key(header):
            return index
    raise MorelliError(f"{catalog.name} has no column {header!r}. Its columns are: {', '.join(catalog.headers)}.")


def map_columns(catalog: Catalog, overrides: Mapping[str, str]) -> dict[str, int]:
    """The column of each field that the catalog has. One that holds values goes before an empty one."""
    columns = {field: find_column(catalog, header) for field, header in overrides.items() if header}
    keys = [header_key(header) for header in catalog.headers]
    taken = set(columns.values())
    for field, usual in _USUAL.items():
        accepted = [*usual, *(f"{key}1" for key in usual)] if field == "image" else usual
        found = [index for key in accepted for index, other in enumerate(keys) if other == key and index not in taken]
        found = [index for index in found if _may_hold(field, _sample(catalog, index))]
        if found and field not in overrides:
            columns[field] = next((index for index in found if any(row.cells[index] for row in catalog.rows)), found[0])
    if "image" not in columns and "image" not in overrides and (index := _column_of_images(catalog)) is not None:
        columns["image"] = index
    return {field: columns[field] for field in FIELDS if field in columns}


def _sample(catalog: Catalog, index: int) -> list[str]:
    return [cell for row in catalog.rows[:ROWS_TO_SAMPLE] if (cell := row.cells[index].strip())]


def _may_hold(field: str, cells: Sequence[str]) -> bool:
    """A header can mislead: a Subset of "Prints" is no split, and an Image of "30 x 40 cm" or "Yes" no file."""
    if field == "split":
        return not cells or any(cell.casefold() in SPLIT_NAMES for cell in cells)
    return field != "image" or sum(bool(_NO_FILE.fullmatch(cell)) for cell in cells) <= len(cells) / 2


def _column_of_images(catalog: Catalog) -> int | None:
    for index in range(len(catalog.headers)):
        cells = _sample(catalog, index)
        if sum(map(is_image_name, cells)) > len(cells) / 2:
            return index
    return None


def image_columns(catalog: Catalog, first: int) -> list[int]:
    """The image column and its numbered fellows: Image, Image 2, Image 3."""
    stems = [header_key(header).rstrip("0123456789") for header in catalog.headers]
    return [first, *(index for index, stem in enumerate(stems) if stem and stem == stems[first] and index != first)]


def qualifier_columns(catalog: Catalog) -> list[int]:
    return [index for index, header in enumerate(catalog.headers) if header_key(header) in _QUALIFIERS]


def field_name(header: str) -> str:
    """The name that a column of the user's has as a field: "Object Name" is object_name."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", header).casefold())) or "column"
