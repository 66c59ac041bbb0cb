"""The compiled loops give what NumPy gives, with any instruction set and number of threads."""

import threading
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuseg
from gpuseg.bench import scenes
from gpuseg.cpu.prepare.background import slide_into
from gpuseg.cpu.prepare.fine import EMPTY
from gpuseg.cpu.prepare.fold import fold
from gpuseg.method.planes import Drawing, Plane
from gpuseg.method.recipes import FULL, Recipe
from gpuseg.system import compiled
from gpuseg.system.machine import usable_cores
from tests import pictures
from tests.stages import assert_same, run

DTYPES = ["u1", "i1", "u2", "i2", "i4", "u4", "i8", "f2", "f4", "f8"]


@pytest.fixture(autouse=True)
def loops():
    assert compiled.loops, "the loops are not built: run `make loops`"
    yield compiled.loops
    compiled.loops.use_instructions(len(compiled.INSTRUCTIONS) - 1)
    compiled.use_threads(usable_cores())


def check(plane, **options):
    with mock.patch.object(compiled, "loops", None):
        expected = run("cpu", plane, **options)
    for instructions in range(len(compiled.INSTRUCTIONS)):
        if compiled.loops.use_instructions(instructions) == instructions:
            assert_same(run("cpu", plane, **options), expected)


@st.composite
def planes(draw):
    height, width, seed = (
        draw(st.integers(1, 40)),
        draw(st.integers(1, 150)),
        draw(st.integers(0, 99)),
    )
    samples = draw(st.sampled_from([1, 1, 3, 4]))
    make = draw(st.sampled_from([pictures.blobs, pictures.noise]))
    levels = np.moveaxis(make((samples, height, width), seed), 0, -1).copy()
    pixels = pictures.deepen(levels, draw(st.sampled_from(DTYPES)))
    if pixels.dtype.kind == "f" and draw(st.booleans()):
        pixels[levels % 17 == 0], pixels[levels % 19 == 0] = np.nan, -np.inf
    pixels = pixels[:: draw(st.sampled_from([1, -1])), :: draw(st.sampled_from([1, 1, -1]))]
    roi = pictures.noise((height, width), seed + 1) > 80 if draw(st.booleans()) else None
    if samples == 1:
        return Plane(pixels[..., 0], roi=roi)
    return Plane(pixels, draw(st.sampled_from([None, 1])), 3 if samples == 4 else None, roi)


@settings(max_examples=120)
@given(planes(), st.sampled_from([1, 3, 5, 15, 31]), st.sampled_from([2, 2, 3, 6]), st.booleans())
def test_levels_histograms_and_masks(plane, window, classes, other_drawing):
    drawing = Drawing((1, 0), 1, packed=True) if classes == 2 else Drawing.means(7)
    options = {"window": window, "classes": classes, "steps": 1, "polish": False}
    check(plane, drawing=drawing if other_drawing else None, **options)


@pytest.mark.parametrize("threshold", [(-5, -5), (0, 0), (255, 255)])
def test_thresholds_at_the_ends(threshold):
    check(pictures.noise((9, 70)), threshold=threshold)


@pytest.mark.parametrize("shape", [(1, 70_001), (300, 4100), (9000, 3)])
@pytest.mark.parametrize("window", [3, 31])
def test_across_panels_and_threads(shape, window):
    compiled.use_threads(5)
    pixels, packed = pictures.deepen(pictures.blobs(shape), "u2"), Drawing((0, 1), 0, packed=True)
    for roi in None, pictures.noise(shape) > 9:
        check(Plane(pixels, roi=roi), window=window, drawing=packed, search="exact")


OBJECTS = {"preset": "nuclei", "measure": True, "exclude_edges": True}
PREPARATIONS = [
    {"preset": "document"},
    {"preset": "document", "flatten": 30, "denoise": True},
    {"preset": "cells"},
    {"preset": "cells", "flatten": 5, "fill_holes": True},
    {"flatten": 9, "min_size": 4, "classes": 3},
    {"min_size": 3, "window": 1, "fill_holes": True},
]


@settings(max_examples=60)
@given(planes(), st.sampled_from(PREPARATIONS))
def test_preparation_and_the_sieve(plane, options):
    check(plane, search="exact", **options)


