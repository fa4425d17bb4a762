"""Captions for the ResNet50+Captions baseline: from a captioning model, and as the numbers of their words."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from morelli import cluster
from morelli.collection.collection import Collection
from morelli.errors import MorelliError
from morelli.progress import progress
from morelli.store.files import Store, digest
from morelli.store.shards import Shards, Slice, write_table

VOCABULARY_SIZE = 5000
MOST_WORDS = 512  # distinct ones, in a caption
MOST_NEW_TOKENS = 30


def _words(caption: str | None) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^\W_]+", (caption or "").casefold())))


def vocabulary_of(captions: Iterable[str | None]) -> list[str]:
    counts = Counter(word for caption in captions for word in _words(caption))
    return [word for word, _ in counts.most_common(VOCABULARY_SIZE)]


def word_numbers(captions: Sequence[str | None], vocabulary: Sequence[str]) -> NDArray[np.float32]:
    """A multi-hot vector in its sparse form: the numbers of a caption's words, from 1, padded with zeros."""
    number = {word: at for at, word in enumerate(vocabulary, start=1)}
    rows = [[number[word] for word in _words(caption) if word in number][:MOST_WORDS] for caption in captions]
    padded = np.zeros((len(rows), max([1, *map(len, rows)])), np.float32)
    for at, row in enumerate(rows):
        padded[at, : len(row)] = row
    return padded


class Captioner:
    """A Hugging Face image-to-text model, by name or from a folder."""

    def __init__(self, name: str) -> None:
        import transformers

        try:
            self.model = transformers.AutoModelForImageTextToText.from_pretrained(name, trust_remote_code=False).eval()
            self.images = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise MorelliError(f"Cannot load the captioning model {name}: {str(error).splitlines()[0]}") from error
        self.model.to("cuda" if cluster.has_local_gpu() else "cpu")

    def __call__(self, jpegs: Sequence[bytes]) -> list[str]:
        inputs = self.images([Image.open(io.BytesIO(jpeg)) for jpeg in jpegs], return_tensors="pt").to(
            self.model.device
        )
        tokens = self.model.generate(**inputs, max_new_tokens=MOST_NEW_TOKENS, do_sample=False)
        return list(self.tokenizer.batch_decode(tokens, skip_special_tokens=True))


def generated_captions(collection: Collection, keys: Sequence[str], name: str) -> list[str]:
    """From the store's cache, once a Ray Data stage has added what it lacks."""
    folder = collection.store / "captions" / digest(name)
    cached = Shards.scan(folder).shard_of
    if missing := [key for key in dict.fromkeys(keys) if key not in cached]:
        Captioner(name)  # a wrong name fails here, with its message, and not inside Ray
        capacity = cluster.capacity()
        import ray.data

        options = {
            "fn_constructor_args": (name, folder),
            "compute": ray.data.ActorPoolStrategy(size=capacity.gpus or 1),
            "num_cpus": 1 if capacity.gpus else capacity.cpus_on_largest_node,
            "num_gpus": min(1, capacity.gpus),
        }
        with progress("Captioning", len(missing)) as advance:
            for count in cluster.spread(_Stage, collection.images.slices(missing, most=16), **options):
                advance(int(count))
    return [data.decode() for data in Shards.scan(folder).read(keys)]


class _Stage:
    def __init__(self, name: str, folder: Store) -> None:
        self.captioner, self.folder = Captioner(name), folder

    def __call__(self, row: dict[str, Any]) -> dict[str, int]:
        images: Slice = row["task"]
        captions = [caption.encode() for caption in self.captioner(images.read())]
        write_table(self.folder, pa.table({"key": images.keys, "data": captions}))
        return {"done": len(captions)}
