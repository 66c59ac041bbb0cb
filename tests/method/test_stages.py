"""The stages give what the plain references give: on the card, and on the host with any
instruction set and number of threads."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuseg import backend
from gpuseg.bench import scenes
from gpuseg.compute.queue import Arena
from gpuseg.method.options import Options
from gpuseg.method.planes import OWN_LEVELS, Drawing, Outputs, Plane, Strip, known_range
from gpuseg.method.preparation import FULL, Parameters
from tests import pictures, reference
from tests.method import prepared
from tests.method.test_pages import banner, on_a_table
from tests.stages import every_way, run

DTYPES = ["u1", "i1", "u2", "i2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


@pytest.fixture(autouse=True)
def separate_allocations(monkeypatch):
    """So that a sanitizer, or the emulator's guard, sees where each array ends."""
    monkeypatch.setattr(Arena, "reset", Arena.free)


@st.composite
def planes(draw):
    height, width = draw(st.integers(1, 40)), draw(st.integers(1, 150))
    samples, seed = draw(st.sampled_from([1, 1, 3, 4])), draw(st.integers(0, 99))
    make = draw(st.sampled_from([pictures.blobs, pictures.noise]))
    levels = np.moveaxis(make((samples, height, width), seed), 0, -1)
    levels = levels.copy() if draw(st.booleans()) else levels
    pixels = pictures.deepen(levels, draw(st.sampled_from(DTYPES)))
    if pixels.dtype.kind == "f" and draw(st.booleans()):
        pixels[levels % 17 == 0], pixels[levels % 19 == 0] = np.nan, -np.inf
    pixels = pixels[:: draw(st.sampled_from([1, -1])), :: draw(st.sampled_from([1, 1, -1]))]
    roi = pictures.noise((height, width), seed + 1) > 80 if draw(st.booleans()) else None
    if samples == 1:
        return Plane(pixels[..., 0], roi=roi)
    return Plane(pixels, draw(st.sampled_from([None, 1])), 3 if samples == 4 else None, roi)


