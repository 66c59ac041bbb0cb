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


def tissue_of(device, *layers, dtype="u1", white=255):
    """Returns the mask of discs, given as radius and colour, and each pixel's radius."""
    radii = np.hypot(*(np.indices((200, 240)) - 100))
    pixels = np.zeros((*radii.shape, 3))
    for radius, colour in layers:
        pixels[radii < radius] = colour
    pixels = (pixels + np.random.default_rng(0).integers(-1, 2, pixels.shape)).clip(0, 255)
    pixels = (pixels * white / 255).astype(dtype)
    return gpuseg.segment(pixels, channel_axis=-1, preset="tissue", device=device).labels, radii


@pytest.mark.parametrize(
    ("glass", "stain"),
    [
        ((236, 226, 198), DENSE),
        ((236, 226, 198), (228, 194, 186)),
        ((255, 255, 255), (232, 230, 244)),
        ((225, 238, 238), PALE),
        (GLASS, (212, 212, 226)),
        (GLASS, (200, 215, 232)),
        (GLASS, (150, 100, 60)),
        (GLASS, (185, 183, 186)),
    ],
)
@pytest.mark.parametrize("radius", [40, 120])
def test_tissue_is_what_differs_from_the_glass(glass, stain, radius, device):
    mask, radii = tissue_of(device, (999, glass), (radius, stain))
    assert mask[radii < radius].all() and not mask[radii > radius + 2].any()


@pytest.mark.parametrize(("dtype", "white"), [("u2", 4095), ("u2", 65535), ("f4", 1), ("f8", 255)])
def test_glass_is_found_at_any_depth_and_beside_padding(dtype, white, device):
    layers = (999, (255,) * 3), (90, (236, 226, 198)), (40, DENSE)
    mask, radii = tissue_of(device, *layers, dtype=dtype, white=white)
    assert mask[radii < 40].all() and not mask[radii > 42].any()


@pytest.mark.parametrize("stain", [DENSE, PALE, (245, 70, 200)])
def test_a_tile_may_be_all_tissue(stain, device):
    assert tissue_of(device, (999, stain), (30, (100, 60, 150)))[0].all()


@pytest.mark.parametrize(
    "pen", [(45, 160, 135), (60, 120, 200), (30, 40, 190), (200, 20, 20), (50,) * 3]
)
def test_pen_is_no_tissue(pen, device):
    mask, radii = tissue_of(device, (999, GLASS), (90, pen), (84, GLASS), (40, DENSE))
    assert mask[radii < 40].all() and not mask[radii > 42].any()


@pytest.mark.parametrize(("hole", "is_filled"), [(15, True), (18, False), (60, False)])
def test_only_small_holes_are_filled(hole, is_filled, device):
    mask, radii = tissue_of(device, (999, GLASS), (90, DENSE), (hole, GLASS))
    assert (mask[radii < hole - 2] == is_filled).all()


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


@pytest.mark.parametrize("mark", [(225, 130, 158), (238, 205, 205), (222, 229, 238), (180,) * 3])
def test_pink_pen_pale_rims_and_shadows_are_no_tissue_beside_h_and_e(mark, device):
    layers = (999, GLASS), (92, mark), (86, GLASS), (70, (200, 135, 180))
    mask, radii = tissue_of(device, *layers)
    assert mask[radii < 70].all() and not mask[radii > 72].any()


def test_eosin_as_red_as_a_pink_pen_is_tissue_where_the_slide_has_much(device):
    mask, radii = tissue_of(device, (999, GLASS), (80, (225, 130, 158)), (60, (150, 90, 160)))
    assert mask[radii < 80].all()
