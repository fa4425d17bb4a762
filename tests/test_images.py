import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import pyvips
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from helpers import encoded, picture
from morelli.collection.images import clean_image
from morelli.errors import ImageError, ImageTooLarge

PLAIN = picture(1, (903, 601))
GREY = PLAIN.convert("L")
BILEVEL = GREY.point(lambda value: 255 * (value > 128)).convert("1")
PALETTE = PLAIN.quantize(256)
GREY16 = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)
VIPS = pyvips.Image.new_from_array(np.asarray(PLAIN), interpretation="srgb")
WIDE = VIPS.linear(1.5, -60).cast("uchar")  # saturated enough that ignoring a profile would show
WIDE_TWIN = Image.fromarray(WIDE.numpy())
PRESS = VIPS.icc_transform("cmyk", input_profile="srgb")


def with_hole(image):
    """An image with a black, transparent corner, and its twin with a white one."""
    holed, twin = image.convert(image.mode + "A"), image.convert("RGB")
    holed.paste((0,) * len(holed.mode), (0, 0, 300, 300))
    twin.paste("white", (0, 0, 300, 300))
    return holed, twin


HOLED, HOLED_TWIN = with_hole(PLAIN)
GREY_HOLED, GREY_HOLED_TWIN = with_hole(GREY)
ON_PAPER = Image.open(io.BytesIO(PRESS.tiffsave_buffer()))
PRESS_TWIN = ImageCms.profileToProfile(
    ON_PAPER, io.BytesIO(ON_PAPER.info["icc_profile"]), ImageCms.createProfile("sRGB"), outputMode="RGB"
)

