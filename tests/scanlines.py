"""PNG files with every filter type mixed by row, and planes that are read from them."""

import struct
import zlib

import numpy as np

from gpuseg.images.reader import open_image
from gpuseg.method.planes import Encoded, Plane
from tests.data import DATA
from tests.images.pictures import png_chunk

LAYOUTS = [(samples, dtype) for dtype in ("u1", "u2") for samples in (1, 2, 3, 4)]
PNG_SUITE = sorted(DATA.glob("formats/pngsuite/*.png"))


def filter_rows(picture, seed=0):
    """The scanlines of `picture`, by the formulas of the PNG specification."""
    stored = picture.astype(picture.dtype.newbyteorder(">"), order="C")
    rows = stored.reshape(len(picture), -1).view(np.uint8).astype(np.int16)
    step = rows.shape[1] // picture.shape[1]
    padded = np.pad(rows, ((1, 0), (step, 0)))
    left, above, corner = padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]
    distances = [abs(left + above - corner - each) for each in (left, above, corner)]
    paeth = np.choose(np.argmin(distances, axis=0), [left, above, corner])
    types = np.random.default_rng(seed).integers(0, 5, (len(rows), 1))
    predicted = np.choose(types, [0, left, above, (left + above) // 2, paeth])
    return np.hstack([types, rows - predicted]).astype(np.uint8)


def chunks_of(picture, stream=None, chunk_bytes=8192, seed=0):
    height, width, samples = (*picture.shape, 1)[:3]
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[samples]
    header = struct.pack(">IIBBBBB", width, height, 8 * picture.itemsize, colour_type, 0, 0, 0)
    stream = stream or zlib.compress(filter_rows(picture, seed), 1)
    pieces = [stream[start : start + chunk_bytes] for start in range(0, len(stream), chunk_bytes)]
    return [(b"IHDR", header), *((b"IDAT", piece) for piece in pieces), (b"IEND", b"")]


def png_of(chunks):
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*each) for each in chunks)


def read_plane(source, allocate=np.empty):
    with open_image(source) as image:
        return Plane(image.read_encoded(0, allocate))


def filtered_plane(picture, seed=0):
    plane = read_plane(png_of(chunks_of(picture, seed=seed)))
    assert isinstance(plane.pixels, Encoded)
    return plane


def shape_of(height, width, samples):
    return (height, width) if samples == 1 else (height, width, samples)
