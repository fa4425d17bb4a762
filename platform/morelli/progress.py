"""Progress and notes for a person, always on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

SECONDS_BETWEEN_LOG_LINES = 30


def say(message: str) -> None:
    console.print(message)


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar with an estimate. A job's log gets a line now and then instead."""
    bar = Progress(
        *Progress.get_default_columns()[:2],
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        speed_estimate_period=600,
        disable=not console.is_terminal,
    )
    bar.add_task(label, total=total, completed=done)
    [task] = bar.tasks
    logged_at = time.monotonic()

    def advance(count: int) -> None:
        nonlocal logged_at
        bar.advance(task.id, count)
        if bar.disable and (task.finished or time.monotonic() - logged_at > SECONDS_BETWEEN_LOG_LINES):
            logged_at = time.monotonic()
            estimate = f", about {task.time_remaining / 60:.1f} min left" if task.time_remaining else ""
            say(f"{label}: {task.completed:,.0f} of {total:,}{estimate}")

    with bar:
        yield advance
