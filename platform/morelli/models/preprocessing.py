"""How a clean image becomes a backbone's input. It travels with the backbone's weights."""

import io
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from morelli.store.manifest import Record

Pixels = NDArray[np.uint8]  # height x width x RGB; the backbone normalises them on its own device


class Preprocessing(Record):
    size: int
    crop_from: int | None  # the short side before cropping; None squashes the whole picture to the square
    resample: Literal["bilinear", "bicubic"]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]

    def pixels(self, jpeg: bytes, augment: np.random.Generator | None = None) -> Pixels:
        """The centre view; or, with `augment`, a random crop of it that is mirrored half of the time."""
        image: Image.Image = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
        resample = Image.Resampling[self.resample.upper()]
        if self.crop_from:
            side = self.crop_from
            image = ImageOps.fit(image, (side, side), resample)
        else:
            side = self.size if augment is None else self.size * 8 // 7
            image = image.resize((side, side), resample)
        slack = side - self.size
        top, left = (slack // 2, slack // 2) if augment is None else augment.integers(0, slack + 1, size=2)
        view = np.asarray(image)[top : top + self.size, left : left + self.size]
        return (view[:, ::-1] if augment is not None and augment.random() < 0.5 else view).copy()
