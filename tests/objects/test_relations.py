"""Shapes, rings, parents, given objects, pore sizes and outlines, beside plain references."""

import json
from itertools import pairwise

import numpy as np
import pytest
from scipy import ndimage
from skimage import measure

import gpuseg
from gpuseg.system.limits import LIMITS
from tests.command import save, segment

MASK = {"threshold": 0, "window": 1}


def blobs(seed, shape=(61, 83), share=0.35):
    random = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(random.random(shape), seed % 4)
    return field < np.quantile(field, share)


def patches(seed, shape=(61, 83)):
    """Labels that touch, have several pieces and skip numbers."""
    numbers = np.random.default_rng(seed).permutation(900)[:30] + 1
    grid = sum(axis // 17 * step for axis, step in zip(np.indices(shape), (1, 4, 9), strict=False))
    return (numbers[grid % 30] * blobs(seed, shape, 0.6)).astype(np.uint16)


@pytest.fixture(params=["whole", "in slabs"])
def slabs(request, monkeypatch):
    if request.param == "in slabs":
        monkeypatch.setattr(LIMITS, "labelled_pixels", 700)
        monkeypatch.setattr("gpuseg.cpu.objects.labeller.CpuLabeller.slab_pixels", 700)


def check_shapes(columns, labels):
    regions = measure.regionprops(labels)
    for name in "solidity", "feret_diameter_max":
        np.testing.assert_allclose(columns[name], [own[name] for own in regions], rtol=1e-12)
    turns = np.exp(2j * columns["orientation"]) / np.exp([2j * own.orientation for own in regions])
    is_long = [own.eccentricity > 1e-3 for own in regions]  # Rounding turns the others at will.
    np.testing.assert_allclose(turns[is_long], 1, atol=1e-8)
    roundness = [4 * np.pi * own.area / own.perimeter_crofton**2 for own in regions]
    np.testing.assert_allclose(columns["circularity"], roundness)


@pytest.mark.parametrize("seed", range(8))
def test_shapes_are_scikit_images(seed, device, slabs):
    result = gpuseg.segment(blobs(seed), measure=True, shapes=True, device=device, **MASK)
    check_shapes(result.measurements, result.objects)


def test_a_longest_diameter_follows_the_pixels_sides():
    bar = np.pad(np.ones((1, 9), np.uint8), 2)
    result = gpuseg.segment(bar, measure=True, shapes=True, pixel_size="2,5um", **MASK)
    assert result.measurements["feret_diameter_max_calibrated"].tolist() == [18]
    assert result.measurements["orientation"].tolist() == [np.pi / 2]


@pytest.mark.parametrize("seed", range(4))
def test_given_objects_keep_their_numbers(seed, slabs):
    labels = patches(seed)
    pixels = np.random.default_rng(seed).random(labels.shape)
    result = gpuseg.segment(pixels, objects=labels, measure=True, shapes=True)
    np.testing.assert_array_equal(result.objects, labels)
    np.testing.assert_array_equal(result.labels, labels > 0)
    assert (result.status, result.thresholds, result.message) == ("ok", (), "")
    regions = measure.regionprops(labels, pixels)
    for own, other in {
        "object": "label",
        "area": "area",
        "intensity_mean": "intensity_mean",
    }.items():
        np.testing.assert_allclose(result.measurements[own], [each[other] for each in regions])
    check_shapes(result.measurements, labels)


def nearest_labels(labels, reach):
    numbers = np.unique(labels)[1:]
    distances = np.stack([ndimage.distance_transform_edt(labels != own) for own in numbers])
    return numbers[distances.argmin(axis=0)] * (distances.min(axis=0) <= reach) * (labels == 0)


@pytest.mark.parametrize("shape", [(61, 83), (9, 21, 33)])
@pytest.mark.parametrize("reach", [1, 5])
def test_a_ring_is_the_nearest_background_that_counts(shape, reach, device, slabs):
    mask, roi = blobs(2, shape, 0.1), np.indices(shape)[-1] > 3
    pixels = np.stack([mask, np.random.default_rng(0).random(shape)], axis=-1)
    options = {"channel_axis": -1, "channel": 0, "volume": len(shape) == 3, "roi": roi, **MASK}
    result = gpuseg.segment(pixels, measure=True, ring=reach, device=device, **options)
    rings, columns = nearest_labels(result.objects, reach) * roi, result.measurements
    assert columns["ring_area"].tolist() == [(rings == own).sum() for own in columns["object"]]
    means = ndimage.mean(pixels[..., 1], rings, columns["object"])
    np.testing.assert_allclose(columns["ring_mean_1"], means)
    assert not columns["ring_mean"].any()


def test_an_object_with_no_ring_has_no_mean():
    labels = np.pad(np.pad([[1]], 1, constant_values=2), 2)
    columns = gpuseg.segment(labels + 7, objects=labels, measure=True, ring=1).measurements
    assert columns["ring_area"].tolist() == [0, 12]
    np.testing.assert_array_equal(columns["ring_mean"], [np.nan, 7])


@pytest.mark.parametrize("shape", [(61, 83), (9, 21, 33)])
def test_a_parent_covers_most_of_its_object(shape, device, slabs):
    parents, options = patches(3, shape), {"volume": len(shape) == 3, "device": device, **MASK}
    result = gpuseg.segment(blobs(1, shape, 0.1), measure=True, within=parents, **options)
    votes = [
        np.bincount(parents[result.objects == n], minlength=2)
        for n in result.measurements["object"]
    ]
    expected = [(own[1:].argmax() + 1) * own[1:].any() for own in votes]
    assert result.measurements["parent"].tolist() == expected
    assert 0 in expected and len(set(expected)) > 3


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("shape", [(61, 83), (12, 21, 33)])
def test_the_border_of_what_counts_is_an_edge(shape, is_given, device, slabs):
    roi = blobs(3, shape, 0.9)
    labels = measure.label(blobs(1, shape, 0.06) & roi)
    border = ~ndimage.binary_erosion(roi)
    options = {"objects": labels} if is_given else MASK
    result = gpuseg.segment(
        labels, roi=roi, exclude_edges=True, volume=len(shape) == 3, device=device, **options
    )
    expected = (labels > 0) & ~np.isin(labels, labels[border])
    np.testing.assert_array_equal(result.labels == 1, expected)
    assert expected.any()


def test_nan_is_skipped_in_each_channel(device, slabs):
    labels = measure.label(blobs(2))
    stain = np.random.default_rng(0).random(labels.shape)
    stain[(stain < 0.2) | (labels == 1)] = np.nan
    pixels = np.stack([labels > 0, stain], axis=-1)
    options = {"channel_axis": -1, "channel": 0, "device": device, **MASK}
    columns = gpuseg.segment(pixels, measure=True, **options).measurements
    for name in "mean", "sum", "min", "max", "std":
        own = [getattr(np, f"nan{name}")(stain[labels == n]) for n in columns["object"][1:]]
        np.testing.assert_allclose(columns[f"intensity_{name}_1"], [np.nan, *own], atol=1e-7)


def squares(count):
    labels = np.zeros((30, 10 * count + 10), np.uint16)
    labels[10:20, 5:-5] = np.arange(1, count + 1).repeat(10) * 3
    return labels


def test_a_label_image_is_known_only_beyond_doubt():
    result = gpuseg.segment(squares(8), measure=True)
    assert result.measurements["object"].tolist() == list(range(3, 25, 3))
    assert "label image" in result.message
    twice, ramp = np.tile(squares(8), (2, 1)), np.indices((20, 30))[0]
    for pixels in squares(4), twice, squares(8) + 1, squares(8) * 1.0, ramp:
        assert gpuseg.segment(pixels, measure=True).thresholds
    assert gpuseg.segment(squares(8), measure=True, repair=False).thresholds
    assert gpuseg.segment(squares(8)).thresholds


def local_thickness(mask, sides):
    """The largest whole radius of a ball that covers each pixel, as PoreSpy defines it."""
    distances, radii = ndimage.distance_transform_edt(mask, sides), np.zeros(mask.shape, int)
    for radius in range(1, int(distances.max()) + 1):
        radii[ndimage.distance_transform_edt(distances < radius, sides) < radius] = radius
    return radii


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sides", [(1, 1), (1, 1, 1), (2.5, 1, 1), (1, 1.5)])
def test_pore_sizes_are_local_thicknesses(seed, sides, device, slabs):
    mask = blobs(seed, (25, 41, 53)[-len(sides) :], 0.75)
    size = [*(2 * side for side in sides[::-1]), "um"]
    options = {"volume": len(sides) == 3, "pixel_size": size, "device": device, **MASK}
    sizes = gpuseg.segment(~mask, object="dark", pore_sizes=True, **options).pore_sizes
    radii, counts = np.unique(local_thickness(mask, sides)[mask], return_counts=True)
    np.testing.assert_array_equal(sizes["diameter"], 4 * radii)
    np.testing.assert_allclose(sizes["share"], counts / mask.sum())
    assert set(sizes["unit"]) == {"um"}


def test_a_volumes_sizes_are_said_to_be_cubic():
    cube = np.pad(np.ones((2, 2, 2), np.uint8), 2)
    columns = gpuseg.segment(cube, volume=True, measure=True, pixel_size="2,2,3um").measurements
    found = [columns[name].item() for name in ("volume", "volume_calibrated", "volume_unit")]
    assert found == [8, 96, "um^3"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shapes": True}, "needs measure"),
        ({"ring": 2}, "needs measure"),
        ({"objects": np.ones((3, 9, 9)), "preset": "nuclei"}, "preset"),
        ({"objects": np.ones((9, 8))}, "shape"),
        ({"objects": np.full((9, 9), 0.5)}, "not a label image"),
        ({"objects": np.full((9, 9), 2**31)}, "under 2"),
        ({"shapes": True, "measure": True, "volume": True}, "flat"),
    ],
)
def test_what_cannot_be_measured_is_refused(options, words):
    with pytest.raises(gpuseg.GpusegError, match=words):
        gpuseg.segment(np.zeros((3, 9, 9), np.uint8), **options)


