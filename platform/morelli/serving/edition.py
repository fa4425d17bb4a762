"""A release as the API shows it: its public records and pictures. No path or URL of an original leaves here."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

import numpy as np

from morelli.collection.collection import column
from morelli.collection.images import VIEWING_ZOOM, as_jpeg, clean_image
from morelli.collection.locations import Originals, is_url
from morelli.errors import FetchError, MorelliError, NotFound
from morelli.models.promotion import open_version
from morelli.serving.releases import Release
from morelli.serving.schemas import Models, ServedVersion
from morelli.store.shards import read_one


class Edition:
    def __init__(self, release: Release) -> None:
        self.release, self.collection = release, release.open()
        views = self.collection.views
        starts = np.flatnonzero(views["_view"].to_numpy() == 0).tolist()
        ends, ids = [*starts[1:], len(views)], column(views, "id")
        self._rows = {ids[start]: range(start, end) for start, end in zip(starts, ends, strict=True)}
        self._sizes = np.stack([views["_width"].to_numpy(), views["_height"].to_numpy()], axis=1)
        self.models = self._models()

    def rows(self, id: str) -> range:
        """Of a work's views."""
        if id not in self._rows:
            raise NotFound(f"{self.release.name} has no work with the id {id[:200]!r}.")
        return self._rows[id]

    def shown(self, record: Mapping[str, Any]) -> dict[str, Any]:
        rows, images = self.rows(record["id"]), self.collection.views["image"]
        row = next(row for row in rows if len(rows) == 1 or images[row].as_py() == record["image"])
        return {**record, "image": self.route(record["id"], row - rows.start), "image_size": self._sizes[row].tolist()}

    def route(self, id: str, view: int) -> str:
        query = {"collection": self.release.name} | ({"view": str(view)} if view else {})
        return f"/v1/works/{quote(id, safe='')}/image?{urlencode(query)}"

    def image_key(self, row: int) -> str:
        return str(self.collection.views["_key"][row].as_py())

    def small_image(self, row: int) -> bytes:
        shard = self.collection.folder / "images" / self.collection.views["_shard"][row].as_py()
        return read_one(shard, self.image_key(row))

    def large_image(self, row: int) -> bytes:
        """From the original, without its metadata. One that is gone, or would have to be downloaded, stays small."""
        uri = self.collection.views["image"][row].as_py()
        try:
            if is_url(uri):
                raise FetchError(uri)
            with Originals() as originals, originals.fetch(uri) as original:
                image = clean_image(original, VIEWING_ZOOM)
        except MorelliError:
            return self.small_image(row)
        is_the_same = [image.width, image.height] == self._sizes[row].tolist()  # and not replaced since the ingest
        return as_jpeg(image.pixels, quality=88) if is_the_same else self.small_image(row)

    def _models(self) -> Models:
        answers, served, heatmaps = self.release.serving.answers, [], False
        for reference in dict.fromkeys(answers.values()):
            manifest = (version := open_version(self.collection, reference)).manifest
            names = [name for name in answers if answers[name] == reference]
            metrics = {name: scores for name, scores in manifest.metrics.items() if name in names or "search" in names}
            served.append(ServedVersion(model=manifest.model, version=version.number, served=names, metrics=metrics))
            heatmaps |= getattr(manifest.recipe, "head", "fc") != "fc"
        index = self.release.serving.index
        return Models(collection=self.release.name, versions=answers, index=index, heatmaps=heatmaps, models=served)
