"""Small pictures, and the bytes that other libraries make of them."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import tifffile
from hypothesis import HealthCheck, settings
from PIL import Image

from gpuseg.images.encoder import Mask
from gpuseg.images.formats import picture_format
from gpuseg.images.metadata import Metadata, PageInfo
from gpuseg.images.reader import open_image
from gpuseg.images.writer import MaskWriter

TWO = np.repeat(np.array([[50, 200]], np.uint8), 32, axis=1).repeat(64, axis=0)


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def noise(shape, dtype="u1", seed=0):
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return random.normal(0, 100, shape).astype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    limits, native = np.iinfo(dtype), dtype.newbyteorder("=")
    return random.integers(limits.min, limits.max, shape, native, endpoint=True).astype(dtype)


def read_pages(source, **options):
    """Every page, each checked against what the header promised."""
    with open_image(source) as image:
        pages = [image.read(index, **options) for index in range(len(image.pages))]
    for pixels, page in zip(pages, image.pages, strict=True):
        assert pixels.shape[:2] == (page.height, page.width)
        assert pixels.dtype == page.dtype
        assert pixels.dtype.isnative
        assert pixels.ndim == 2 or pixels.shape[2] in (2, 3, 4)
        assert pixels.nbytes <= page.nbytes
        assert pixels.flags.writeable
    return pages


def read_one(source, **options):
    (pixels,) = read_pages(source, **options)
    return pixels


def header(source):
    with open_image(source) as image:
        return image


def looks_like_image(path):
    """Whether `path` starts as a readable format does."""
    format = picture_format(path)
    return bool(format and format.reader)


def assert_same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


def assert_close(actual, expected, tolerance):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(float) - expected).max() <= tolerance


def by_pillow(picture, format, **options):
    """`picture` is an array or an image, or a list of them for several frames."""
    frames = picture if isinstance(picture, list) else [picture]
    first, *rest = (Image.fromarray(f) if isinstance(f, np.ndarray) else f for f in frames)
    if rest:
        options |= {"save_all": True, "append_images": rest}
    file = io.BytesIO()
    first.save(file, format, **options)
    return file.getvalue()


def by_tifffile(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def netpbm(array, maximum=None, plain=False):
    maximum = maximum or np.iinfo(array.dtype).max
    magic = 2 + (array.ndim == 3) + 3 * (not plain)
    start = b"P%d\n# a remark\n%d %d\n%d\n" % (magic, array.shape[1], array.shape[0], maximum)
    if plain:
        return start + " ".join(map(str, array.ravel())).encode() + b"\n"
    return start + array.astype(">u2" if maximum > 255 else "u1").tobytes()


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_claiming(width, height):
    return (
        b"\x89PNG\r\n\x1a\n"
        + png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
        + png_chunk(b"IDAT", zlib.compress(bytes(100)))
        + png_chunk(b"IEND", b"")
    )


def samples_of_every_format():
    grey, colour = noise((9, 11)), noise((9, 11, 3))
    frames = [noise((9, 11), seed=seed) for seed in range(3)]
    stack = np.array(frames)
    return {
        "png": by_pillow(grey, "PNG", dpi=(300, 300)),
        "palette png": by_pillow(Image.fromarray(colour).quantize(5), "PNG"),
        "apng": by_pillow(frames, "PNG"),
        "jpeg": by_pillow(colour, "JPEG"),
        "progressive jpeg": by_pillow(grey, "JPEG", progressive=True),
        "jp2": imagecodecs.jpeg2k_encode(grey, reversible=True),
        "j2k": imagecodecs.jpeg2k_encode(grey, reversible=True, codecformat="j2k"),
        "bmp": by_pillow(colour, "BMP"),
        "gif": by_pillow([frame // 64 * 64 for frame in frames], "GIF"),
        "webp": by_pillow(colour, "WEBP"),
        "animated webp": by_pillow(frames, "WEBP", lossless=True),
        "pgm": netpbm(grey),
        "plain pgm": netpbm(grey, plain=True),
        "pbm": by_pillow(grey > 127, "PPM"),
        "npy": npy(stack),
        "tiff": by_pillow(frames, "TIFF"),
        "lzw tiff": by_pillow(frames, "TIFF", compression="tiff_lzw"),
        "group 4 tiff": by_pillow([frame > 127 for frame in frames], "TIFF", compression="group4"),
        "jpeg tiff": by_tifffile(grey, compression="jpeg"),
        "tiled bigtiff": by_tifffile(grey, tile=(16, 16), bigtiff=True, compression="zlib"),
        "imagej": by_tifffile(stack, imagej=True),
        "imagej in one directory": by_tifffile(stack, imagej=True, truncate=True),
        "ome": by_tifffile(stack, ome=True, photometric="minisblack", metadata={"axes": "ZYX"}),
    }


def mask_of(array, palette=None):
    if array.dtype == bool:
        return Mask(np.packbits(array, axis=1), array.shape[1], 1, palette)
    return Mask(np.ascontiguousarray(array), array.shape[1], 8, palette)


def write_masks(file, arrays, format, metadata=None, pages=None, palette=None, **options):
    pages = pages or [PageInfo(a.shape[1], a.shape[0], np.dtype("u1")) for a in arrays]
    with MaskWriter(file, format, metadata or Metadata(), pages, **options) as writer:
        for array in arrays:
            mask = mask_of(array.copy(), palette)
            writer.write(mask)
            mask.rows[:] = 0x55  # the caller recycles its buffer


def by_gpuseg(arrays, format, *arguments, **options):
    file = io.BytesIO()
    write_masks(file, arrays, format, *arguments, **options)
    return file.getvalue()


def masks_like(source, format="tif", **options):
    """Blank masks with the metadata of `source`."""
    image = header(source)
    arrays = [np.zeros((page.height, page.width), np.uint8) for page in image.pages]
    return by_gpuseg(arrays, format, image.metadata, image.pages, **options)
