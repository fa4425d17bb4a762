"""Telling what kind of source a location is, and reading it. Nothing is decoded or written here."""

import gc
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from morelli.collection import catalogs, columns
from morelli.collection.images import is_image_name
from morelli.collection.locations import Originals, file_at, is_folder, is_url, list_files
from morelli.collection.matching import ImageFinder
from morelli.collection.rows import RowReader, Source, settle_labels
from morelli.collection.techniques import MediaSet
from morelli.collection.works import SPLIT_NAMES, SUGGESTED_BY, Catalog, File, Problem, Row, SourceOptions, Split
from morelli.errors import FetchError, ImageError, MorelliError
from morelli.store.files import absolute, filesystem

MOST_CATALOGS = 20  # more tables than this beside the images are one for each image
OWN_HEADERS = {SUGGESTED_BY, "catalog says", "other id", "embedding"}  # of the tables that Morelli writes
NO_CLASS = {"unlabelled", "unlabeled", "unsorted", "uncatalogued", "uncategorized", "uncategorised", "unclassified"}


@contextmanager
def without_collector() -> Iterator[None]:
    """Rows form no cycles, yet Python's collector would walk all of them again and again as they pile up."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@without_collector()
def read_source(location: str | os.PathLike[str], options: SourceOptions) -> Source:
    source = Source(absolute(location))
    if is_folder(source.location):
        folder, files = source.location, list_files(source.location)
        tables = _catalogs_among(files, options, source.notes)
    elif is_image_name(source.location):
        raise MorelliError(f"{source.location} is one image. Name its folder, or a catalog.")
    else:
        catalogs.check_size(source.location, filesystem(source.location).size(source.location))
        folder, files = source.location.rpartition("/")[0] or "/", None
        tables = [(_read(file_at(source.location), options), None)]
    if options.images:
        folder, files = (options.images, []) if is_url(options.images) else (absolute(options.images), None)
    if files is None:
        if not is_folder(folder):
            raise MorelliError(f"--images {folder} is neither a folder nor a zip.")
        files = list_files(folder)
    if not tables:
        table = _from_folders(files, source)
        tables, options = [(table, None)], _for_folders(table, options, source)
    finder = ImageFinder(folder, files)
    for catalog, split in tables:
        RowReader(source, catalog, options, split).read(finder, files)
    _account_for_images(source, folder, files)
    settle_labels(source)
    return source


def _named_headers(options: SourceOptions) -> list[str]:
    return [*columns.parse_overrides(options.column).values(), *options.attribute, *options.publish]


def _read(file: File, options: SourceOptions) -> Catalog:
    try:
        with Originals() as originals, originals.fetch(file.uri) as content:
            catalogs.check_size(file.name, content.stat().st_size if isinstance(content, Path) else len(content))
            data = content.read_bytes() if isinstance(content, Path) else content
    except (ImageError, FetchError) as error:
        raise MorelliError(f"{file.name}: {error}.") from error
    catalog = catalogs.read_catalog(file.name, data, options, _named_headers(options))
    if not catalog.rows:
        raise catalogs.NotACatalog(f"{file.name} has a header and no rows.")
    return catalog


def _catalogs_among(
    files: Sequence[File], options: SourceOptions, notes: list[str]
) -> list[tuple[Catalog, Split | None]]:
    """A folder's own catalog: one file, or one for each split, as SemArt has."""
    tables = [file for file in files if file.name.lower().endswith(catalogs.SUFFIXES)]
    depth = min((file.name.count("/") for file in tables), default=0)
    tables = [file for file in tables if file.name.count("/") == depth]
    if len(tables) > MOST_CATALOGS:
        notes.append(
            f"{len(tables):,} tables, such as {tables[0].name}, were passed over. To read one, name it as the source."
        )
        return []
    by_split = [file for file in tables if _split_of(file.name)]
    splits = [_split_of(file.name) for file in by_split]
    if len(splits) > 1 and "train" in splits and len(set(splits)) == len(splits):
        notes += [
            f"{file.name} was passed over: each split has its own table." for file in tables if file not in by_split
        ]
        by_split.sort(key=lambda file: list(SPLIT_NAMES.values()).index(_split_of(file.name) or "train"))
        return [(_read(file, options), _split_of(file.name)) for file in by_split]
    found = []
    for file in tables:
        try:
            catalog = _read(file, options)
            if not {"id", "image"} & columns.map_columns(catalog, {}).keys() and not (
                options.column and columns.header_score(catalog.headers, _named_headers(options)) > 0
            ):
                raise catalogs.NotACatalog(f"{file.name} has no column of images or accession numbers; see --column.")
            if OWN_HEADERS & set(catalog.headers):
                raise catalogs.NotACatalog(f"{file.name} is Morelli's own output.")
            if len(catalog.rows) == 1 and "image" not in columns.map_columns(catalog, {}):
                raise catalogs.NotACatalog(f"{file.name} holds one record, and names no image.")
            found.append(catalog)
        except catalogs.NotACatalog as reason:
            notes.append(f"Not read as the catalog: {reason}")
    if len(found) > 1:
        names = ", ".join(catalog.name for catalog in found)
        raise MorelliError(f"This folder has several catalogs: {names}. Name the one to read as the source.")
    return [(catalog, None) for catalog in found]