def painted(path, shape):
    """Fill each outline by counting the upright sides that lie to a pixel's left."""
    labels = np.zeros(shape, int)
    for feature in json.loads(path.read_text())["features"]:
        geometry = feature["geometry"]
        polygons = geometry["coordinates"]
        for polygon in [polygons] if geometry["type"] == "Polygon" else polygons:
            for place, ring in enumerate(polygon):
                assert ring[0] == ring[-1] and len({*map(tuple, ring)}) == len(ring) - 1
                inside = np.zeros(shape, bool)
                for (x, y), (next_x, next_y) in pairwise(ring):
                    assert (x == next_x) != (y == next_y)
                    inside[min(y, next_y) : max(y, next_y), x:] ^= True
                labels += inside * feature["properties"]["object"] * (-1 if place else 1)
    return labels


@pytest.mark.parametrize("seed", range(4))
def test_outlines_hold_just_their_objects(seed, folder, device):
    mask, labels = blobs(seed, share=0.6), patches(seed)
    save("a.png", np.uint8(255) * ~mask), save("labels.tif", labels)
    segment("a.png", "--window", 1, "--object", "dark", "-o", "a.geojson", device=device)
    np.testing.assert_array_equal(painted(folder / "a.geojson", mask.shape), measure.label(mask))
    segment("a.png", "--objects", "labels.tif", "--format", "geojson", device=device)
    np.testing.assert_array_equal(painted(folder / "a_seg.geojson", mask.shape), labels)


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (6, 7)])
def test_an_empty_or_a_full_image_has_all_columns(shape, value, folder, device):
    save("a.png", np.full(shape, value, np.uint8))
    options = (
        "--within",
        "a.png",
        "--ring",
        2,
        "--shapes",
        "--pore-sizes",
        "p.csv",
        "-o",
        "a.geojson",
    )
    for source in ("--threshold", 0), ("--objects", "a.png"):
        segment("a.png", *source, *options, "--measure", "t.csv", device=device)
        header, *rows = (folder / "t.csv").read_text().splitlines()
        assert "parent,ring_area,ring_mean,solidity" in header and len(rows) == value
        assert (folder / "p.csv").read_text().splitlines() == ["input,diameter,share,unit,page"]
        assert (painted(folder / "a.geojson", shape) == value).all()
