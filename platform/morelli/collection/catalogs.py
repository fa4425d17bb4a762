"""A catalog file of any format as one table of text, with its header found and its damaged rows marked."""

import datetime
import io
import json
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from morelli.collection.columns import header_key, header_score
from morelli.collection.delimited import ROWS_BEFORE_HEADER, mark_torn_rows, read_delimited
from morelli.collection.images import is_image_name
from morelli.collection.works import SUGGESTED_BY, Catalog, Row, SourceOptions
from morelli.errors import MorelliError

MAX_CATALOG_BYTES = 2 * 2**30
MAX_COLUMNS = 2000
SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".json", ".jsonl", ".ndjson")
# Left to choose among all code pages, the detector takes Western catalogs for Central European ones.
DETECTED_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


class NotACatalog(MorelliError):
    """A file that holds no table of works."""


def read_catalog(name: str, data: bytes, options: SourceOptions, named: Sequence[str] = ()) -> Catalog:
    """`named` are headers that the user gave, which help to find the header row."""
    if data.startswith(b"PAR1"):
        return _from_parquet(name, data)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _from_workbook(name, data, options.sheet, named)
    text, notes = _decode(name, data, options.encoding)
    if name.lower().endswith((".json", ".jsonl", ".ndjson")):
        catalog = _from_json(name, text, named)
    else:
        catalog = _below_header(name, read_delimited(text, named), named)
        mark_torn_rows(catalog.rows, len(catalog.headers))
    catalog.notes += notes
    return catalog


def check_size(name: str, size: int) -> None:
    if size > MAX_CATALOG_BYTES:
        raise MorelliError(f"{name} is over the limit of {MAX_CATALOG_BYTES // 2**30} GiB. Export fewer columns.")


