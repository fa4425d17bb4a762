"""`ingest` against a torchvision DataLoader that only decodes and resizes. Each figure is the best of three."""

import shutil
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from torchvision.transforms import v2

import morelli
from baselines import loader
from table import Inputs, Row, timed

DISTINCT_PHOTOGRAPHS = 12


def photographs(scans: Sequence[Path], folder: Path) -> list[Path]:
    """Scans enlarged to 12 megapixels, with a sensor's grain, without which they would be far quicker to decode."""
    grain = np.random.default_rng(0).integers(-5, 6, (3000, 4000, 1), np.int16)
    for scan in scans:
        pixels = np.asarray(Image.open(scan).convert("RGB").resize((4000, 3000))) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / scan.name, quality=90)
    return [folder / scan.name for scan in scans]


def compare(work: str, originals: Sequence[Path], count: int) -> Row:
    transform = v2.Compose([v2.PILToTensor(), v2.Resize(256), v2.CenterCrop(256)])
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "source")).mkdir()
        files = [Path(shutil.copy(originals[at % len(originals)], source / f"{at}.jpg")) for at in range(count)]
        baseline, own = [], []
        for turn in range(3):
            baseline.append(timed(lambda: deque(loader(files, transform, 4), maxlen=0)))
            own.append(timed(lambda: morelli.ingest(source, f"turn-{turn}", store=f"{folder}/store")))  # noqa: B023
    return Row(work, f"{count:,} files", min(baseline), min(own), of=count)


def rows(inputs: Inputs) -> Iterator[Row]:
    scans = sorted(inputs.scans.rglob("*.jpg"))
    for count in (100, len(scans)):
        yield compare("ingest, 900 px", scans[:: len(scans) // count], count)
    with tempfile.TemporaryDirectory() as folder:
        large = photographs(scans[:: len(scans) // DISTINCT_PHOTOGRAPHS][:DISTINCT_PHOTOGRAPHS], Path(folder))
        for count in (24, 240):
            yield compare("ingest, 12 megapixels", large, count)
