"""The compiled codecs agree with the libraries, or else refuse the page."""

import zlib

import numpy as np
import pytest

from gpuseg.cpu.pixels.decode import decoded
from gpuseg.method.planes import NotDecoded, Plane
from gpuseg.system import compiled
from tests import pictures
from tests.command import save, segment, white
from tests.compressed import (
    CLEAR,
    END,
    damaged,
    encoded,
    lzw_tiff,
    random_tiff,
    scene,
    tiff_of_codes,
)
from tests.images.pictures import assert_same, by_pillow, noise, read_one
from tests.scanlines import LAYOUTS, filtered_plane, shape_of


def is_decoded(data):
    try:
        pixels = (left := encoded(data)) and decoded(Plane(left)).pixels
    except NotDecoded:
        return False
    if left:
        assert_same(pixels, read_one(data))
    return bool(left)


@pytest.mark.parametrize(("samples", "dtype"), LAYOUTS)
def test_png_filters(samples, dtype):
    for size in (1, 1), (40, 1), (33, 31), (97, 70):
        for picture in (whole := noise(shape_of(*size, samples), dtype)), whole % 4:
            assert_same(decoded(filtered_plane(picture)).pixels, picture)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "f4"])
def test_lzw_types_and_layouts(dtype, order):
    kinds = [((11, 300), "minisblack"), ((19, 51, 3), "rgb"), ((7, 33), "miniswhite")]
    for shape, kind in kinds[: 2 if dtype == "f4" else 3]:
        for layout in {"rowsperstrip": 5}, {"tile": (16, 48)}:
            for predictor in {False, dtype != "f4"}:
                options = {"byteorder": order, "photometric": kind, "predictor": predictor}
                assert is_decoded(lzw_tiff(scene(shape, dtype), **options, **layout))


def test_long_lzw_strips_of_two_writers():
    for picture in noise((300, 400), "u2"), scene((400, 900)), np.zeros((900, 3000), "u1"):
        assert is_decoded(lzw_tiff(picture, rowsperstrip=len(picture)))
        assert is_decoded(by_pillow(picture, "tiff", compression="tiff_lzw"))


@pytest.mark.parametrize(
    "codes",
    [[1, 2, 3, END], [CLEAR, 1, 2, END], [CLEAR, 1, 2], [CLEAR, 258, 1, END], [CLEAR, 1, 259, END]],
)
def test_damaged_lzw_is_refused(codes):
    assert encoded(data := tiff_of_codes(codes, 3)) and not is_decoded(data)


def test_random_and_damaged_lzw_files():
    files = [random_tiff(seed) for seed in range(25)]
    files += [damaged(data, [seed, copy]) for seed, data in enumerate(files) for copy in range(12)]
    assert 0.1 < np.mean([is_decoded(data) for data in files]) < 0.9


def test_the_library_takes_over_where_there_is_no_room(folder, monkeypatch):
    picture = pictures.blobs((90, 70))
    save("d/a.png", picture), save("d/b.tif", picture, compression="lzw")
    segment("d", "-o", "quick")
    monkeypatch.setattr("gpuseg.system.limits.LIMITS.host_job_bytes", 5000)
    segment("d", "-o", "slow")
    for mask in "quick/b.png", "slow/a.png", "slow/b.png":
        np.testing.assert_array_equal(white(mask), white("quick/a.png"))


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (70, 1), (40, 259), (900, 700), (2, 300_000)])
@pytest.mark.parametrize("parts", [1, 3])
def test_zlib_inflates_a_deflated_mask(shape, parts):
    skewed = np.random.default_rng(0).geometric(0.4, shape).astype("u1") - 1  # Long codes.
    sparse = noise(shape) * (noise(shape, seed=1) > 253)
    for rows in noise(shape), np.zeros(shape, "u1"), skewed.cumsum(0, "u1"), sparse:
        room, adler = np.empty(2 * (rows.size + len(rows)) + 256, "u1"), np.empty(1, "u4")
        data, step = b"", -(-len(rows) // parts)
        for top in range(0, len(rows), step):
            place = rows[top - 1 : top] if top else None, top + step >= len(rows), adler
            size = compiled.loops.deflate_rows(rows[top : top + step], *place, room)
            data += room[:size].tobytes()
        lines = zlib.decompress(data)
        lines = np.frombuffer(lines, "u1").reshape(len(rows), -1)
        assert (lines[:, 0] == 2).all()
        np.testing.assert_array_equal(lines[:, 1:].cumsum(0, "u1"), rows)
