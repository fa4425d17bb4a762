"""Lines and tables on standard output."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

WIDTH_IN_A_FILE = 160  # a job's log has no window to fold to


def _plain(value: object) -> str:
    """A catalog's text must not reach the terminal as control codes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", "" if value is None else str(value))


def print_lines(*lines: str) -> None:
    for line in lines:
        print(_plain(line), flush=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for header in headers:
        table.add_column(Text(_plain(header)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(f"{cell:.3f}" if isinstance(cell, float) else _plain(cell)) for cell in row))
    Console(width=None if Console().is_terminal else WIDTH_IN_A_FILE).print(table)
