"""`--fill-holes`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import gpuseg
from gpuseg.method.planes import LEFT_OUT, Drawing, Plane
from tests import command, pictures
from tests.stages import run


@settings(max_examples=25)
@given(
    st.tuples(st.integers(1, 50), st.integers(2, 90)),
    st.integers(0, 99),
    st.integers(60, 190),
    st.booleans(),
    st.sampled_from([0, 6]),
    st.booleans(),
)
def test_it_equals_scipy_on_the_cleaned_mask(device, shape, seed, level, dark, size, with_roi):
    roi = pictures.noise(shape, seed + 1) > 20 if with_roi else None
    plane = Plane(pictures.noise(shape, seed), roi=roi)
    options = {"threshold": (level, 255), "object": "dark" if dark else "bright", "min_size": size}
    before = run("cpu", plane, **options).labels
    counts = before != LEFT_OUT
    filled = ndimage.binary_fill_holes(counts & (before != dark))
    expected = np.where(counts, filled != dark, LEFT_OUT)
    for budget in None, 1500:
        found = run(device, plane, fill_holes=True, budget=budget, **options)
        np.testing.assert_array_equal(found.labels, expected)
        if found.summary.status == "ok":
            assert found.summary.fractions[1] == expected[counts].mean()


def rings():
    radius = np.hypot(*np.indices((41, 43)) - 20)
    return np.select([radius < 5, radius < 10, radius < 15], [0, 250, 120]).astype(np.uint8)


@pytest.mark.parametrize("side", ["bright", "dark"])
def test_with_more_classes_a_hole_joins_the_one_next_to_the_background(device, side):
    image = rings() if side == "bright" else 255 - rings()
    options = {"classes": 3, "window": 1, "object": side, "device": device}
    expected = gpuseg.segment(image, **options).labels
    expected[np.hypot(*np.indices(image.shape) - 20) < 5] = 1
    result = gpuseg.segment(image, fill_holes=True, **options)
    np.testing.assert_array_equal(result.labels, expected)
    assert result.fractions == tuple(np.bincount(expected.ravel()) / expected.size)


def test_packed_masks_and_the_command(device, folder):
    expected = ndimage.binary_fill_holes(rings() > 0)
    packed = Drawing((0, 1), 0, packed=True)
    found = run(device, rings(), drawing=packed, threshold=(9, 255), fill_holes=True)
    np.testing.assert_array_equal(found.labels, np.packbits(expected, axis=1))
    command.save("x.png", rings())
    (record,) = command.segment("x.png", "--fill-holes", "--threshold=9,255", device=device)
    np.testing.assert_array_equal(command.white("x_seg.png"), expected)
    assert record["preparation"]["fill_holes"] is True
