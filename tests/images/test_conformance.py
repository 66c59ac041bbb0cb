"""Public conformance files, against decoders that gpuseg does not use for them."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, ImageSequence

from gpuseg.errors import InputError
from gpuseg.images.formats import IMAGE_SUFFIXES
from tests.command import written_by_gpuseg
from tests.data import DATA, needs_data
from tests.images.pictures import assert_close, assert_same, looks_like_image, read_one, read_pages

pytestmark = [needs_data("formats"), pytest.mark.filterwarnings("error")]

FORMATS = DATA / "formats"
REFUSED = {
    "logluv-3c-16b.tiff": "LogLuv",
    "ojpeg_zackthecat_subsamp22_single_strip.tiff": "old-style JPEG",
}
# Pillow cannot read these, or gets them wrong; each has its own test below.
BEYOND_PILLOW = {
    "rgb32bf.bmp",
    "testorig12.jpg",
    "minisblack-2c-8b-alpha.tiff",
    "test_float64_predictor2_be_lzw.tif",
    "test_float64_predictor2_le_lzw.tif",
    "tbbn0g04.png",
    "tbwn0g16.png",
}
# Rounding of 5-bit fields, of alpha and of 16 bits to 8; Pillow's Lab is a coarse table.
TOLERANCES = {
    "rgb16.bmp": 1,
    "rgb16-565.bmp": 1,
    "rgb16-565pal.bmp": 1,
    "32bpp-None.tiff": 1,
    "rgb-3c-16b.ppm": 1,
    "hopper.Lab.tif": 9,
}
FILES = sorted(FORMATS.glob("*/*"))


def read(name, **options):
    return read_one(next(FORMATS.glob(f"*/{name}")), **options)


@pytest.mark.parametrize("folder", sorted({path.parent.name for path in FILES}))
def test_every_file_matches_pillow(folder, capfd):
    for path in sorted((FORMATS / folder).iterdir()):
        assert path.suffix in IMAGE_SUFFIXES
        assert looks_like_image(path)
        assert not written_by_gpuseg(path)
        if path.name in REFUSED or path.name in BEYOND_PILLOW:
            continue
        pages = read_pages(path, keep_colour=True)
        assert capfd.readouterr().err == "", path
        with Image.open(path) as image:
            for pixels, frame in zip(pages, ImageSequence.Iterator(image), strict=True):
                frame = ImageOps.exif_transpose(frame)
                if pixels.ndim == 2 and pixels.dtype != np.uint8:
                    expected = np.asarray(frame).astype(pixels.dtype)
                else:
                    mode = ("L", "LA", "RGB", "RGBA")[np.atleast_3d(pixels).shape[2] - 1]
                    expected = np.asarray(frame.convert(mode))
                    pixels = pixels >> 8 * (pixels.itemsize - 1)
                difference = cv2.absdiff(pixels.astype("f4"), expected.astype("f4")).max()
                assert difference <= TOLERANCES.get(path.name, 0), path
        capfd.readouterr()


def test_16_bit_colour_matches_opencv_at_full_depth():
    paths = [*FORMATS.glob("pngsuite/bas?[26]?16.png"), *FORMATS.glob("*/rgb-3c-16b.*")]
    assert len(paths) == 6
    for path in paths:
        expected = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        assert_same(read_one(path), expected[..., [2, 1, 0, 3][: expected.shape[2]]])


@pytest.mark.parametrize(("name", "cause"), REFUSED.items())
def test_refused_by_name(name, cause):
    with pytest.raises(InputError, match=cause):
        read(name)


@pytest.mark.parametrize(
    "names",
    [
        "rgb24.bmp rgb24pal.bmp rgb32.bmp rgb32bf.bmp",
        "pal8.bmp pal8-0.bmp pal8os2.bmp pal8rle.bmp pal8topdown.bmp pal8v4.bmp pal8v5.bmp",
        "pal4.bmp pal4rle.bmp",
        "pal1.bmp pal1wb.bmp",
        "minisblack-1c-8b.tiff minisblack-1c-8b.pgm",
        "miniswhite-1c-1b.tiff miniswhite-1c-1b.pbm",
        "rgb-3c-8b.tiff rgb-3c-8b.ppm",
        "rgb-3c-16b.tiff rgb-3c-16b.ppm",
        "hopper_1bit.pbm hopper_1bit_plain.pbm",
        "hopper_8bit.pgm hopper_8bit_plain.pgm",
        "hopper_8bit.ppm hopper_8bit_plain.ppm",
        "hopper_16bit.pgm hopper_16bit_plain.pgm",
        "hopper.pfm hopper_be.pfm",
        "hopper.tif hopper_bigtiff.tif hopper_lzw.tif hopper_lzma.tif",
        "12bit.cropped.tif 12in16bit.tif",
        "16bit.cropped.tif 16bit.MM.cropped.tif 16bit.deflate.tif 16bit.MM.deflate.tif",
        "tiff_16bit_RGB.tiff tiff_tiled_planar_16bit_RGB.tiff",
        "test_float64_predictor2_be_lzw.tif test_float64_predictor2_le_lzw.tif",
        "basn3p02.png basi3p02.png",
        "basn0g16.png basi0g16.png oi9n0g16.png",
    ],
    ids=lambda names: names.split()[0],
)
def test_the_same_picture_gives_the_same_pixels(names):
    first, *others = names.split()
    for name in others:
        assert_same(read(name), read(first))


def test_12_bit_jpeg_keeps_its_depth():
    deep = read("testorig12.jpg")
    assert deep.max() > 4000
    assert np.abs(deep / 4095 * 255 - read("testorig.jpg")).mean() < 4


def test_float64_with_a_predictor_matches_opencv():
    path = FORMATS / "libtiff/test_float64_predictor2_le_lzw.tif"
    assert_same(read_one(path), cv2.imread(str(path), cv2.IMREAD_UNCHANGED))


@pytest.mark.parametrize("number", range(2, 9))
def test_each_orientation_of_one_page_comes_upright(number):
    differs = read(f"g4_orientation_{number}.tif") != read("g4_orientation_1.tif")
    assert differs.mean() < 0.01  # the files are not exact copies


def test_planar_premultiplied_grey():
    path = FORMATS / "libtiff/minisblack-2c-8b-alpha.tiff"
    pixels, (grey, alpha) = read_one(path), tifffile.imread(path)
    assert_same(pixels[..., 1], alpha)
    assert_close(pixels[..., 0] * (alpha / 255), np.minimum(grey, alpha), 1)


@pytest.mark.parametrize("name", ["tbbn0g04.png", "tbwn0g16.png"])
def test_grey_colour_key_is_transparent(name):
    pixels = read(name)
    grey = cv2.imread(str(FORMATS / "pngsuite" / name), cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH)
    assert_same(pixels[..., 0], grey)
    assert_same(pixels[..., 1] == 0, grey == grey[0, 0])
