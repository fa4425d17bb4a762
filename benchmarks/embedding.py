"""The embedding stage against a plain eager fp32 loop, on the same model and files, in one run.

    python benchmarks/embedding.py SOURCE [--split test] [--limit N]

Morelli's time runs from the files to the features in a new store: ingest, its actor's start and the writes included.
Neither side is charged for what it does once: the download, the int8 export, Ray's start, loading the baseline's model.
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

import morelli
from morelli import cluster
from morelli.collection.collection import Collection, column
from morelli.collection.images import clean_image
from morelli.features.cache import read_features
from morelli.features.precision import PROBE_IMAGES, best_precision, cosines
from morelli.features.runtime import load_runtime
from morelli.features.stage import embed_collection
from morelli.models.pretrained import stored_backbone
from morelli.models.settings import SIGLIP
from morelli.store.files import Store


def eager(files: list[str]) -> tuple[NDArray[np.float32], float]:
    transformers.logging.set_verbosity_error()
    model = transformers.SiglipVisionModel.from_pretrained(SIGLIP).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(SIGLIP)
    started, features = time.perf_counter(), []
    with torch.inference_mode():
        for at in range(0, len(files), 8):
            inputs = processor([Image.open(file).convert("RGB") for file in files[at : at + 8]], return_tensors="pt")
            output = model(**inputs, output_hidden_states=True)
            means = [torch.layer_norm(output.hidden_states[block], [768]).mean(1) for block in (3, 6, 9, 12)]
            features.append(torch.cat([output.pooler_output, *means], dim=1))
    return torch.cat(features).numpy(), time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--split")
    parser.add_argument("--limit", type=int)
    arguments = parser.parse_args()
    works = morelli.inspect(arguments.source).works
    files = [work["image"] for work in works if arguments.split in (None, work["split"])][: arguments.limit]
    exact, baseline_seconds = eager(files)

    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/catalog.csv", "w", newline="") as catalog:
            csv.writer(catalog).writerows([["image"], *([file] for file in files)])
        backbone = stored_backbone(Store.at(f"{folder}/store"), SIGLIP, taps=4)
        probes = [clean_image(Path(file)).jpeg for file in files[:PROBE_IMAGES]]
        precision = best_precision(backbone, probes, gpu=False)
        cluster.connect()
        started = time.perf_counter()
        morelli.ingest(f"{folder}/catalog.csv", "timed", store=backbone.store.uri, images=arguments.source)
        collection = Collection.open(store=backbone.store.uri)
        cache = embed_collection(collection, backbone, "cpu").cache
        seconds = time.perf_counter() - started
        features = read_features(cache, column(collection.views, "_key"))
        alone = np.concatenate([load_runtime(backbone, precision, threads=1)([jpeg]) for jpeg in probes[:4]])

    print(f"{len(files)} images")
    print(f"eager fp32: {len(files) / baseline_seconds:.2f} a second")
    print(f"Morelli, {precision}: {len(files) / seconds:.2f} a second, {baseline_seconds / seconds:.2f} times as fast")
    for name, part in (("whole vector", slice(None)), ("pooled vector", slice(768))):
        similarity = cosines(features[:, part], exact[:, part])
        print(f"cosine to fp32, {name}: lowest {similarity.min():.4f}, mean {similarity.mean():.4f}")
    print(f"largest difference between an image alone and in a batch: {np.abs(alone - features[:4]).max()}")


if __name__ == "__main__":
    main()
