"""An activation map laid over its picture."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from morelli.collection.borders import Box, in_pixels
from morelli.models.preprocessing import Preprocessing

GLOW = (255, 215, 0)  # yellow, as in the paper


def seen_box(size: tuple[int, int], content: Box, preprocessing: Preprocessing) -> Box:
    """The part of a picture that a backbone sees: all of its content, or a square in the middle of that."""
    if not preprocessing.crop_from:
        return content
    left, top, right, bottom = content
    side = min((right - left) * size[0], (bottom - top) * size[1]) * preprocessing.size / preprocessing.crop_from
    (x, y), (dx, dy) = ((left + right) / 2, (top + bottom) / 2), (side / 2 / length for length in size)
    return x - dx, y - dy, x + dx, y + dy


class Heat(NamedTuple):
    values: NDArray[np.float32]  # rows x columns
    box: Box  # the part of the picture that they cover


def overlay(picture: Image.Image, heat: Heat) -> Image.Image:
    """The picture glows where the map is above its median, and is dimmed elsewhere, and outside the map's box."""
    left, top, right, bottom = in_pixels(heat.box, picture.size)
    smooth = np.asarray(Image.fromarray(heat.values).resize((right - left, bottom - top), Image.Resampling.BICUBIC))
    low, high = np.percentile(smooth, [50, 99])
    strength = np.zeros((picture.height, picture.width, 1), np.float32)
    strength[top:bottom, left:right, 0] = ((smooth - low) / max(high - low, 1e-6)).clip(0, 1)
    lit = np.asarray(picture.convert("RGB")) * (0.45 + 0.55 * strength)
    return Image.fromarray((lit + 0.55 * strength * (GLOW - lit)).astype(np.uint8))
