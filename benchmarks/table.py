"""A row of the speed table, and writing rows into docs/speed.md."""

import os
import platform
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/speed.md"
HEAD = ["| work | input | baseline | Morelli | ratio | from precision alone |", "| --- " * 6 + "|"]
_TABLE = re.compile(r"(?<=<!-- make bench -->\n).*?(?=<!-- end -->)", re.DOTALL)


@dataclass(frozen=True)
class Inputs:
    semart: Path  # its folder
    scans: Path  # a folder of JPEGs with a short side of about 900 px
    collection: str  # SemArt, built, in MORELLI_STORE
    peers: Path | None  # a folder of virtual environments, each named after the package that it has


@dataclass(frozen=True)
class Row:
    work: str
    input: str
    baseline: float  # seconds, for each side
    own: float
    lower_precision: float | None = None  # the baseline under bf16 autocast
    of: int | None = None  # things done in that time, to show a rate
    remark: str = ""

    def __str__(self) -> str:
        def shown(seconds: float) -> str:
            if self.of:
                return f"{self.of / seconds:.3g} a second"
            return (
                f"{seconds / 60:.1f} min"
                if seconds > 200
                else f"{seconds:.3g} s"
                if seconds > 1
                else f"{seconds * 1000:.3g} ms"
            )

        precision = f"{self.baseline / self.lower_precision:.2f}" if self.lower_precision else "-"
        cells = [self.work, self.input, shown(self.baseline), shown(self.own) + self.remark]
        return f"| {' | '.join(cells)} | **{self.baseline / self.own:.3g}** | {precision} |"


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def hardware() -> str:
    import torch

    from morelli import cluster
    from morelli.features.runtime import cpu_has_bf16

    info = Path("/proc/cpuinfo").read_text() if os.path.exists("/proc/cpuinfo") else ""
    name = (re.findall(r"model name\s*: (.*)", info) or [platform.machine()])[0]
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{cluster.usable_cpus()} cores of an {name} {'with' if cpu_has_bf16() else 'without'} bf16, and {gpu}"


def write(rows: Iterable[Row]) -> None:
    """Rows of other work stay as they are, if they are of the same hardware."""
    page, title = PAGE.read_text(), f"Measured on {hardware()}."
    [old] = _TABLE.findall(page)
    kept = [line for line in old.splitlines() if line.startswith("| ") and line not in HEAD] if title in old else []
    lines = {tuple(line.split(" | ")[:2]): line for line in (*kept, *map(str, rows))}
    PAGE.write_text(_TABLE.sub(lambda _: "\n".join([title, "", *HEAD, *lines.values(), ""]), page))
