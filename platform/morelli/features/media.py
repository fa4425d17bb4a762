"""A media model at work: its features, with or without borders, its answers, and its heat maps."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from PIL import Image

from morelli import cluster
from morelli.collection.borders import WHOLE, without_border
from morelli.collection.collection import Collection, column
from morelli.errors import MorelliError
from morelli.features.inference import NewImages
from morelli.features.runtime import Features
from morelli.features.stage import features_for
from morelli.models.answers import Guess, MediaAnswer, ranked
from morelli.models.media.heatmaps import Heat, seen_box
from morelli.models.media.recipes import MediaRecipe
from morelli.models.media.versions import MediaVersion
from morelli.store.files import digest
from morelli.store.shards import Shards, Slice, scan, write_table

PRESENT = 0.5  # the probability from which a medium is named in an answer
Probabilities = tuple[NDArray[np.float32], NDArray[np.float32]]  # of being the main medium, and of being there


def media_images(collection: Collection, keys: Sequence[str], recipe: MediaRecipe) -> tuple[Shards, list[str]]:
    """The images that the model sees in place of these. One without a border keeps its key, and so its features."""
    if not recipe.crop_borders:
        return collection.images, list(keys)
    folder = collection.folder / "crops"

    def crop(part: Slice) -> None:
        jpegs = [without_border(jpeg) for jpeg in part.read()]
        data = [None if box == WHOLE else jpeg for jpeg, box in jpegs]
        new_keys = [digest(jpeg) if jpeg else key for key, jpeg in zip(part.keys, data, strict=True)]
        write_table(folder, pa.table({"of": part.keys, "key": new_keys, "data": pa.array(data, pa.binary())}))

    def known() -> dict[str, tuple[str, str]]:
        tables = scan(folder, ["of", "key"])
        return {of: (key, name) for name, table in tables for of, key in zip(*table.to_pydict().values(), strict=True)}

    with ThreadPoolExecutor(cluster.usable_cpus()) as pool:
        list(pool.map(crop, collection.images.slices(sorted(set(keys) - known().keys()))))
    crops, originals = known(), collection.images.shard_of
    shard_of = {
        key: f"images/{originals[key]}" if key == of else f"crops/{name}" for of in keys for key, name in [crops[of]]
    }
    return Shards(collection.folder, shard_of), [crops[key][0] for key in keys]


class MediaModel:
    def __init__(self, version: MediaVersion) -> None:
        self.version, self.head = version, version.load_head()
        self.media, self.recipe = version.manifest.media, version.manifest.recipe

    def check_has_heat(self) -> None:
        if self.recipe.head == "fc":
            raise MorelliError(f"{self.version.reference} has the fully connected head, which has no heat map.")

    def of_works(self, works: pa.Table) -> Probabilities:
        images, keys = media_images(self.version.collection, column(works, "_key"), self.recipe)
        return self._probabilities(features_for(self.version, keys, images))

    def of_images(self, images: NewImages) -> Probabilities:
        return self._probabilities(self._as_seen(images).features(self.version))

    def _as_seen(self, images: NewImages) -> NewImages:
        is_cropped = self.recipe.crop_borders
        return images.others([without_border(jpeg)[0] for jpeg in images.jpegs]) if is_cropped else images

    def _probabilities(self, features: Features) -> Probabilities:
        main, present = self.head.probabilities(torch.from_numpy(features))
        return main.numpy(), present.numpy()

    def answers(self, probabilities: Probabilities) -> list[MediaAnswer]:
        answers = []
        for main, present in zip(*probabilities, strict=True):
            named = dict.fromkeys([main.argmax(), *(at for at in np.argsort(-present) if present[at] >= PRESENT)])
            *others, last = (self.media[at] for at in named)
            label = f"{', '.join(others)} and {last}" if others else last
            answers.append(MediaAnswer(label=label, main=self._ranked(main), present=self._ranked(present)))
        return answers

    def _ranked(self, values: NDArray[np.float32]) -> list[Guess]:
        return ranked(self.media, values, len(self.media))

    @torch.no_grad()
    def activation_maps(self, image: NewImages) -> NDArray[np.float32]:
        """Of one image that keeps its tokens."""
        _, *taps = self._as_seen(image).outputs(self.version)
        return self.head.activation_maps([torch.from_numpy(tokens[0]) for tokens in taps]).numpy()

    def heat(self, image: NewImages, medium: str) -> Heat:
        """Where it looks like a medium, more than like the others."""
        [jpeg], maps = image.jpegs, self.activation_maps(image)
        content = without_border(jpeg)[1] if self.recipe.crop_borders else WHOLE
        preprocessing = self.version.manifest.backbone.architecture.preprocessing
        box = seen_box(Image.open(io.BytesIO(jpeg)).size, content, preprocessing)
        return Heat(maps[self.media.index(medium)] - maps.mean(0), box)
