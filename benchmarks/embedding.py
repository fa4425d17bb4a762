"""From files to features, against transformers' eager model behind a DataLoader.

Morelli's time has its ingest, the loading of its model and its writes. The baseline is not charged for loading its
model, and is timed on the first 64 files and scaled. Neither pays for the download or the int8 export.
"""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

import morelli
import peers
from baselines import DEVICE, EagerSiglip, loader, precision
from morelli.collection.collection import Collection, column
from morelli.features.cache import read_features
from morelli.features.precision import cosines
from morelli.features.stage import embed_collection
from morelli.models.pretrained import stored_backbone
from morelli.models.settings import SIGLIP
from morelli.store.files import Store
from table import Inputs, Row, timed

SAMPLE = 64


def eager(model: EagerSiglip, files: Sequence[Path], lower: bool) -> tuple[float, torch.Tensor]:
    features: list[torch.Tensor] = []
    batches = loader(files, model.pixels, 8 if DEVICE == "cpu" else 64)
    with torch.inference_mode(), precision(lower):
        return timed(lambda: features.extend(model(batch).cpu() for batch in batches)), torch.cat(features)


def own(files: Sequence[Path], store: Store, name: str) -> tuple[float, Collection]:
    (source := Path(store.uri).with_name(name)).mkdir()
    for at, file in enumerate(files):
        shutil.copy(file, source / f"{at:06}.jpg")
    backbone = stored_backbone(store, SIGLIP, taps=4)
    (store / "features").remove()

    def work() -> None:
        morelli.ingest(source, name, store=store.uri)
        embed_collection(Collection.open(name, store.uri), backbone, "auto")

    return timed(work), Collection.open(name, store.uri)


def rows(inputs: Inputs) -> Iterator[Row]:
    files, model = sorted((inputs.semart / "Images").iterdir())[::20], EagerSiglip()
    eager(model, files[:2], lower=False)
    (seconds, exact), (lower, _) = (eager(model, files[:SAMPLE], lower) for lower in (False, True))
    others = dict(peers.measure(["clip-retrieval", "fiftyone"], inputs.peers, files[:SAMPLE]))
    with tempfile.TemporaryDirectory() as folder:
        store = Store.at(f"{folder}/store")
        own(files[-16:], store, "warm-up")
        for count in (SAMPLE, 10 * SAMPLE):
            taken, collection = own(files[:count], store, f"of-{count}")
            cache = embed_collection(collection, stored_backbone(store, SIGLIP, taps=4), "auto").cache
            least = cosines(read_features(cache, column(collection.views, "_key")[:SAMPLE]), exact.numpy()).min()
            times, remark = count / SAMPLE, f", at cosine {least:.4f} or more"
            yield Row(
                "embedding, files to features", f"{count} files", seconds * times, taken, lower * times, count, remark
            )
    for name, theirs in others.items():
        yield Row(f"embedding, against {name}", f"{count} files", theirs * times, taken, of=count)
