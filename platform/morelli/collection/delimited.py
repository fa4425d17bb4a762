"""Rows from CSV and TSV text. A damaged row is marked as such, and never takes its neighbours with it."""

import csv
import io
import itertools
import statistics
from collections.abc import Iterator, Sequence

from morelli.collection.columns import ROWS_TO_SAMPLE, header_score
from morelli.collection.images import is_image_name
from morelli.collection.works import Row

SEPARATORS = ",\t;|"
ROWS_BEFORE_HEADER = 50
WIDE = 8  # columns; the lines of one cell do not each have this many separators by chance


def read_delimited(text: str, named: Sequence[str]) -> list[Row]:
    lines = list(io.StringIO(text.replace("\0", ""), newline=""))
    separator = max(SEPARATORS, key=lambda candidate: _fit(lines[: 4 * ROWS_BEFORE_HEADER], candidate, named))
    return list(_records(lines, separator))


def _fit(lines: list[str], separator: str, named: Sequence[str]) -> tuple[int, int]:
    """The separator is the one that gives the best header; then, the most rows as wide as that header."""
    rows = [row.cells for row in itertools.islice(_records(lines, separator), ROWS_BEFORE_HEADER)]
    header = max(rows, key=lambda cells: (header_score(cells, named), len(cells)), default=[])
    return header_score(header, named), sum(len(cells) == len(header) > 1 for cells in rows)


def _records(lines: list[str], separator: str) -> Iterator[Row]:
    position, number = 0, 0
    while position < len(lines):
        start = position
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, strict=True, skipinitialspace=True)
        try:
            for cells in reader:
                spanned, position = lines[position : start + reader.line_num], start + reader.line_num
                for row in (len(spanned) > 1 and _separate_rows(spanned, separator)) or [cells]:
                    number += 1
                    yield Row(number, row)
        except csv.Error:
            number += 1
            yield _with_stray_quotes(number, lines[position].rstrip("\r\n"), separator)
            position += 1


def _separate_rows(lines: list[str], separator: str) -> list[list[str]] | None:
    """The rows that two stray quotes, such as a title's and an inch mark, made one cell of. None for a real cell."""
    rows = [line.rstrip("\r\n").split(separator) for line in lines]
    look_alike = len({len(row) for row in rows}) == 1
    return rows if look_alike and (len(rows[0]) >= WIDE or all(any(map(is_image_name, row)) for row in rows)) else None


def _with_stray_quotes(number: int, line: str, separator: str) -> Row:
    """Read one line on its own, so that a quote which is never closed cannot swallow the rows after it."""
    plain = line.split(separator)
    if len(line) > csv.field_size_limit():
        return Row(number, [cell[:100] for cell in plain], f"a cell is over {csv.field_size_limit():,} characters long")
    lenient = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    if len(lenient) == len(plain) or separator == "\t":  # the quotes are part of the text: "Mona Lisa" after Leonardo
        return Row(number, plain)
    if line.count('"') % 2 == 0:
        return Row(number, lenient)
    return Row(number, plain, "a quotation mark is never closed, so its cells cannot be told apart")


def mark_torn_rows(rows: list[Row], width: int) -> None:
    """Mark the pieces of each row that a spreadsheet tore apart at a line break inside a cell.

    The pieces are a row that ends early, any lines of the cell alone, and a row that begins with the cell's last line
    and its closing quote, with the remaining cells under the wrong headers.
    """
    usual = statistics.median_high([*map(_extent, rows[:ROWS_TO_SAMPLE]), width])
    for end, tail in enumerate(rows):
        if not (end and any(cell.endswith('"') and cell.count('"') % 2 for cell in tail.cells[:2])):
            continue
        start = end - 1
        while start and _extent(rows[start]) == 1 and not rows[start].damage:
            start -= 1
        head = rows[start]
        if max(_extent(head), _extent(tail)) < usual and _extent(head) + _extent(tail) - 1 <= width:
            damage = f"rows {head.number} to {tail.number} are one row, torn apart at a line break in a cell"
            rows[start : end + 1] = [row._replace(damage=row.damage or damage) for row in rows[start : end + 1]]


def _extent(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row.cells) if cell), default=0)