FORMS = {
    "jpeg": (lambda: encoded(PLAIN, quality=95), PLAIN),
    "progressive jpeg": (lambda: encoded(PLAIN, quality=95, progressive=True), PLAIN),
    "cmyk jpeg": (lambda: encoded(PLAIN.convert("CMYK"), quality=95), PLAIN),
    "cmyk tiff": (lambda: encoded(PLAIN.convert("CMYK"), "TIFF"), PLAIN),
    "cmyk jpeg with a profile": (lambda: PRESS.jpegsave_buffer(Q=95), PRESS_TWIN),
    "cmyk tiff with a profile": (PRESS.tiffsave_buffer, PRESS_TWIN),
    "p3 jpeg": (lambda: WIDE.icc_transform("p3", input_profile="srgb").jpegsave_buffer(Q=95), WIDE_TWIN),
    "p3 png": (lambda: WIDE.icc_transform("p3", input_profile="srgb").pngsave_buffer(), WIDE_TWIN),
    "16-bit rgb tiff": (lambda: VIPS.colourspace("rgb16").tiffsave_buffer(), PLAIN),
    "16-bit rgb png": (lambda: VIPS.colourspace("rgb16").pngsave_buffer(bitdepth=16), PLAIN),
    "16-bit lab tiff": (lambda: VIPS.colourspace("labs").tiffsave_buffer(), PLAIN),
    "16-bit grey png": (lambda: encoded(GREY16, "PNG"), GREY),
    "16-bit grey tiff": (lambda: encoded(GREY16, "TIFF"), GREY),
    "16-bit grey jpeg 2000": (lambda: encoded(GREY16, "JPEG2000"), GREY),
    "1-bit png": (lambda: encoded(BILEVEL, "PNG"), BILEVEL),
    "1-bit tiff": (lambda: encoded(BILEVEL, "TIFF", compression="group4"), BILEVEL),
    "grey jpeg": (lambda: encoded(GREY, quality=95), GREY),
    "palette png": (lambda: encoded(PALETTE, "PNG"), PALETTE),
    "palette bmp": (lambda: encoded(PALETTE, "BMP"), PALETTE),
    "gif": (lambda: encoded(PALETTE, "GIF"), PALETTE),
    "alpha png": (lambda: encoded(HOLED, "PNG"), HOLED_TWIN),
    "alpha webp": (lambda: encoded(HOLED, "WEBP", lossless=True), HOLED_TWIN),
    "alpha jpeg 2000": (lambda: encoded(HOLED, "JPEG2000"), HOLED_TWIN),
    "grey alpha png": (lambda: encoded(GREY_HOLED, "PNG"), GREY_HOLED_TWIN),
    "lzw tiff": (lambda: encoded(PLAIN, "TIFF", compression="tiff_lzw"), PLAIN),
    "tiled pyramid tiff": (lambda: VIPS.tiffsave_buffer(tile=True, pyramid=True, bigtiff=True), PLAIN),
    "webp": (lambda: encoded(PLAIN, "WEBP", quality=95), PLAIN),
    "avif": (lambda: encoded(PLAIN, "AVIF", quality=95, speed=10), PLAIN),
    "jpeg 2000": (lambda: encoded(PLAIN, "JPEG2000"), PLAIN),
    "jpeg 2000 of one resolution": (lambda: encoded(PLAIN, "JPEG2000", num_resolutions=1), PLAIN),
    "damaged exif": (lambda: encoded(PLAIN, quality=95, exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff junk"), PLAIN),
    "damaged profile": (lambda: encoded(PLAIN, quality=95, icc_profile=b"junk" * 50), PLAIN),
    "damaged png profile": (lambda: encoded(PLAIN, "PNG", icc_profile=b"junk" * 50), PLAIN),
    "png text with a wrong checksum": (lambda: with_bad_text_chunk(encoded(PLAIN, "PNG")), PLAIN),
}


def with_bad_text_chunk(png):
    return png[:33] + struct.pack(">I", 7) + b"tEXtkey\0val" + b"\0\0\0\0" + png[33:]


def distance(data, twin):
    ours = np.asarray(Image.open(io.BytesIO(clean_image(data).jpeg)), dtype=float)
    expected = twin.convert("RGB").resize(ours.shape[1::-1], Image.Resampling.BICUBIC)
    assert abs(ours.shape[1] / ours.shape[0] - twin.width / twin.height) < 0.01
    return np.abs(ours - np.asarray(expected)).mean()


@pytest.mark.parametrize("form", FORMS)
def test_each_form_decodes_like_its_plain_twin(form):
    make, twin = FORMS[form]
    assert distance(make(), twin) < 2


def test_the_comparison_would_notice_an_ignored_profile():
    assert distance(WIDE.icc_transform("p3", input_profile="srgb").pngsave_buffer(keep="none"), WIDE_TWIN) > 4


@pytest.mark.parametrize("format", ["JPEG", "TIFF", "WEBP", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(format, orientation):
    from PIL import ImageOps

    stored, exif = picture(2, (400, 300)), Image.Exif()
    exif[0x0112] = orientation
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(stored, "PNG", exif=exif))))
    data = encoded(stored, format, exif=exif, **({"quality": 95} if format in ("JPEG", "WEBP") else {}))
    assert distance(data, upright) < 2
    assert (clean_image(data).width, clean_image(data).height) == upright.size


def test_a_clean_image_is_kept_byte_for_byte_and_metadata_is_not():
    clean = clean_image(encoded(PLAIN)).jpeg
    assert clean_image(clean).jpeg == clean
    assert b"the donor's address" not in clean_image(encoded(picture(), comment="the donor's address")).jpeg


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "JPEG2000", "GIF", "BMP"])
@pytest.mark.parametrize("size", [(96, 64), (900, 600)])
def test_a_truncated_file_is_rejected(format, size):
    data = encoded(picture(3, size), format)
    with pytest.raises(ImageError, match="truncated"):
        clean_image(data[: len(data) * 2 // 3])


@pytest.mark.parametrize(
    "data", [b"", b"<html>Not found</html>", b'<svg xmlns="http://www.w3.org/2000/svg"/>', b"1,2\n3,4"]
)
def test_what_is_no_picture_is_rejected(data):
    with pytest.raises(ImageError):
        clean_image(data)


def test_samples_without_a_set_range_are_rejected_and_not_blanked():
    with pytest.raises(ImageError, match="8 or 16 bits"):
        clean_image(encoded(Image.new("F", (40, 40), 0.5), "TIFF"))


SMALL = [encoded(picture(4, (40, 30)), format) for format in ("JPEG", "PNG", "TIFF", "WEBP", "JPEG2000", "GIF", "BMP")]


@given(st.sampled_from(SMALL), st.integers(0, 400), st.integers(0, 255))
def test_a_corrupt_file_gives_an_image_or_an_image_error(data, position, value):
    data = bytearray(data)
    data[position % len(data)] = value
    try:
        jpeg = clean_image(bytes(data)).jpeg
    except ImageError:
        return
    assert Image.open(io.BytesIO(jpeg)).mode == "RGB"


def test_too_many_pixels_are_refused_from_the_header():
    png = bytearray(encoded(picture(), "PNG"))
    png[16:24] = struct.pack(">II", 30_000, 30_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(ImageTooLarge, match="500 megapixels"):
        clean_image(bytes(png))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["scan.jpg", "scan.tif[compression=packbits]", "scan.png[compression=1]"])
def test_a_200_megapixel_scan_takes_little_memory(tmp_path, name):
    pyvips.Image.new_from_array(np.asarray(picture(5, (100, 125))), interpretation="srgb").zoom(127, 127).write_to_file(
        str(tmp_path / name)
    )
    script = (
        "import pathlib, re, sys; from morelli.collection.images import clean_image;"
        "image = clean_image(pathlib.Path(sys.argv[1]));"
        "print(image.width * image.height, re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
    )
    path = tmp_path / name.partition("[")[0]
    pixels, peak_kib = map(int, subprocess.check_output([sys.executable, "-c", script, path]).split())
    assert pixels > 200e6
    assert peak_kib < 400 * 1024  # the pixels alone are 600 MB
