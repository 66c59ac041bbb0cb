"""Huge pages read, within about twice their size, and a stack is never held whole."""

import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuseg.images.reader import open_image
from tests.images.pictures import assert_same, by_pillow, by_tifffile, netpbm, npy, png_chunk


def peak_of_reading(path, index=0):
    """The page, and the most memory that Python and NumPy held for it."""
    tracemalloc.start()
    try:
        with open_image(path) as image:
            return image.read(index), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_an_a0_scan_at_600_dpi():
    width, height = 14043, 19866
    rows = np.zeros((height, (width + 7) // 8 + 1), np.uint8)
    rows[-1, 1:] = 255
    data = (
        b"\x89PNG\r\n\x1a\n"
        + png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
        + png_chunk(b"IDAT", zlib.compress(rows, 1))
        + png_chunk(b"IEND", b"")
    )
    with open_image(data) as image:
        pixels = image.read(0)
    assert pixels.shape == (height, width)
    assert np.count_nonzero(pixels) == np.count_nonzero(pixels[-1]) == width


ENCODERS = {
    "palette png": lambda a: by_pillow(Image.fromarray(a).convert("P"), "PNG", compress_level=1),
    "jpeg": imagecodecs.jpeg8_encode,
    "one-strip tiff": lambda a: by_tifffile(a, compression="zstd", rowsperstrip=len(a)),
    "tiled tiff": lambda a: by_tifffile(a, compression="zstd", tile=(256, 256)),
    "big-endian pgm": lambda a: netpbm(a.astype("u2")),
    "bmp": lambda a: by_pillow(a, "BMP"),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_a_read_takes_about_twice_the_page_at_most(name, tmp_path):
    picture = np.zeros((2048, 4096), np.uint8)
    picture[1024:] = 200
    (tmp_path / "image").write_bytes(ENCODERS[name](picture))
    peak_of_reading(ENCODERS[name](picture[:16, :16]))  # imports are not the page's
    pixels, peak = peak_of_reading(tmp_path / "image")
    assert np.array_equal(pixels, picture)
    assert peak < 2.4 * pixels.nbytes


@pytest.mark.parametrize("encode", [npy, by_tifffile])
def test_one_page_of_a_stack_takes_the_memory_of_one(encode, tmp_path):
    stack = np.arange(40, dtype=np.uint8)[:, None, None] + np.zeros((500, 500), np.uint8)
    (tmp_path / "stack").write_bytes(encode(stack))
    peak_of_reading(encode(stack[:2, :5, :5]))
    pixels, peak = peak_of_reading(tmp_path / "stack", 31)
    assert_same(pixels, stack[31])
    assert peak < 3 * pixels.nbytes


def test_an_imagej_stack_past_4_gb_in_one_directory(tmp_path):
    path, count, side = tmp_path / "sparse.tif", 4200, 1024
    description = f"ImageJ=1.54\nimages={count}\nslices={count}\n"
    offset, _ = tifffile.imwrite(
        path, shape=(side, side), dtype="u1", description=description, metadata=None,
        returnoffset=True,
    )  # fmt: skip
    with open(path, "r+b") as file:
        file.seek(offset + count * side * side - 1)
        file.write(b"\7")
    with open_image(path) as image:
        assert len(image.pages) == count
        assert image.read(count - 1)[-1, -2:].tolist() == [0, 7]
    path.unlink()