def _split_of(name: str) -> Split | None:
    """From the table's name, or else its folder's: semart_val.csv, val/metadata.csv."""
    folder, _, stem = name.lower().rpartition(".")[0].rpartition("/")
    words = [*re.findall(r"[a-z]+", stem), folder.rpartition("/")[2]]
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


def _from_folders(files: Sequence[File], source: Source) -> Catalog:
    """A catalog for a folder that has none: each image, the split folder that it is in, and its class folder."""
    images = [file for file in files if is_image_name(file.name)]
    if not images:
        raise MorelliError(" ".join([f"{source.location} holds neither images nor a catalog.", *source.notes]))
    if others := [file.name for file in files if not is_image_name(file.name)]:
        source.notes.append(f"{len(others):,} files are not images and were passed over, such as {others[0]}.")
    paths = [file.name.split("/")[:-1] for file in images]
    splits = [next((part for part in path if part.lower() in SPLIT_NAMES), "") for path in paths]
    paths = [[part for part in path if part != split] for path, split in zip(paths, splits, strict=True)]
    levels = (set(level) for level in zip(*filter(None, paths), strict=False))
    shared = len(list(takewhile(lambda level: len(level) == 1, levels)))  # the folder that a zip unpacks to is no class
    table = {
        "image": [file.name for file in images],
        "folder": [
            "".join(part for part in path[shared : shared + 1] if part.lower() not in NO_CLASS) for path in paths
        ],
        "split": splits,
    }
    table = {header: cells for header, cells in table.items() if any(cells)}
    rows = [Row(number, list(cells)) for number, cells in enumerate(zip(*table.values(), strict=True), start=1)]
    return Catalog("the folder", list(table), rows)


def _for_folders(table: Catalog, options: SourceOptions, source: Source) -> SourceOptions:
    if "folder" not in table.headers or "folder" in map(columns.header_key, _named_headers(options)):
        return options
    names = {row.cells[table.headers.index("folder")] for row in table.rows} - {""}
    field = "technique" if all(MediaSet().read(name).main for name in names) else "type"
    if field in columns.parse_overrides(options.column):
        return options
    source.notes.append(
        f"Folder names are read as the {field}. For another field, pass --column author=folder or the like."
    )
    return options.model_copy(update={"column": (*options.column, f"{field}=folder")})


def _account_for_images(source: Source, folder: str, files: Sequence[File]) -> None:
    """List each work that has no image, and count the images that have no work."""
    if not source.has_images:  # one note says it, and the rows' own problems stay visible
        source.problems = [problem for problem in source.problems if not problem.reason.startswith("no such file")]
        by = "the names in" if "image" in source.columns else "the accession numbers in"
        column = source.columns.get("image") or source.columns["id"]
        source.notes.append(
            f"No file in {folder} matches {by} the column {column!r}. Name the images' folder with --images, or "
            "their column with --column image=HEADER."
        )
        return
    reported = {(problem.catalog, problem.row) for problem in source.problems}
    for work in [work for work in source.works.values() if not work.images]:
        del source.works[work.id]
        if (work.catalog, work.row) not in reported:
            reason = f"it names no image, and no file in {folder} is named after its accession number"
            source.problems.append(Problem(reason=reason, id=work.id, catalog=work.catalog, row=work.row))
    used = {image.uri for work in source.works.values() for image in work.images}
    if unused := [file.name for file in files if file.uri not in used and is_image_name(file.name)]:
        source.notes.append(f"{len(unused):,} images in {folder} belong to no usable row, such as {unused[0]}.")
