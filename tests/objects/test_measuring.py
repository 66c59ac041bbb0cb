"""Labels and measurements are scikit-image's, on each device, whole or in blocks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import measure, segmentation

import gpuseg
from gpuseg.cpu.objects.labeller import CpuLabeller
from gpuseg.method import objects
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane
from gpuseg.pipeline import slabs
from gpuseg.pipeline.seams import Pieces, Seams
from tests.objects.scenes import PLAIN_CUT, assert_columns, blobs, lit, properties

SIDES = st.sampled_from([1, 2, 5, 31, 33, 70])
SHAPES = st.tuples(SIDES, SIDES) | st.tuples(st.integers(1, 7), st.sampled_from([1, 2, 9]), SIDES)
MASKS = st.builds(
    blobs,
    SHAPES,
    st.integers(0, 999),
    st.sampled_from([0.05, 0.2, 0.5, 0.9]),
    st.sampled_from([0, 1.5]),
)


def run(image, device, **keywords):
    axes = "ZYX"[-image.ndim :]
    keywords = {"axes": axes, "volume": image.ndim == 3, "measure": True, **PLAIN_CUT, **keywords}
    return gpuseg.segment(image, device=device, **keywords)


def in_blocks_of(pixels, patch):
    patch.setattr(slabs, "MOST_SLAB_PIXELS", pixels)


@settings(max_examples=60)
@given(MASKS, st.sampled_from(["u1", "u2", "f4"]), st.sampled_from([1, 150, 10**6]))
def test_objects_are_scikit_images(device, mask, dtype, block):
    image, expected = lit(mask, dtype=dtype), measure.label(mask)
    with pytest.MonkeyPatch.context() as patch:
        in_blocks_of(block, patch)
        result = run(image, device)
    np.testing.assert_array_equal(result.objects, expected)
    assert len(result.measurements["area"]) == expected.max()
    assert_columns(result.measurements, properties(expected, image))


@settings(max_examples=30)
@given(MASKS, st.sampled_from([1, 150, 10**6]), st.booleans())
def test_holes_specks_and_edges_are_those_of_the_whole(device, mask, block, exclude_edges):
    labels = measure.label(mask)
    if mask.ndim == 2:  # A page's specks go before its holes are filled.
        mask = mask * (np.bincount(labels.ravel()) >= 3)[labels]
    labels = measure.label(ndimage.binary_fill_holes(mask))
    labels *= (np.bincount(labels.ravel()) >= 3)[labels]
    if exclude_edges:
        labels = segmentation.clear_border(labels) if min(mask.shape) > 2 else 0 * labels
    with pytest.MonkeyPatch.context() as patch:
        in_blocks_of(block, patch)
        result = run(lit(mask), device, fill_holes=True, min_size=3, exclude_edges=exclude_edges)
    np.testing.assert_array_equal(result.objects, measure.label(labels > 0))
    np.testing.assert_array_equal(result.labels, labels > 0)
    assert result.fractions[1] == pytest.approx((labels > 0).mean())


@pytest.mark.parametrize("sides", [(0.5, 0.5), (0.2, 0.3), (1.5, 0.2, 0.25)])
def test_sizes_come_in_the_pixels_unit_too(device, sides):
    mask = blobs((9, 30, 40)[-len(sides) :])
    found = run(lit(mask), device, pixel_size=[*sides[::-1], "µm"]).measurements
    expected = properties(measure.label(mask), mask, sides)
    sizes = "area", "equivalent_diameter", "axis_major_length", "axis_minor_length"
    assert_columns(found, {f"{name}_calibrated": expected[name] for name in sizes})
    assert set(found["unit"]) == {"um"}
    assert found["area"].sum() == np.count_nonzero(mask)
    if sides == (0.5, 0.5):
        np.testing.assert_allclose(found["perimeter_calibrated"], found["perimeter"] / 2)


def test_intensities_are_the_inputs_in_every_channel(device):
    mask = blobs((90, 90), blur=4)
    image = np.stack([lit(mask, 1) // 3, lit(mask) * 40], axis=-1)
    result = gpuseg.segment(
        image, device=device, preset="nuclei", channel_axis=-1, channel=1, measure=True
    )
    assert result.objects.max() > 3
    for suffix, channel in ("", 1), ("_0", 0), ("_1", 1):
        expected = properties(result.objects, image[..., channel])
        names = [name for name in expected if name.startswith("intensity")]
        assert_columns(result.measurements, {name + suffix: expected[name] for name in names})


def test_a_small_spread_on_large_values_keeps_its_digits(device):
    mask = blobs((40, 40))
    image = (mask > 0) * (1e9 + lit(mask, dtype="f8") * 1e-4)
    found = run(image, device, threshold=1e8, range=(0, 2e9)).measurements
    expected = properties(measure.label(mask), image)["intensity_std"]
    np.testing.assert_allclose(found["intensity_std"], expected, 1e-5, 1e-9)


def test_any_class_but_the_backgrounds_is_object(device):
    image = np.zeros((8, 12), np.uint8) + 250
    image[2:4, 2:4], image[2:4, 4:6], image[6, 9] = 0, 120, 120
    for invert in False, True:
        keywords = {"classes": 3, "window": 1, "object": "dark", "invert": invert}
        result = gpuseg.segment(image, device=device, measure=True, **keywords)
        assert result.measurements["area"].tolist() == [8, 1]


def test_each_page_and_each_time_point_is_counted_alone(device):
    mask = np.stack([blobs((3, 20, 30), seed) for seed in (1, 2)])
    pages = gpuseg.segment(mask, device=device, measure=True)
    volumes = gpuseg.segment(mask, device=device, measure=True, volume=True)
    np.testing.assert_array_equal(pages.objects[1, 2], measure.label(mask[1, 2]))
    np.testing.assert_array_equal(volumes.objects[1], measure.label(mask[1]))
    assert set(pages.measurements["page"]) == set(range(6))
    assert set(volumes.measurements["page"]) == {0, 3}


def test_an_empty_image_has_empty_columns(device):
    result = gpuseg.segment(np.zeros((9, 9), "u1"), device=device, preset="nuclei", measure=True)
    assert not result.objects.any()
    assert result.measurements["intensity_mean"].shape == (0,)


def test_nothing_is_counted_unless_it_is_asked_for():
    result = gpuseg.segment(blobs((9, 9)), device="cpu", exclude_edges=True)
    assert (result.objects, result.measurements) == (None, None)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"volume": True, "axes": "TYX"}, "Z axis"),
        ({"volume": True, "pixel_size": "1,1um"}, "X, Y and Z"),
        ({"pixel_size": "0,2,0,2um"}, "decimal points"),
        ({"pixel_size": "1,1furlong"}, "not 'furlong'"),
        ({"pixel_size": 1, "dpi": 300}, "give one"),
    ],
)
def test_wrong_options_are_named(keywords, cause):
    with pytest.raises(gpuseg.UsageError, match=cause):
        gpuseg.segment(blobs((5, 9, 9)), device="cpu", **keywords)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4"])
@pytest.mark.parametrize("shape", [(60, 70), (12, 30, 40)])
def test_blocks_change_no_digit_of_the_table(device, dtype, shape, monkeypatch):
    random, mask = np.random.default_rng(0), blobs(shape, share=0.4)
    limits = np.iinfo("i2" if dtype == "f4" else dtype)
    stain = random.integers(limits.min, limits.max, shape, endpoint=True) // (
        1 + mask.cumsum(-1) % 3
    )
    image = np.stack([lit(mask), stain], axis=-1).astype(dtype)
    keywords = {"axes": "ZYXC"[-image.ndim :], "volume": len(shape) == 3, "channel": 0}
    for planar in image, np.moveaxis(image, -1, 0):
        keywords["axes"] = keywords["axes"] if planar is image else "C" + keywords["axes"][:-1]
        whole = run(planar, "cpu", min_size=3, **keywords).measurements
        with monkeypatch.context() as patch:
            in_blocks_of(150, patch)
            np.testing.assert_equal(run(planar, device, min_size=3, **keywords).measurements, whole)
        assert len(whole["area"]) > 1


def test_sums_that_a_double_would_round_are_not_moved_to_another_ruler():
    labeller, (mask, image) = CpuLabeller(), np.uint16([[[1, 1]], [[0, 65535]]])
    labeller.label(mask.astype(np.uint8), 0)
    extremes = labeller.extremes([Plane(image)], Options())
    extents = labeller.extents(objects.Place(0, 0, 0, 1))
    sums = labeller.intensities([Plane(image)], Options(), np.array([objects.SHORT_RULER]))
    assert not objects.to_own_rulers(extents << 28, extremes, sums << 28)
    assert objects.to_own_rulers(extents, extremes, sums)
    own = labeller.intensities([Plane(image)], Options(), objects.rulers(extremes))
    np.testing.assert_array_equal(sums, own)


def test_a_long_object_has_one_row_of_sums_through_all_slabs():
    seams, runs = Seams((100, 1, 9), 100, corners=True), np.int32([[0, 0, 2, 1], [0, 5, 9, 2]])
    for _ in range(100):
        seams.add(Pieces(2, {(objects.EXTENTS, ""): np.uint64([[2, 0, 0], [4, 0, 0]])}, runs, runs))
    assert seams.join().tolist() == [0, 1, 2]
    assert seams.tables[objects.EXTENTS, ""][:, objects.AREA].tolist() == [200, 400]
