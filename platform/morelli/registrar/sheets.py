"""Writing tables for a person, as xlsx, CSV or Parquet. Text stays text: no cell can become a formula."""

import csv
import io
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from morelli.collection.collection import Collection, column
from morelli.errors import MorelliError
from morelli.store.files import Store, absolute

Cell = str | float | None

XLSX_ROWS, XLSX_CELL_LENGTH = 1_048_575, 32_767
# Written back as numbers, since they come out the same. 007 and 1930.500 do not.
_PLAIN_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,10}|-?(?:0|[1-9][0-9]{0,6})\.[0-9]{0,3}[1-9]")


@dataclass
class Sheet:
    name: str
    columns: dict[str, Sequence[Cell]]
    added: set[str] = field(default_factory=set)  # Morelli's columns beside the user's
    numeric: set[str] = field(default_factory=set)  # the user's columns whose plain numbers may be numbers again

    def add(self, header: str, cells: Sequence[Cell]) -> None:
        while header in self.columns:
            header += " (Morelli)"
        self.columns[header] = cells
        self.added.add(header)


def check_destination(out: str | os.PathLike[str], collection: Collection) -> None:
    """Refuse before the work is done."""
    if os.path.splitext(out)[1].lower() not in _WRITERS:
        raise MorelliError(f"Cannot write {os.fspath(out)}: its name must end in .xlsx, .csv or .parquet.")
    refuse_own_catalog(out, collection)


def refuse_own_catalog(out: str | os.PathLike[str], collection: Collection) -> None:
    location, source = absolute(out), collection.manifest.source
    names = set(column(collection.table("catalog", ["catalog"]), "catalog"))
    for catalog in [source, *(f"{source}/{name}" for name in names)]:
        if location == catalog or (
            os.path.exists(location) and os.path.exists(catalog) and os.path.samefile(location, catalog)
        ):
            raise MorelliError(f"{os.fspath(out)} is the collection's own catalog. Choose another name for --out.")


def write_sheets(out: str | os.PathLike[str], sheets: Sequence[Sheet]) -> list[str]:
    """One workbook; or, for CSV and Parquet, the first sheet at `out` and each other beside it. Returns the files."""
    stem, suffix = os.path.splitext(absolute(out))
    groups = [sheets] if suffix.lower() == ".xlsx" else [[sheet] for sheet in sheets]
    files = [stem + suffix, *(f"{stem}.{sheet.name}{suffix}" for [sheet] in groups[1:])]
    for file, group in zip(files, groups, strict=True):
        Store(file).write(_WRITERS[suffix.lower()](group))
    return files


def _xlsx(sheets: Sequence[Sheet]) -> bytes:
    import xlsxwriter

    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as workbook:
        heading = workbook.add_format({"bold": True, "bottom": 1})
        added_heading = workbook.add_format({"bold": True, "bottom": 1, "bg_color": "#FFF2CC"})
        for sheet in sheets:
            page, count = workbook.add_worksheet(sheet.name), len(next(iter(sheet.columns.values())))
            if count > XLSX_ROWS:
                raise MorelliError(f"{count:,} rows do not fit in a workbook. Write .csv or .parquet.")
            for at, (header, cells) in enumerate(sheet.columns.items()):
                longest = max((len(str(cell or "")) for cell in cells), default=0)
                if longest > XLSX_CELL_LENGTH:
                    raise MorelliError(f"A cell under {header!r} is too long for a workbook. Write .csv or .parquet.")
                page.set_column(at, at, max(len(header) + 4, min(longest + 1, 36)))
                _write_text(page, 0, at, header, added_heading if header in sheet.added else heading)
            numeric = [header in sheet.numeric for header in sheet.columns]
            for number, row in enumerate(zip(*sheet.columns.values(), strict=True), start=1):
                for at, cell in enumerate(row):
                    if isinstance(cell, str) and not (numeric[at] and _PLAIN_NUMBER.fullmatch(cell)):
                        if cell:
                            _write_text(page, number, at, cell)
                    elif cell is not None:
                        page.write_number(number, at, float(cell))
            page.freeze_panes(1, 0)
            page.autofilter(0, 0, count, len(sheet.columns) - 1)
    return file.getvalue()


def _write_text(page: Any, row: int, at: int, text: str, *style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own rich-text XML
        page.write_rich_string(row, at, text[:1], text[1:2], text[2:], *style)
    else:
        page.write_string(row, at, text, *style)


def _csv(sheets: Sequence[Sheet]) -> bytes:
    def inert(cell: Cell) -> Cell:
        is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if is_formula and not _PLAIN_NUMBER.fullmatch(str(cell)) else cell

    [sheet], text = sheets, io.StringIO()
    # All text is quoted, so that a spreadsheet which splits at semicolons finds no formula inside a cell either.
    rows = [sheet.columns, *zip(*sheet.columns.values(), strict=True)]
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel assumes a local code page


def _parquet(sheets: Sequence[Sheet]) -> bytes:
    [sheet], file = sheets, io.BytesIO()
    pq.write_table(pa.table(sheet.columns), file)
    return file.getvalue()


_WRITERS: dict[str, Callable[[Sequence[Sheet]], bytes]] = {".xlsx": _xlsx, ".csv": _csv, ".parquet": _parquet}
