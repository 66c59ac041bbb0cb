"""The loops for objects give what the reference gives, with any instructions and threads."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.optimize import linprog
from skimage import measure

import gpuseg
from gpuseg.bench import scenes
from gpuseg.cpu.objects import components, removal
from gpuseg.cpu.objects.labeller import CpuLabeller
from gpuseg.cpu.objects.runs import Runs
from gpuseg.method.objects import Place, filled, rulers
from gpuseg.method.options import Options
from gpuseg.method.planes import LEFT_OUT, Drawing, Outputs, Plane
from gpuseg.method.results import FILLED
from gpuseg.system import compiled
from gpuseg.system.compiled import loops
from gpuseg.system.machine import usable_cores
from tests import pictures
from tests.objects import reference
from tests.objects.scenes import PLAIN_CUT, assert_columns, blobs, lit, properties
from tests.objects.test_measuring import MASKS, run
from tests.stages import run as run_stages

SEEDS = st.integers(0, 999)


@pytest.fixture(autouse=True)
def _several_threads():
    compiled.use_threads(5)
    yield
    loops.use_instructions(len(compiled.INSTRUCTIONS) - 1)
    compiled.use_threads(usable_cores())


def instruction_sets():
    """Use each that this processor has in turn."""
    return (at for at in range(len(compiled.INSTRUCTIONS)) if loops.use_instructions(at) == at)


def padded(rows):
    """Return a copy whose rows lie in wider ones, as in a workspace's scratch memory."""
    return np.pad(rows, ((0, 0), (0, 13)), constant_values=1)[:, : rows.shape[1]]