def _decode(name: str, data: bytes, encoding: str | None) -> tuple[str, list[str]]:
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff"), []
        except (LookupError, UnicodeError) as error:
            raise MorelliError(f"{name} cannot be read with --encoding {encoding}: {error}.") from error
    import charset_normalizer

    match = charset_normalizer.from_bytes(data, cp_isolation=DETECTED_ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise MorelliError(f"{name} is neither Unicode nor Western text. Name its encoding, as in --encoding cp1251.")
    note = f"{name} is not Unicode and was read as cp1252. If its accents look wrong, pass --encoding."
    return str(match).removeprefix("\ufeff"), [note] if match.encoding == "cp1252" else []


def as_text(value: Any) -> str:
    """A typed cell as a person would have typed it."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, list):
        return " | ".join(filter(None, map(as_text, value)))
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict) else str(value)


def _header_position(rows: Sequence[Row], named: Sequence[str]) -> int:
    def likeness(position: int) -> tuple[int, int]:
        cells = rows[position].cells
        return header_score(cells, named), sum(map(bool, cells))

    # The first of the best; and never a row below one that names an image, which is a work already.
    top = range(min(len(rows), ROWS_BEFORE_HEADER))
    first_work = next((position for position in top if any(map(is_image_name, rows[position].cells))), len(top))
    return max(top[:first_work] or top[:1], key=likeness)


def _below_header(name: str, all_rows: Iterable[Row], named: Sequence[str]) -> Catalog:
    rows = [row for row in all_rows if any(map(str.strip, row.cells))]
    if not rows:
        raise NotACatalog(f"{name} is empty.")
    position = _header_position(rows, named)
    header = [" ".join(cell.split()) for cell in rows[position].cells]
    if any(map(is_image_name, header)):
        raise NotACatalog(f"{name} has no header row. Add one that names its columns, such as: image, artist, date.")
    while not header[-1] and not any(len(row.cells) >= len(header) and row.cells[len(header) - 1] for row in rows):
        header.pop()
    body = [_fitted(row, header) for row in rows[position + 1 :]]
    notes = (
        [f"{name}: the header is row {rows[position].number}; the rows above it were passed over."] if position else []
    )
    return Catalog(name, _distinct(name, header), body, notes)


def _fitted(row: Row, header: list[str]) -> Row:
    cells, width = row.cells, len(header)
    if len(cells) != width:
        if any(map(str.strip, cells[width:])):
            damage = (
                f"it has {len(cells)} cells under {width} headers; a separator inside a cell needs quotes around it"
            )
            return Row(row.number, [*cells[: width - 1], " ".join(cells[width - 1 :])], row.damage or damage)
        row = row._replace(cells=(cells + [""] * width)[:width])
    if cells[0].strip() == header[0] and [cell.strip() for cell in row.cells] == header:
        return row._replace(damage="it repeats the header")
    return row


def _distinct(name: str, headers: Sequence[str]) -> list[str]:
    if len(headers) > MAX_COLUMNS:
        raise NotACatalog(f"{name} has {len(headers):,} columns, over the limit of {MAX_COLUMNS:,}.")
    distinct: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for position, header in enumerate(headers, start=1):
        header = candidate = header or f"column {position}"
        while candidate in distinct:
            seen[header] += 1
            candidate = f"{header} ({seen[header] + 1})"
        distinct[candidate] = None
    return list(distinct)


def _from_workbook(name: str, data: bytes, wanted: str | None, named: Sequence[str]) -> Catalog:
    import python_calamine

    try:
        if data.startswith(b"PK"):
            check_size(name, sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        workbook = python_calamine.load_workbook(io.BytesIO(data))
        titles = [title for title in workbook.sheet_names if not wanted or header_key(title) == header_key(wanted)]
        sheets = {
            title: workbook.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
            for title in titles
        }
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise MorelliError(
            f"{name} cannot be read as a workbook ({error}). Save it again, without a password."
        ) from error
    if not sheets:
        raise MorelliError(f"{name} has no sheet {wanted!r}. Its sheets are: {', '.join(workbook.sheet_names)}.")
    scores = {
        title: max(header_score([as_text(cell) for cell in row], named) for row in rows[:ROWS_BEFORE_HEADER])
        for title, rows in sheets.items()
        if rows
    }
    best = [title for title, score in scores.items() if score == max(scores.values())] or titles[:1]
    if own := [title for title in scores if SUGGESTED_BY in sheets[title][0]]:  # a workbook of Morelli's, handed back
        best = own
    if len(best) > 1:
        raise MorelliError(f"{name}: the sheets {', '.join(best)} could each be the catalog. Choose one with --sheet.")
    rows = (Row(number, list(map(as_text, cells))) for number, cells in enumerate(sheets[best[0]], start=1))
    catalog = _below_header(name, rows, named)
    if others := [title for title in scores if title != best[0]]:
        catalog.notes.append(f"{name}: read the sheet {best[0]}, and not {', '.join(others)}. --sheet chooses another.")
    return catalog


def _from_parquet(name: str, data: bytes) -> Catalog:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.read_table(pa.BufferReader(data))
    except (pa.ArrowException, OSError) as error:
        raise MorelliError(f"{name} cannot be read as Parquet: {error}") from error
    columns = [map(as_text, column.to_pylist()) for column in table.columns]
    rows = [Row(number, list(cells)) for number, cells in enumerate(zip(*columns, strict=True), start=1)]
    return Catalog(name, _distinct(name, table.column_names), [row for row in rows if any(row.cells)])


def _from_json(name: str, text: str, named: Sequence[str]) -> Catalog:
    records = _json_records(name, text, named)
    spelling: dict[str, str] = {}  # records may differ in which keys they have, and in their case
    for _, record in records:
        for key in record if isinstance(record, dict) else ():
            spelling.setdefault(key.strip().casefold(), key.strip())
    if not spelling:
        raise NotACatalog(f"{name} holds no records. It needs a list of JSON objects, or one object a line.")
    headers = _distinct(name, list(spelling.values()))
    rows = []
    for number, record in records:
        if isinstance(record, dict):
            values = {key.strip().casefold(): value for key, value in record.items()}
            cells = [as_text(values.get(key)).encode(errors="replace").decode() for key in spelling]  # lone surrogates
            rows.append(Row(number, cells))
        else:
            rows.append(Row(number, [as_text(record)] + [""] * (len(headers) - 1), "it is not a JSON object"))
    return Catalog(name, headers, [row for row in rows if any(row.cells)])


def _json_records(name: str, text: str, named: Sequence[str]) -> list[tuple[int, Any]]:
    """From a list, an object around a list, or one object a line. Numbers stay as written: 1930.500 is an id."""
    decoder = json.JSONDecoder(parse_float=lambda number: number.removesuffix(".0"), parse_int=str, strict=False)
    try:
        document = decoder.decode(text)
    except (ValueError, RecursionError) as error:
        lines = [(number, line.strip()) for number, line in enumerate(io.StringIO(text, newline=None), start=1)]
        records = [(number, _json_line(decoder, line)) for number, line in lines if line]
        if text.strip() and sum(isinstance(record, dict) for _, record in records) < len(records) / 2:
            raise MorelliError(f"{name} is not valid JSON: {error}.") from error
        return records
    if isinstance(document, dict):
        lists = [
            value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        inner: list[Any] = max(lists, key=lambda records: header_score(list(records[0]), named), default=[{}])
        document = inner if header_score(list(inner[0]), named) > header_score(list(document), named) else [document]
    return list(enumerate(document if isinstance(document, list) else [], start=1))


def _json_line(decoder: json.JSONDecoder, line: str) -> Any:
    try:
        return decoder.decode(line.removesuffix(","))
    except (ValueError, RecursionError):
        return line
