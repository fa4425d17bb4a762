"""The one decoder: any image file becomes a small, upright sRGB JPEG, for ingest, `predict` and HTTP alike.

Pillow reads JPEG and JPEG 2000, which it can decode at a fraction of their size. libvips streams the other formats,
so that a 200-megapixel TIFF is never whole in memory.
"""

import io
import math
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pic_scale
import simplejpeg
from PIL import BmpImagePlugin, ExifTags, Image, ImageCms, ImageFile, Jpeg2KImagePlugin, JpegImagePlugin

from morelli.errors import ImageError, ImageTooLarge

DECODER_VERSION = 3  # raise it when the same file gives other pixels; ingest then reads the originals again
SHORT_SIDE = 256
LONG_SIDE = 1024
VIEWING_ZOOM = 4
MAX_PIXELS = 500_000_000
MAX_KEPT_BYTES = 256 * 1024
READ_AT_ONCE = 4 * 2**20  # after each part, the decoder waits for its turn among the threads
SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpf", ".jpg", ".jpx", ".png", ".tif", ".tiff"}
    | {".webp"}
)
# Picture formats that cannot be decoded. They count as images, so that each is rejected by name and not passed over.
UNREADABLE_SUFFIXES = frozenset({".arw", ".cr2", ".cr3", ".dng", ".heic", ".heif", ".jxl", ".nef", ".psd"})
NOT_AN_IMAGE = "not a JPEG, PNG, TIFF, WebP, JPEG 2000, AVIF, GIF or BMP image"

_PILLOW_READERS = (JpegImagePlugin.JpegImageFile, Jpeg2KImagePlugin.Jpeg2KImageFile, BmpImagePlugin.BmpImageFile)
_VIPS_LOADERS = ("pngload", "tiffload", "webpload", "gifload", "heifload")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")  # damaged EXIF


@dataclass(frozen=True)
class CleanImage:
    jpeg: bytes
    pixels: Image.Image
    width: int  # of the original, upright
    height: int


@dataclass(frozen=True)
class _Shrunk:
    """Eight-bit pixels at their final size, still in the file's own colours and orientation."""

    image: Image.Image
    original_size: tuple[int, int]
    profile: bytes | None
    orientation: int


def is_image_name(name: str) -> bool:
    suffix = name[name.rfind(".") :].lower()
    return suffix in SUFFIXES or suffix in UNREADABLE_SUFFIXES


def clean_image(original: bytes | Path, zoom: int = 1) -> CleanImage:
    """Decode a file, whatever its name says that it is, for a model or, with `zoom`, for the eye. Raises ImageError."""
    with io.BytesIO(original) if isinstance(original, bytes) else original.open("rb") as file:
        size = file.seek(0, io.SEEK_END)
        if not size:
            raise ImageError("the file is empty")
        try:
            image = _open_with_pillow(file)
            if image is not None and size <= MAX_KEPT_BYTES and _is_clean(image):
                image.load()  # finds a truncated file
                file.seek(0)
                return CleanImage(file.read(), image, *image.size)
            return _finish(_shrink_with_vips(file, zoom) if image is None else _shrink_with_pillow(image, zoom))
        except (OSError, ValueError, EOFError) as error:
            raise ImageError(f"the image is truncated or damaged ({error})") from error


def _finish(shrunk: _Shrunk) -> CleanImage:
    image = _to_srgb(_on_white(shrunk.image), shrunk.profile)
    width, height = shrunk.original_size
    if shrunk.orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[shrunk.orientation])
        if shrunk.orientation >= 5:
            width, height = height, width
    image.info.clear()
    return CleanImage(as_jpeg(image), image, width, height)


def as_jpeg(image: Image.Image, quality: int = 95) -> bytes:
    """Of an RGB image. Pillow's own encoder would hold up all other threads."""
    return bytes(simplejpeg.encode_jpeg(np.asarray(image), quality, colorsubsampling="444" if quality > 90 else "420"))


