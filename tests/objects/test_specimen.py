"""`--specimen` measures the inside of a sample, whatever surrounds it."""

import numpy as np
import pytest

import gpuseg
from gpuseg.pipeline.specimen import NO_OUTLINE
from tests.objects.scenes import core


def pores(picture, device="cpu", side="dark"):
    result = gpuseg.segment(picture, device=device, specimen=True, volume=True, object=side)
    assert NO_OUTLINE.text not in result.message
    return result.fractions[side == "bright"]


@pytest.mark.parametrize("keywords", [{}, {"side": 400, "depth": 4}, {"noise": 20}, {"flat": 0.2}])
def test_porosity_is_within_half_a_point(keywords):
    picture, truth = core(**keywords)
    assert gpuseg.segment(picture, device="cpu").fractions[0] > 0.5
    assert pores(picture) == pytest.approx(truth, abs=0.005)


def test_a_smooth_surface_has_no_pores():
    is_rod = np.hypot(*(np.indices((200, 200)) - 99.3)) < 88
    picture = np.random.default_rng(0).normal(50 + 130 * is_rod, 4, (2, 200, 200))
    picture[:, 80:120, 80:120] -= 130
    result = gpuseg.segment(picture, device="cpu", specimen=True, volume=True, object="dark")
    assert np.count_nonzero(result.labels == 0) == 2 * 40 * 40


def test_a_dark_sample_on_a_bright_ground():
    picture, truth = core(bright=False)
    assert pores(picture, side="bright") == pytest.approx(truth, abs=0.005)


def test_slices_of_air_and_a_padded_field_of_view_count_for_nothing():
    picture, truth = core()
    air = np.random.default_rng(0).normal(40, 8, (3, 200, 200)).clip(1).astype(np.uint8)
    padded = np.pad(np.concatenate([air, picture]) + np.uint16(1000), [(0, 0), (20, 20), (20, 20)])
    assert pores(padded) == pytest.approx(truth, abs=0.005)


def test_a_bay_is_outside():
    picture, truth = core(side=300, depth=4)
    picture[:, :140, 160:] = np.random.default_rng(0).normal(40, 8, (4, 140, 140)).clip(1)
    assert pores(picture) == pytest.approx(truth, abs=0.025)


def test_a_crop_of_the_inside_is_taken_whole_with_a_warning():
    picture = core()[0][:, 50:140, 60:150]
    result = gpuseg.segment(picture, device="cpu", specimen=True)
    assert (result.left_out, result.message) == (0, NO_OUTLINE.text)


def test_both_devices_find_one_outline(device):
    picture = core(depth=2, side=100)[0]
    roi = np.indices((100, 100))[1] > 30
    found, expected = (
        gpuseg.segment(picture, device=d, specimen=True, roi=roi) for d in (device, "cpu")
    )
    np.testing.assert_array_equal(found.labels, expected.labels)
    assert (found.labels[:, :, :31] == 255).all() and (found.labels[:, 50, 50] < 2).all()
