"""Each kind of work beside its baseline, into the table in docs/speed.md: make bench SEMART=DIR SCANS=DIR

SemArt must have been built in the store. The benchmarks leave its served models as they are.
"""

import argparse
import importlib
import multiprocessing
from pathlib import Path

from table import Inputs, write

ROWS = ("reading", "embedding", "epochs", "sweeps", "serving", "vectors")


def measure(name: str, inputs: Inputs) -> None:
    multiprocessing.set_start_method("fork", force=True)  # or each DataLoader worker would import PyTorch again
    for row in importlib.import_module(name).rows(inputs):
        print(row, flush=True)
        write([row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--semart", type=Path, required=True)
    parser.add_argument("--scans", type=Path, required=True, help="a folder of JPEGs of about 900 px")
    parser.add_argument("--collection", default="semart")
    parser.add_argument("--peers", type=Path, help="a folder of virtual environments; see peers.py")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    arguments = parser.parse_args()
    for name in arguments.rows:  # each in a new process, so that none finds another's cluster running
        inputs = Inputs(arguments.semart, arguments.scans, arguments.collection, arguments.peers)
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(name, inputs))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"{name} failed.")


if __name__ == "__main__":
    main()
