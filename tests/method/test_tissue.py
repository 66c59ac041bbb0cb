"""`--channel saturation`, and the preset that finds a slide's tissue with it."""

import numpy as np
import pytest
from scipy import ndimage

import gpuseg

DENSE, PALE, GLASS = (190, 70, 140), (235, 205, 225), (240, 237, 241)


def slide(zoom=1):
    """Returns the picture, and where its two pieces are."""
    random, (y, x) = np.random.default_rng(0), np.indices((400 * zoom, 600 * zoom)) / zoom
    large, small = np.hypot(y - 200, x - 200) < 150, np.hypot(y - 80, x - 480) < 25
    pixels = np.where((large | small)[..., None], DENSE, GLASS)
    pixels[large & (x < 150)] = PALE
    pixels[np.hypot(y - 200, x - 240) < 30] = GLASS  # A tear.
    pixels[np.hypot(y - 300, x - 450) < 1.5] = DENSE  # A crumb.
    pixels[np.hypot(y - 330, x - 500) < 20] = 40  # Dirt.
    pixels = pixels + random.integers(-2, 3, pixels.shape)
    pixels[x > 550] = 255
    return pixels.astype(np.uint8), large | small


@pytest.mark.parametrize("zoom", [1, 3])
def test_pieces_come_whole_at_any_level(zoom, device):
    pixels, pieces = slide(zoom)
    result = gpuseg.segment(pixels, channel_axis=-1, preset="tissue", device=device)
    assert ndimage.label(result.labels)[1] == 2
    assert (result.labels != pieces).sum() < 0.03 * pieces.sum()
    assert result.preparation["min_size_pixels"] == 24 * zoom**2
    assert result.message == ""


def test_bare_glass_is_blank(device):
    glass = slide()[0][150:280, 380:]
    result = gpuseg.segment(glass, channel_axis=-1, preset="tissue", device=device)
    assert result.status == "constant" and not result.labels.any()


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "u4", "i8", "f2", "f4"])
@pytest.mark.parametrize("samples", [3, 4])
def test_saturation_is_the_largest_colour_less_the_smallest(dtype, samples, device):
    low, high = (-30000, 30000) if dtype[0] != "u" else (1, 256)
    pixels = np.random.default_rng(1).integers(low, high, (37, 70, samples)).astype(dtype)
    grey = np.ptp(pixels[..., :3].astype(float), axis=2)
    found = gpuseg.segment(pixels, channel_axis=-1, channel="saturation", device=device)
    expected = gpuseg.segment(grey.astype("u1") if dtype == "u1" else grey, device="cpu")
    assert found.thresholds == expected.thresholds
    np.testing.assert_array_equal(found.labels, expected.labels)


def test_a_grey_slide_is_refused():
    with pytest.raises(gpuseg.GpusegError, match="colour"):
        gpuseg.segment(slide()[0][..., 0], preset="tissue", device="cpu")
