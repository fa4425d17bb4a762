"""The files of `predict --heatmap`."""

import io
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from morelli.collection.images import VIEWING_ZOOM, clean_image, is_image_name
from morelli.collection.locations import Originals
from morelli.errors import MorelliError
from morelli.features.inference import NewImages
from morelli.features.media import MediaModel
from morelli.models.answers import Prediction
from morelli.models.media.heatmaps import overlay
from morelli.store.files import Store, absolute, digest

FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}


class Heatmaps:
    def __init__(self, model: MediaModel, destination: str | os.PathLike[str], uris: Sequence[str]) -> None:
        self.model, place = model, Store(absolute(destination))
        model.check_has_heat()
        if not is_image_name(place.name):
            stems = {uri: PurePosixPath(uri).stem[:100] for uri in uris}
            count = Counter(map(str.casefold, stems.values()))
            marks = {uri: f".{digest(uri)[:6]}" * (count[stem.casefold()] > 1) for uri, stem in stems.items()}
            self.files = {uri: place / f"{stems[uri]}{marks[uri]}.heatmap.jpg" for uri in uris}
        elif len(uris) > 1 or PurePosixPath(place.name).suffix.lower() not in FORMATS:
            raise MorelliError("--heatmap names a folder; or, for one image, a .jpg or .png file.")
        elif place.exists():
            raise MorelliError(f"{place.uri} exists, and could be an original. Remove it, or name another file.")
        else:
            self.files = {uris[0]: place}

    def add(self, answer: Prediction, image: NewImages, originals: Originals) -> Prediction:
        """Write an answer's heat map, and return the answer with the file's name."""
        assert answer.image
        assert answer.media
        with originals.fetch(answer.image) as original:
            picture = clean_image(original, VIEWING_ZOOM).pixels
        file, data = self.files[answer.image], io.BytesIO()
        kind = FORMATS[PurePosixPath(file.name).suffix.lower()]
        overlay(picture, self.model.heat(image, answer.media.main[0].label)).save(data, kind, quality=90)
        file.write(data.getvalue())
        return answer.model_copy(update={"media": answer.media.model_copy(update={"heatmap": file.uri})})
