"""The host's Group 4 encoder and reduced JPEG decoder, held to libtiff and libjpeg."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuseg.bench import scenes
from gpuseg.images.formats.group4 import encode_group4
from gpuseg.images.formats.jpeg import JpegDecoder
from gpuseg.images.formats.jpeg_scan import block_means
from gpuseg.images.source import Source


def by_libtiff(white):
    data = imagecodecs.tiff_encode(~white, compression=4, rowsperstrip=len(white))
    page = tifffile.TiffFile(io.BytesIO(data)).pages[0]
    return data[page.dataoffsets[0] :][: page.databytecounts[0]]


@pytest.mark.parametrize("width", [1, 2, 7, 63, 64, 65, 128, 1001])
def test_group_4_is_that_of_libtiff(width):
    random = np.random.default_rng(width)
    pages = [random.random((40, width)) < share for share in (0, 0.02, 0.5, 0.98, 1)]
    pages += [np.indices((9, width)).sum(axis=0) % step == 0 for step in (2, 3, 7)]
    for white in *pages, scenes.scan(1001)[:200, :width] > 128:
        rows = np.packbits(white, axis=1)
        rows[:, -1] |= random.integers(0, 1 << -width % 8, len(rows), np.uint8)
        assert encode_group4(rows, width) == by_libtiff(white)


def test_group_4_has_every_length_of_run():
    lengths = [*range(130), *range(130, 5400, 31)]
    white = np.ones((2 * len(lengths), 10_900), bool)
    for row, length in zip(white[::2], lengths, strict=True):
        row[length : 2 * length] = False
    assert encode_group4(np.packbits(white, axis=1), 10_900) == by_libtiff(white)


def jpeg(mode="RGB", **keywords):
    noise = np.random.default_rng(0).integers(0, 90, (150, 203, 1))
    tints = np.add.outer(np.arange(150), np.arange(203))[..., None] * [0.4, 0.2, -0.3] + [
        0,
        50,
        160,
    ]
    image = Image.fromarray((noise + tints).astype(np.uint8)).convert(mode)
    image.save(file := io.BytesIO(), "jpeg", **keywords)
    return file.getvalue()


def means(data):
    decoder = JpegDecoder(Source(data), 1 << 20)
    return block_means(decoder.source, decoder.segments)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize(
    "keywords",
    [
        {"quality": 100, "subsampling": 0},
        {"quality": 90, "subsampling": 1, "optimize": True},
        {"quality": 30, "subsampling": 2},
        {"restart_marker_blocks": 3},
    ],
)
def test_block_means_are_those_of_libjpeg(mode, keywords):
    data = jpeg(mode, **keywords)
    expected = np.asarray(Image.frombytes(mode, (26, 19), data, "jpeg", mode, "", 8, 0), int)
    is_subsampled = mode == "RGB" and keywords.get("subsampling") != 0
    assert np.abs(means(data) - expected).max() <= (7 if is_subsampled else 2)


def test_unusual_and_damaged_jpegs_are_left_to_libjpeg():
    data, random = jpeg(), np.random.default_rng(0)
    assert means(jpeg(progressive=True)) is None
    assert means(data[:-900]) is None and means(data[:-900] + data[-2:]) is None
    for _ in range(200):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[random.integers(700, len(data), 5)] = random.integers(0, 256, 5)
        found = means(damaged.tobytes())
        assert found is None or found.shape == (19, 26, 3)