@pytest.mark.parametrize("shape", [(1, 70_001), (270, 8300), (9000, 3)])
@pytest.mark.parametrize("options", PREPARATIONS[:3:2])
def test_preparation_across_panels_and_threads(shape, options):
    compiled.use_threads(5)
    page = np.tile(scenes.scan(512), (18, 140))[: shape[0], : shape[1]].copy()
    page[20:200, 4000:4200] = 10  # A solid, across the seam of two panels.
    pixels = page if options["preset"] == "document" else 255 - page
    for roi in None, pictures.noise(shape) > 2:
        check(Plane(pixels, roi=roi), search="exact", **options)


@pytest.mark.parametrize("lowest", [False, True])
@pytest.mark.parametrize("odd_value", [EMPTY, FULL + 1])
@pytest.mark.parametrize("row", [0, 4, 5, 127, 129, 139])
def test_one_cell_beyond_16_bits_is_never_cut_to_them(lowest, odd_value, row):
    grid = pictures.noise((140, 40)).astype(np.int32) * 257
    grid[row, 20] = odd_value
    slide_into(grid, 2, 3, lowest, found := np.empty_like(grid))
    slide_into.__wrapped__(grid, 2, 3, lowest, expected := np.empty_like(grid))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("shape", [(1, 1), (5, 9001), (700, 3), (301, 1403)])
@pytest.mark.parametrize(("cell", "reach"), [(2, 1), (3, 8)])
def test_folding(loops, shape, cell, reach):
    compiled.use_threads(3)
    recipe = Recipe((0, 255), None, 2, 0, FULL, 0, cell, reach, 0, 1, 0)
    fine = pictures.blobs(shape).astype(np.uint16) * 256 + pictures.noise(shape)
    holes = pictures.noise(shape, 1) > 150
    holes[100:, 300:700] = False
    for valid in None, holes:
        with mock.patch.object(compiled, "loops", None):
            fold(expected := fine.copy(), valid, recipe)
        for instructions in range(len(compiled.INSTRUCTIONS)):
            loops.use_instructions(instructions)
            fold(found := fine.copy(), valid, recipe)
            np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("criterion", ["robust", "trace", "mean"])
@pytest.mark.parametrize("classes", [3, 7])
def test_the_dynamic_programme(criterion, classes):
    compiled.use_threads(3)
    picture = pictures.sample("camera.png")[::3, ::3] // 3
    check(picture, classes=classes, criterion=criterion, search="exact")


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4"])
@pytest.mark.parametrize("options", [{}, {"classes": 3, "search": "exact"}, OBJECTS, *PREPARATIONS])
def test_common_images_never_fall_back_to_numpy(loops, monkeypatch, dtype, options):
    class Watched:
        def __getattr__(self, name):
            def call(*arguments):
                called.add(name)
                result = getattr(loops, name)(*arguments)
                assert result is not NotImplemented, name
                return result

            return call

    called = set()
    monkeypatch.setattr(compiled, "loops", Watched())
    gpuseg.segment(pictures.deepen(pictures.blobs((70, 90)), dtype), device="cpu", **options)
    assert {"count_pairs", "draw_classes"} <= called


def test_arrays_that_do_not_fit_are_refused(loops):
    levels, histogram = np.zeros((4, 4), np.uint8), np.zeros((256, 256), np.int64)
    with pytest.raises(ValueError, match="do not fit"):
        loops.count_pairs(levels, None, 2, 3, 3, histogram)
    assert loops.count_pairs(levels[:, ::2], None, 0, 4, 3, histogram) is NotImplemented
    assert not histogram.any()


def test_a_loop_releases_the_gil(loops):
    """Only then can this thread see the result half made."""
    compiled.use_threads(1)
    codes, table = np.broadcast_to(np.zeros(4096, np.uint8), (5000, 4096)), np.ones(256, np.uint8)
    for _ in range(50):
        values = np.zeros(codes.shape, np.uint8)
        (thread := threading.Thread(target=loops.look_up, args=(table, codes, values))).start()
        while not values[0, 0]:
            pass
        is_half_made = not values[-1, -1]
        thread.join()
        if is_half_made:
            return
    pytest.fail("no other thread ran during a loop")
