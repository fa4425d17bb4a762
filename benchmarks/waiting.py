"""How long whole commands take, each in a new process: python benchmarks/waiting.py SEMART IMAGE

SemArt must have been built in the store, under the name semart. Each command runs five times after a first one.
"""

import argparse
import statistics
import subprocess

from table import timed

LONG_QUERY = (
    "The Virgin sits on a marble throne with the Child on her knee, two saints stand beside her, and an angel at her "
    "feet plays the lute"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("semart")
    parser.add_argument("image")
    arguments, where = parser.parse_args(), ["--collection", "semart"]
    commands = {
        "--help": ["--help"],
        "predict": ["predict", arguments.image, *where],
        "search, by a few words": ["search", "a ship in a storm", *where],
        "search, by a description": ["search", LONG_QUERY, *where],
        "search, by an image": ["search", "--image", arguments.image, *where],
        "build, with nothing changed": ["build", arguments.semart, "--name", "semart"],
    }
    for name, command in commands.items():
        _, *seconds = (seconds_of(["morelli", *command]) for _ in range(6))
        print(f"{name}: {statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})", flush=True)


def seconds_of(command: list[str]) -> float:
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))


if __name__ == "__main__":
    main()
