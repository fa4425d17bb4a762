"""Run a command, and report its time and the peak memory of all its processes, Ray's included.

    python benchmarks/memory.py morelli build ~/SemArt --name semart

Memory is the summed proportional set size (Linux), which counts a shared page once, sampled every two seconds.
"""

import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

import psutil


def tree_bytes(root: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def measured(command: subprocess.Popen[Any]) -> tuple[float, int]:
    """Its seconds and its peak bytes, once it has ended."""
    started, peak, root = time.monotonic(), 0, psutil.Process(command.pid)
    while command.poll() is None:
        peak = max(peak, tree_bytes(root))
        with suppress(subprocess.TimeoutExpired):
            command.wait(timeout=2)
    return time.monotonic() - started, peak


def main() -> int:
    seconds, peak = measured(command := subprocess.Popen(sys.argv[1:]))
    print(f"{seconds:.1f} s, peak memory {peak / 1e9:.2f} GB", file=sys.stderr)
    return command.returncode


if __name__ == "__main__":
    sys.exit(main())
