"""The kernels give libtiff's samples, or else refuse the page."""

import numpy as np
import pytest

from tests.compressed import (
    CLEAR,
    END,
    compare,
    encoded,
    lzw_tiff,
    random_tiff,
    scene,
    tiff_of_codes,
)
from tests.cuda.fuzz_decoders import fuzz
from tests.data import DATA, needs_data
from tests.images.pictures import by_pillow, noise

pytestmark = pytest.mark.gpu


def literals(count):
    return (np.arange(count) * 7 % 251).tolist()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4", "i8", "f4", "f8"])
def test_types_and_layouts(dtype, order):
    layouts = [{"rowsperstrip": rows} for rows in (1, 5, 99)] + [{"tile": (16, 48)}]
    kinds = [((1, 1), "minisblack"), ((11, 300), "minisblack"), ((19, 51, 3), "rgb")]
    kinds += [] if dtype[0] == "f" else [((7, 33), "miniswhite")]
    files = [
        lzw_tiff(
            scene(shape, dtype), byteorder=order, photometric=kind, predictor=predictor, **layout
        )
        for shape, kind in kinds
        for layout in layouts
        for predictor in {False, dtype not in ("i8", "f4", "f8")}
    ]
    assert all(compare(files))


def test_long_strips():
    pictures = [noise((300, 400), "u2"), scene((400, 900)), np.zeros((900, 3000), "u1")]
    files = [lzw_tiff(picture, rowsperstrip=len(picture)) for picture in pictures]
    # libtiff also clears the dictionary early, when its compression falls off.
    files += [by_pillow(p, "tiff", compression="tiff_lzw", strip_size=1 << 30) for p in pictures]
    files.append(
        by_pillow(scene((1500, 900)) // 100, "tiff", compression="tiff_lzw", strip_size=1 << 30)
    )
    assert all(compare(files))


def test_pages_and_channels_of_a_stack():
    stack = scene((3, 20, 30), "u2")
    files = [lzw_tiff(stack, photometric="minisblack", planarconfig=how) for how in (None, 2)]
    assert all(compare(files, page=2))


def test_what_libtiff_lets_pass():
    files = [
        tiff_of_codes([CLEAR, 1, 2, 3], 3),  # No end code.
        tiff_of_codes([CLEAR, CLEAR, 1, 258, 259, END], 6),
        tiff_of_codes([CLEAR, 1, 258, 259, 7, END], 4),  # More than the strip holds.
        tiff_of_codes([CLEAR, 1, 2, END, 500, 500], 2),
        tiff_of_codes([CLEAR, *literals(4000), 4095, END], 4002),  # Beyond a full dictionary.
    ]
    assert all(compare(files))


def test_a_damaged_strip_is_refused_and_its_neighbours_are_not():
    faulty = [
        tiff_of_codes([1, 2, 3, END], 3),
        tiff_of_codes([CLEAR, 1, 2, END], 3),
        tiff_of_codes([CLEAR, 1, 2], 3),
        tiff_of_codes([CLEAR, 258, 1, END], 3),
        tiff_of_codes([CLEAR, 1, 259, END], 3),
        tiff_of_codes([CLEAR, *literals(6000), END], 6000),
        tiff_of_codes([CLEAR, 1] * 20, 20),
    ]
    assert all(encoded(data) for data in faulty)
    sound = lzw_tiff(scene((20, 30)))
    assert compare([each for data in faulty for each in (data, sound)]) == [False, True] * 7


def test_a_wrong_guess_at_a_run_is_noticed():
    """Two short runs take as many bits as each of the long ones before them."""
    long, short = [CLEAR, *literals(199)], [CLEAR, *literals(99)]
    runs = [*long, *long, *short, *short, *long, CLEAR, *literals(3000)]
    runs += [CLEAR, *literals(3000)] * 6
    assert compare([tiff_of_codes(runs, 21795)]) == [False]


def test_random_and_damaged_files():
    decoded = [verdict for seed in range(6) for verdict in fuzz(random_tiff, seed)]
    assert 0.15 < np.mean(decoded) < 0.85


@needs_data("formats")
def test_real_files():
    paths = [path for path in DATA.glob("formats/**/*.tif*") if path.stat().st_size < 300_000]
    assert any(compare([path.read_bytes() for path in paths]))
