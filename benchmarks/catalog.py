"""How the time to read a catalog grows with its rows: python benchmarks/catalog.py"""

import csv
import random
import tempfile
import time
from pathlib import Path

import morelli


def write_catalog(path: Path, rows: int) -> None:
    chance = random.Random(0)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["Accession Number", "Image", "Title", "Artist", "Object Date", "Medium", "Credit Line"])
        for row in range(rows):
            artist, date = f"Painter é{chance.randrange(rows // 10)}", f"c. {chance.randrange(1400, 1950)}"
            url = f"https://images.example/{row}.jpg"
            writer.writerow([f"19{row % 100}.{row}", url, f"Study, no. {row}", artist, date, "Oil on canvas", "A gift"])


def seconds_to_read(path: Path) -> float:
    started = time.perf_counter()
    morelli.inspect(path)
    return time.perf_counter() - started


def main() -> None:
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for rows in (50_000, 500_000):
            write_catalog(Path(folder) / "catalog.csv", rows)
            seconds[rows] = min(seconds_to_read(Path(folder) / "catalog.csv") for _ in range(2))
            print(f"{rows:,} rows: {seconds[rows]:.2f} s")
    print(f"ten times the rows take {seconds[500_000] / seconds[50_000]:.1f} times as long")


if __name__ == "__main__":
    main()
