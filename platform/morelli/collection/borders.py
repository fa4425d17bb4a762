"""Finding a picture inside its border, mount or blank margin."""

import io

import numpy as np
from PIL import Image

from morelli.collection.images import as_jpeg

Box = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the picture's width and height
WHOLE: Box = (0, 0, 1, 1)

PLAIN = 20  # levels by which a border's pixels may differ from its colour
SPECKS = 0.03  # the share of a line that may differ more: dust, or a signature
LEAST_CUT, LEAST_KEPT = 0.1, 0.2  # of the area


def content_box(image: Image.Image) -> Box:
    """A border goes all round in one colour, which a sky or a dark ground does not. A mount may lie inside it."""
    pixels = np.asarray(image.convert("RGB"), np.int16)
    height, width = pixels.shape[:2]
    left, top, right, bottom = 0, 0, width, height
    for _ in range(2):
        inside = pixels[top:bottom, left:right]
        colour = np.median(np.concatenate([inside[0], inside[-1], inside[:, 0], inside[:, -1]]), axis=0)
        differs = np.abs(inside - colour).max(2) > PLAIN
        rows, columns = (np.flatnonzero(differs.mean(axis) > SPECKS) for axis in (1, 0))
        if not (len(rows) and len(columns)):
            break
        margins = columns[0], rows[0], right - left - 1 - columns[-1], bottom - top - 1 - rows[-1]
        kept = (columns[-1] - columns[0]) * (rows[-1] - rows[0])
        if not all(margins) or kept < LEAST_KEPT * width * height:
            break
        left, top, right, bottom = left + margins[0], top + margins[1], right - margins[2], bottom - margins[3]
    if (right - left) * (bottom - top) > (1 - LEAST_CUT) * width * height:
        return WHOLE
    return left / width, top / height, right / width, bottom / height


def without_border(jpeg: bytes) -> tuple[bytes, Box]:
    """A clean image's content, and where that lies in it. One without a border is returned as it is."""
    image = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
    box = content_box(image)
    return jpeg if box == WHOLE else as_jpeg(image.crop(in_pixels(box, image.size))), box


def in_pixels(box: Box, size: tuple[int, int]) -> tuple[int, int, int, int]:
    left, top, right, bottom = (round(share * side) for share, side in zip(box, size * 2, strict=True))
    return left, top, max(right, left + 1), max(bottom, top + 1)