def sifted(options, classes, contrast, marks, parameters, step):
    """Return the classes, the dropped pixels and the counts. Each strip is spoilt after its use."""
    height, width = classes.shape
    outputs = Outputs(np.full_like(classes, 77), np.full((height, -(-width // 8)), 77, np.uint8))
    taker = removal.ObjectRemover(options, outputs, np.copyto)
    solution = run_stages("cpu", pictures.blobs((20, 20)), classes=options.classes).solution
    for row in range(0, height, step):
        rows, top = min(step, height - row), min(row, 2)
        strip = SimpleNamespace(row=row, rows=rows, top=top)
        near = [
            each if each is None else padded(each[row - top : row + rows + 2])
            for each in (contrast, marks)
        ]
        own = padded(classes[row : row + rows])
        taker.add(strip, Outputs(own, None, None, *near))
        if row + rows == height:
            lost = taker.finish(solution, parameters, Drawing.labels(options.classes))
        for each in own, *near:
            if each is not None:
                each.fill(1)
    return outputs.mask, np.unpackbits(outputs.dropped, axis=1, count=width), lost


def check_removal(given, contrast, marks, strip, sure_slope=65535, **keywords):
    """Return how many pixels are dropped, become solids and are filled."""
    options, parameters = Options(flatten=9, **keywords), SimpleNamespace(sure_slope=sure_slope)
    background, contrast = options.background_class, contrast if options.min_edge else None
    limits = options.min_size, contrast, options.min_edge, sure_slope
    goes = reference.dropped(given, background, *limits)
    ink = goes & False if marks is None else reference.solids(given, background, marks)
    expected = np.select([goes, ink], np.uint8([background, 0]), given)
    holes = reference.holes(expected, background) & options.fill_holes
    expected[holes] = options.hole_class
    lost = np.append(np.bincount(given[goes | ink], minlength=FILLED), holes.sum())
    for _ in instruction_sets():
        found = sifted(options, given, contrast, marks, parameters, strip)
        np.testing.assert_equal(found, (expected, goes, lost))
    return goes.sum(), ink.sum(), holes.sum()


@settings(max_examples=80)
@given(
    st.tuples(st.integers(1, 40), st.integers(1, 150)),
    SEEDS,
    st.sampled_from([1, 7, 40]),
    st.fixed_dictionaries(
        {
            "classes": st.sampled_from([2, 3]),
            "object": st.sampled_from(["dark", "bright"]),
            "min_size": st.sampled_from([0, 3, 30]),
            "min_edge": st.sampled_from([0, 60, 95]),
            "sure_slope": st.sampled_from([9000, 65535]),
            "fill_holes": st.booleans(),
        }
    ),
)
def test_the_removal(shape, seed, strip, keywords):
    random, count = np.random.default_rng(seed), keywords["classes"]
    is_object = blobs(shape, seed, random.choice([0.1, 0.5]), random.choice([0, 1.5])) > 0
    classes = (is_object * random.integers(1, count, shape)).astype(np.uint8)
    classes = count - 1 - classes if keywords["object"] == "dark" else classes
    classes[random.random(shape) < random.choice([0, 0.03])] = LEFT_OUT
    contrast = (65535 * random.random(shape) ** 8).astype(np.uint16)
    kinds = random.choice([1, 2, 3], shape, p=[0.1, 0.899, 0.001])
    marks = (blobs(shape, seed + 1, 0.4, 3) > 0) * kinds * (classes != LEFT_OUT)  # As in a page.
    check_removal(
        classes, contrast, marks.astype(np.uint8) if seed % 3 else None, strip, **keywords
    )


@pytest.mark.parametrize("shape", [(1, 70_001), (270, 8300), (9000, 3)])
@pytest.mark.parametrize("leaves_out", [False, True])
def test_the_removal_across_strips_panels_and_threads(shape, leaves_out, monkeypatch):
    monkeypatch.setattr(components, "_PAGE_PIXELS", 0)  # So that dense runs are found again.
    page = np.tile(scenes.scan(512), (18, 140))[: shape[0], : shape[1]]
    classes, marks = (page > 128).astype(np.uint8), np.zeros(shape, np.uint8)
    classes[:, 6000:] &= pictures.noise(shape, 1)[:, 6000:] > 80
    classes[19:201, 3999:4201], marks[20:200, 4000:4200] = 1, reference.SURE
    if leaves_out:
        classes[pictures.noise(shape) == 0] = LEFT_OUT
        classes[19:201, 3999:4201] = 1
    keywords = {"object": "dark", "min_size": 4, "min_edge": 95, "fill_holes": True}
    counts = check_removal(classes, (255 - page) * np.uint16(257), marks, shape[0], **keywords)
    assert shape[0] != 270 or all(counts)


@pytest.mark.parametrize("preset", ["document", "cells"])
def test_a_preset_cleans_up_what_preparation_gives_it(preset):
    page, given, expected = scenes.scan(512), [], []
    add, finish = removal.ObjectRemover.add, removal.ObjectRemover.finish
    page[100:300, 100:400] = 10

    def watch(self, solution, parameters, drawing):
        classes, _, _, contrast, marks = given.pop()
        limits = parameters.speck, contrast, options.min_edge, parameters.sure_slope
        goes = reference.dropped(classes, background, *limits)
        ink = goes & False if marks is None else reference.solids(classes, background, marks)
        expected.append(np.select([goes, ink], np.uint8([background, 0]), classes))
        return finish(self, solution, parameters, drawing)

    background = (options := Options(preset=preset)).background_class
    watched = {"add": lambda *own: given.append(own[-1]) or add(*own), "finish": watch}
    with mock.patch.multiple(removal.ObjectRemover, **watched):
        found = run_stages("cpu", page if preset == "document" else 255 - page, preset=preset)
    np.testing.assert_array_equal(found.labels, expected[-1])


def check_splitting(mask, weights, halves):
    block, blurs = mask.reshape(-1, *mask.shape[-2:]) > 0, [*enumerate(halves)] * 2
    distance_map = reference.distances(block, weights)
    smooth = reference.blurred(distance_map, blurs)
    basins, place = reference.basins(block, smooth), Place(0, 0, *block.shape[:2])
    expected = (
        reference.extents(measure.label(block), distance_map),
        reference.extents(basins, smooth),
    )
    saddles = reference.saddles(basins, smooth)
    for _ in instruction_sets():
        labeller, labels = CpuLabeller(), np.full(block.shape, 77, np.int32)
        labeller.label(block.astype(np.uint8), 0)
        labeller.find_distances(weights)
        np.testing.assert_array_equal(labeller.extents(place), expected[0])
        assert labeller.find_basins(blurs) == basins.max()
        np.testing.assert_array_equal(labeller.extents(place), expected[1])
        found = labeller.saddles()
        np.testing.assert_array_equal(found[found[:, 0].argsort()], saddles)
        labeller.store(np.arange(basins.max() + 1, dtype=np.int32), labels)
        np.testing.assert_array_equal(labels, basins)


@settings(max_examples=60)
@given(
    MASKS.filter(np.any),
    st.sampled_from([(16, 16, 16), (40, 16, 23), (65535, 9000, 16)]),
    st.tuples(*[st.sampled_from([0, 1, 4, 150])] * 3),
)
def test_each_step_of_splitting(mask, weights, halves):
    check_splitting(mask, weights, halves)


@pytest.mark.parametrize("shape", [(1, 1030, 1030), (9, 40, 3000)])
def test_splitting_across_threads(shape):
    check_splitting(blobs(shape, share=0.2, blur=6), (30, 16, 16), (1, 3, 2))


@pytest.mark.parametrize("shape", [(1, 1, 9000), (1, 9000, 2), (9000, 1, 1)])
@pytest.mark.parametrize("gaps", [[], [17], [0, 8999]])
def test_distances_end_at_the_farthest(shape, gaps):
    mask = np.ones(shape, np.uint8)
    mask.flat[gaps] = 0
    check_splitting(mask, (16, 16, 16), (0, 1, 300))


@settings(max_examples=30)
@given(MASKS, st.sampled_from(["u1", "u2", "f4"]))
def test_labels_and_measurements(mask, dtype):
    image, labels, tables = lit(mask, dtype=dtype), measure.label(mask), []
    for _ in instruction_sets():
        result = run(image, "cpu")
        np.testing.assert_array_equal(result.objects, labels)
        tables.append(result.measurements)
        np.testing.assert_equal(tables[-1], tables[0])
    assert_columns(tables[0], properties(labels, image))


LAYOUTS = {
    "mirrored": lambda array: np.flip(np.flip(array).copy()),
    "by columns": np.asfortranarray,
    "spaced": lambda array: array.repeat(2, -1)[..., ::2],
    "swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": lambda array: np.ndarray(array.shape, array.dtype, b"." + array.tobytes(), 1),
}


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "u4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_values_of_any_type_and_layout_are_measured(dtype, layout):
    mask, labeller = blobs((30, 40)), CpuLabeller()
    image = lit(mask, dtype=dtype)
    labeller.label(mask, 0)

    def sums(pixels):
        extremes = labeller.extremes([Plane(pixels)], Options())
        return extremes, labeller.intensities([Plane(pixels)], Options(), rulers(extremes))

    np.testing.assert_equal(sums(LAYOUTS[layout](image)), sums(image.astype(float)))


@pytest.mark.parametrize("layout", ["mirrored", "by columns", "spaced"])
def test_classes_and_labels_of_any_layout(layout):
    expected, labeller = measure.label(mask := blobs((4, 20, 30), blur=1)), CpuLabeller()
    classes, labels = LAYOUTS[layout](mask // 255), LAYOUTS[layout](mask.astype(np.int32))
    numbers = np.arange(labeller.label(classes, 0) + 1, dtype=np.int32)
    assert labeller.paint(numbers == 2, 0)[1] == (expected == 2).sum() > 0
    labeller.store(numbers, labels)
    np.testing.assert_equal((classes, labels), (~np.isin(expected, [0, 2]), expected))


def test_an_object_with_an_infinite_span_has_no_mean():
    image = np.array([[200, 1.5e308, 0, 120, 130]]) * [[1], [0]]
    image[1, 0] = -1.5e308
    channels = np.stack([np.array([[200, 200, 0, 200, 200], [200, 0, 0, 0, 0]]), image], axis=-1)
    found = gpuseg.segment(
        channels, device="cpu", measure=True, channel_axis=-1, channel=0, **PLAIN_CUT
    ).measurements
    columns = [found[f"intensity_{name}_1"] for name in ("mean", "std", "min", "max")]
    np.testing.assert_equal(columns, [[np.nan, 125], [np.nan, 5], [-1.5e308, 120], [1.5e308, 130]])


def test_a_table_that_is_too_small_is_made_again():
    bits = np.full((3, 2), 0b01010101, np.uint8)
    expected = [[y, x, x + 1, 8 * y + x // 2 + 1] for y in range(3) for x in range(0, 16, 2)]
    for room in 1, 23, 24, 99:
        assert filled(loops.find_runs, bits, room=room).tolist() == expected


@pytest.mark.parametrize(
    "run", [(2, 0, 1, 1), (-1, 0, 1, 1), (0, -1, 1, 1), (0, 3, 5, 1), (0, 0, 1, 2)]
)
def test_runs_beyond_their_arrays_are_refused(run):
    classes = np.zeros((2, 4), np.uint8)
    with pytest.raises(ValueError, match="do not fit"):
        Runs(np.array([run], np.int32), 1, (1, 2, 4)).paint(classes, np.ones(1, bool), 1)
    assert not classes.any()


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 999), st.integers(1, 5))
def test_a_hull_holds_just_the_pixels_between_those_of_the_sample(height, width, seed, cell):
    is_sample = np.random.default_rng(seed).random((height, width)) < 6 / (height * width)
    is_sample[seed % height, seed % width] = True
    runs = Runs.components(np.packbits(is_sample, axis=1, bitorder="little"), (1, height, width))
    spans, cells = np.zeros((height, 2), "i4"), np.zeros((2, 40, 40), "i4")
    loops.find_hull(runs.table, runs.pieces, 1, width, cell, 0.1, spans, *cells)
    loops.draw_spans(spans, inside := np.empty((height, width), bool))
    assert cells.sum(axis=(1, 2)).tolist() == [is_sample.sum(), inside.sum()]
    ys, xs = np.nonzero(is_sample)
    row = int(np.random.default_rng(seed).integers(ys.min(), ys.max() + 1))
    left, right = (linprog(x, A_eq=[ys, ys * 0 + 1], b_eq=[row, 1]).fun for x in (xs, -xs))
    columns = np.arange(width)
    assert np.array_equal(inside[row], (columns > left - 1e-6) & (columns < 1e-6 - right))


@given(st.integers(8, 60), st.integers(0, 999), st.floats(0.05, 0.6))
def test_a_hull_with_room_for_a_bay_is_never_passed_over(side, seed, depth):
    solid = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), 2) > 0
    solid[0, 0] = True
    runs = Runs.components(np.packbits(solid, axis=1, bitorder="little"), (1, side, side))
    spans, cells = np.zeros((side, 2), "i4"), np.zeros((2, side, side), "i4")
    may_have = loops.find_hull(runs.table, runs.pieces, 1, side, 1, depth, spans, *cells)
    room = ndimage.distance_transform_edt(~solid)[cells[1] > 0].max()
    room /= depth * np.sqrt(cells[1].sum() / np.pi)
    assert may_have if room >= 1 else not may_have or room > 0.7