def _clean_size(width: int, height: int, zoom: int = 1) -> tuple[int, int]:
    if width * height > MAX_PIXELS:
        raise ImageTooLarge(f"{width:,} x {height:,} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels")
    scale = min(1, zoom * SHORT_SIDE / min(width, height), zoom * LONG_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _open_with_pillow(file: IO[bytes]) -> ImageFile.ImageFile | None:
    # The readers are called directly because Image.open applies a pixel limit that is global to the process.
    for reader in _PILLOW_READERS:
        file.seek(0)
        with suppress(SyntaxError):
            image = reader(file)
            image.decodermaxblock = READ_AT_ONCE
            return image
    return None


def _is_clean(image: Image.Image) -> bool:
    """A small JPEG without metadata is kept byte for byte: a second compression would only blur it."""
    return (
        isinstance(image, JpegImagePlugin.JpegImageFile)
        and image.mode == "RGB"
        and image.size == _clean_size(*image.size)
        and all(marker == "APP0" for marker, _ in image.applist)
    )


def _shrink_with_pillow(image: Image.Image, zoom: int) -> _Shrunk:
    size, profile, orientation = image.size, image.info.get("icc_profile"), _orientation(image)
    target = _clean_size(*size, zoom)
    if isinstance(image, Jpeg2KImagePlugin.Jpeg2KImageFile):
        image = _load_lower_resolution(image, halvings=int(math.log2(size[0] / target[0])))
    else:
        image.draft(None, target)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("1", "P", "PA"):  # modes that do not resize smoothly
        image = image.convert("L" if image.mode == "1" else "RGBA")
    return _Shrunk(_resized(image, target), size, profile, orientation)


def _resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    if image.mode == "RGB" and image.size != size and min(size) >= 8:  # Pillow would take as long as the decoding did
        resized: Image.Image = pic_scale.resize(image, size, pic_scale.Resampling.BICUBIC)
        return resized
    return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)


def _load_lower_resolution(image: Jpeg2KImagePlugin.Jpeg2KImageFile, halvings: int) -> Image.Image:
    """Decode a lower resolution that the file holds. Its header does not tell Pillow how many there are."""
    file = image.fp
    assert file is not None
    for attempt in range(min(halvings, 5), 0, -1):
        file.seek(0)
        smaller = Jpeg2KImagePlugin.Jpeg2KImageFile(file)
        smaller.reduce = attempt
        # Pillow rounds the reduced size to the nearest pixel, and OpenJPEG rounds it up.
        smaller._size = (-(-image.width >> attempt) << attempt, -(-image.height >> attempt) << attempt)
        with suppress(OSError):
            smaller.load()
            return smaller.copy()
    file.seek(0)
    return Jpeg2KImagePlugin.Jpeg2KImageFile(file).copy()


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # damaged metadata fails in many ways, and none is a reason to lose the picture
        return 1


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        with suppress(OSError, ImageCms.PyCMSError):  # a damaged profile, or one for other channels
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
            image = converted or image
    return image if image.mode == "RGB" else image.convert("RGB")


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode not in ("RGBA", "LA"):
        return image
    paper = Image.new(image.mode[:-1], image.size, "white")
    paper.paste(image, mask=image)
    return paper


def _shrink_with_vips(file: IO[bytes], zoom: int) -> _Shrunk:
    import pyvips  # slow to load, and most collections are all JPEG

    pyvips.cache_set_max(0)
    pyvips.block_untrusted_set(True)
    file.seek(0)
    source = pyvips.SourceCustom()
    source.on_read(file.read)
    source.on_seek(file.seek)
    try:
        image = pyvips.Image.new_from_source(source, "", access="sequential", fail_on="error")
    except pyvips.Error as error:
        raise ImageError(f"{NOT_AN_IMAGE}, or one whose header is truncated or of a rare kind") from error
    if not image.get("vips-loader").startswith(_VIPS_LOADERS):
        raise ImageError(NOT_AN_IMAGE)
    if image.format not in ("uchar", "ushort") and image.interpretation not in ("scrgb", "lab", "labs"):
        raise ImageError("its 32-bit or signed samples have no set range; save it with 8 or 16 bits")
    size = (image.width, image.height)
    width, height = _clean_size(*size, zoom)
    profile = image.get("icc-profile-data") if image.get_typeof("icc-profile-data") else None
    orientation = image.get("orientation") if image.get_typeof("orientation") else 1
    space = {"cmyk": "cmyk", "b-w": "b-w", "grey16": "b-w"}.get(image.interpretation, "srgb")
    mode = {"cmyk": "CMYK", "b-w": "L", "srgb": "RGB"}[space]
    try:
        if space == "cmyk" or image.format == "ushort":
            image = image.cast("uchar", shift=True).copy(interpretation=space)
        else:
            image = image.colourspace(space)
        if image.hasalpha():  # before resizing, or hidden colours would bleed into the edges
            image = image[: len(mode) + 1].flatten(background=0 if space == "cmyk" else 255)
        image = image.resize(width / size[0], vscale=height / size[1], kernel="cubic").cast("uchar")
        small = Image.frombytes(mode, (image.width, image.height), bytes(image.write_to_memory()))
    except pyvips.Error as error:
        raise OSError(error.detail.strip().partition("\n")[0]) from error
    return _Shrunk(small, size, profile, orientation)