def check_masks(plane, drawing=None, **keywords):
    options = Options(**keywords)
    grey = reference.grey_values(plane, options)
    valid = np.isfinite(grey)
    if not valid.any():
        return
    value_range = known_range(options, plane.pixels.dtype) or reference.value_range(grey, valid)
    levels = reference.levels(grey, *value_range) * valid
    means = reference.means(levels, options.window, valid)
    histogram = reference.histogram(levels, options.window, valid)
    drawing = drawing or Drawing.labels(options.classes)
    for _ in every_way("cpu"):
        found = run("cpu", plane, drawing=drawing, **keywords)
        assert (found.solution.low, found.solution.high) == value_range
        np.testing.assert_array_equal(found.histogram, histogram)
        classes = reference.classes_of(levels, means, [cut[3:] for cut in found.solution.cuts])
        own = [levels[valid & (classes == index)] for index in range(options.classes)]
        values = drawing.values or [
            (each.sum() + each.size // 2) // max(each.size, 1) for each in own
        ]
        expected = np.where(valid, np.array(values)[classes], drawing.left_out)
        np.testing.assert_array_equal(
            found.labels, np.packbits(expected, axis=1) if drawing.packed else expected
        )


@settings(max_examples=150)
@given(
    planes(),
    st.sampled_from([1, 3, 5, 15, 31]),
    st.sampled_from([2, 2, 3, 6]),
    st.booleans(),
    st.sampled_from([{}, {}, {"range": (20, 180)}, {"range": (-0.3, 9e3)}, {"ignore": (0, 90)}]),
)
def test_levels_histograms_and_masks(plane, window, classes, other_drawing, more):
    drawing = Drawing((1, 0), 1, packed=True) if classes == 2 else Drawing.means(7)
    options = {"window": window, "classes": classes, "steps": 1, "polish": False, **more}
    if plane.pixels.shape[2:] == (4,) and plane.channel is None:
        options["channel"] = "saturation"  # Which also keeps alpha from becoming the image.
    elif plane.alpha:
        options["channel"] = 1
    check_masks(plane, drawing if other_drawing else None, **options)


@pytest.mark.parametrize("threshold", [(-5, -5), (0, 0), (255, 255)])
def test_thresholds_at_the_ends(threshold):
    check_masks(Plane(pictures.noise((9, 70))), threshold=threshold)


@pytest.mark.parametrize(("offset", "step"), [(1e15, 0.125), (0, 5e-324), (-1e308, 7e305)])
def test_a_range_whose_edges_are_crowded_or_far_apart(offset, step):
    check_masks(Plane(offset + pictures.blobs((9, 70)) * step))


@pytest.mark.parametrize("shape", [(1, 70_001), (300, 4100), (9000, 3), (9000, 1)])
@pytest.mark.parametrize("window", [3, 31])
def test_masks_across_patches_and_threads(shape, window):
    pixels, packed = pictures.deepen(pictures.blobs(shape), "u2"), Drawing((0, 1), 0, packed=True)
    for roi in None, pictures.noise(shape) > 9:
        check_masks(Plane(pixels, roi=roi), packed, window=window, search="exact")


@pytest.mark.parametrize("shape", [(63, 200), (64, 64), (131, 65), (2100, 2051)])
@pytest.mark.parametrize("steps", [(1, 1), (1, -1), (-1, 1), (-1, -3)])
def test_masks_of_bytes_that_are_stored_by_columns(shape, steps):
    pixels = pictures.noise(shape[::-1]).T[:: steps[0], :: steps[1]]
    for _ in every_way("cpu"):
        np.testing.assert_array_equal(run("cpu", pixels).labels, run("cpu", pixels.copy()).labels)


@pytest.mark.parametrize("dtype", ["u2", "f4"])
@pytest.mark.parametrize("other", [(63, 2557), (63, 2558), (63, 2559), (64, 2557)])
def test_a_neighbour_in_another_patch_supports_the_range(dtype, other):
    pixels = np.full((70, 2600), 100, dtype)
    pixels[64, 2558], pixels[other], pixels[0, 0], pixels[-1, -1] = 900, 800, 2000, 0
    assert run("cpu", pixels).summary.range == (100, 800)


def check_preparation(device, plane, options, parameters):
    strips = [Strip(plane, 0, len(plane.pixels), 0, Outputs())]
    value_range = known_range(options, plane.pixels.dtype)
    chosen, expected = backend.choose(device, options.window), None
    for _ in every_way(device):
        with (workspace := chosen.acquire()):
            workspace.begin(options, value_range, 1)
            if value_range is None:
                workspace.find_range(strips)
            workspace.gather_statistics(strips)
            workspace.flatten(strips, [parameters])
            workspace.count(strips, [parameters])
            (statistics,), (strip,) = workspace.statistics(), workspace._preparer.strips
            held, read = strip.layout, workspace.queue.read
            levels = read(held.levels, (held.height, held.pitch), "u1")[:, : held.width]
            solids = read(strip.solids, levels.shape, "u1") if strip.solids else None
        if expected is None:
            assert value_range != OWN_LEVELS or statistics.range == (0, 255)
            grey = reference.grey_values(plane, options)
            fine = prepared.fine_levels(grey, statistics.range, options)
            *planes, later = prepared.prepared(fine, parameters, options)
            expected = prepared.gather_statistics(fine, options) | later
        np.testing.assert_equal({name: getattr(statistics, name) for name in expected}, expected)
        np.testing.assert_equal([levels, solids], planes)
        chosen.release(workspace)


PARAMETERS = Parameters((0, 255), None, 2, 9000, 50000, 0, 2, 3, 4, 22500, 0, low=900, high=30000)
PAGE = replace(PARAMETERS, has_solids=True, ink_edge=3000, lift=300)
PRESETS = [
    {"preset": "document"},
    {"preset": "cells"},
    {"preset": "nuclei", "object": "dark"},
    {"flatten": 9, "local_contrast": True, "gamma": 2},
    {"flatten": 9, "object": "dark"},
]


@st.composite
def preparations(draw):
    options, either = Options(**draw(st.sampled_from(PRESETS))), st.booleans()
    parameters = replace(
        PAGE if options.rules.reads_ink else PARAMETERS,
        cell=draw(st.sampled_from([2, 2, 3, 7, 40])),
        reach=draw(st.sampled_from([1, 3, 8])),
        blur=draw(st.sampled_from([0, 0, 1, 3])),
        quarters=draw(st.sampled_from([0, 4, 16])),
        typical=draw(st.sampled_from([0, 2000, FULL])),
        high=draw(st.sampled_from([900, 9000, FULL])),
    )
    if options.rules.reads_ink:
        return options, replace(
            parameters, **{name: draw(either) for name in ("negative", "mixed", "spotless", "bold")}
        )
    parameters = replace(parameters, negative=options.rules.surveys and draw(either))
    if options.rules.fine_grid:
        reach, peak_reach = draw(st.sampled_from([1, 8, 16])), draw(st.integers(1, 3))
        parameters = replace(parameters, reach=reach, peak_reach=peak_reach)
    return options, parameters if draw(st.integers(0, 3)) else replace(parameters, cell=0)


@settings(max_examples=120)
@given(plane=planes(), preparation=preparations())
def test_preparation(device, plane, preparation):
    check_preparation(device, plane, *preparation)


@pytest.mark.parametrize(
    ("shape", "cell"),
    [((1, 5001), 2), ((5000, 3), 2), ((401, 2701), 2), ((150, 2700), 5), ((9, 5300), 2600)],
)
@pytest.mark.parametrize("kind", ["page", "mixed", "cells"])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_preparation_across_patches_and_threads(device, shape, cell, kind, has_gaps):
    if device == "cuda" and min(shape) > 100:
        shape = 141, 601  # Its patches are smaller, and the emulator is slow.
    page = np.tile(scenes.scan(512), (11, 11))[: shape[0], : shape[1]].copy()
    page[20:100, 500:1400] = 10  # A solid, across the seams of patches.
    roi = pictures.noise(shape) > 2
    roi[60:, 300:400] = False
    options = Options(preset="cells" if kind == "cells" else "document")
    parameters = replace(PARAMETERS if kind == "cells" else PAGE, cell=cell, mixed=kind == "mixed")
    plane = Plane(255 - page if kind == "cells" else page, roi=roi if has_gaps else None)
    check_preparation(device, plane, options, parameters)


@pytest.mark.parametrize("cell", [2, 5])
def test_preparation_of_banners_and_textures(device, cell):
    for image in banner()[0][:160], banner()[0][:160].T, on_a_table()[0][:200]:
        for roi in None, pictures.noise(image.shape) > 2:
            parameters = replace(PAGE, cell=cell, reach=2)
            check_preparation(device, Plane(image, roi=roi), Options(preset="print"), parameters)


@pytest.mark.parametrize("row", [0, 9, 10, 254, 258, 279])
def test_one_empty_cell_is_never_cut_to_16_bits(row):
    roi = np.ones((280, 80), bool)
    roi[row : row + 2, 40:42] = False
    for preset in "cells", "document":
        plane = Plane(pictures.noise(roi.shape), roi=roi)
        check_preparation("cpu", plane, Options(preset=preset), PARAMETERS)
