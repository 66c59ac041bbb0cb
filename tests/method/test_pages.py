"""The presets for pages keep what is there."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import gpuseg
from gpuseg.method.planes import Plane
from gpuseg.system.limits import LIMITS
from tests import command, pictures
from tests.data import DATA, needs_data
from tests.method.test_preparation import f_measure, grainy, page
from tests.stages import assert_same, run, run_batch


def scan(cover, sd=3.0):
    """Paper with this share of its light taken away."""
    return grainy(225 * (1 - ndimage.gaussian_filter(cover * 1.0, 0.6)), sd)


def ink_of(image, device="cpu", **options):
    return gpuseg.segment(image, device=device, preset="document", **options).labels == 0


def two_inks(faint):
    ink = page()[1]
    return ink * np.where(np.arange(384) < 200, 0.9, faint)[:, None], ink


def poster():
    """Text, a panel with a white slot in it, a grey headline's stem, and a black border."""
    cover = np.zeros((700, 460))
    cover[:384, 50:434] = 0.9 * page()[1]
    cover[400:560, 80:400], cover[470:476, 120:200] = 0.9, 0
    cover[590:680, 100:190] = 0.62
    ink = cover > 0
    cover[:, :30] = 0.95
    return cover, ink


@pytest.mark.parametrize("faint", [0.25, 0.5])
@pytest.mark.parametrize("scale", [0.7, 1, 2])
def test_faint_ink_beside_black_is_kept(faint, scale):
    cover, ink = two_inks(faint)
    size = (round(384 * scale),) * 2
    image = np.asarray(Image.fromarray(scan(cover)).resize(size, Image.Resampling.BICUBIC))
    found = np.asarray(Image.fromarray(ink_of(image)).resize((384, 384)))
    assert f_measure(found[200:], ink[200:]) > 80 and found[200:][ink[200:]].mean() > 0.85


def test_decimal_points_in_faded_print_are_kept():
    cover, _ = two_inks(0.35)
    points = np.zeros_like(cover, bool)
    points[372:375, 20:360] = np.arange(340) % 20 < 3
    found = ink_of(scan(np.maximum(cover, 0.35 * points)))
    assert found[373, 21:360:20].all()


def test_a_blurred_ghost_is_no_second_ink():
    ink = page()[1]
    ghost = 0.45 * ndimage.gaussian_filter(ink.T * 1.0, 2.5)
    found = ink_of(scan(1 - (1 - 0.9 * ink) * (1 - ghost), 2))
    assert f_measure(found, ink) > 88
    assert found[~ndimage.binary_dilation(ink, iterations=3)].mean() < 0.002


def test_soft_faint_print_is_no_ghost_of_a_sharp_pen_stroke():
    ink = page()[1]
    image = scan(0.3 * ndimage.gaussian_filter(ink * 1.0, 0.8), 1.5)
    image[4:7, 20:360] = image[376:379, 20:360] = 15
    assert ink_of(image)[ink].mean() > 0.85


def test_grain_beside_a_white_margin_is_no_second_ink():
    ink = page()[1]
    image = np.pad(scan(0.15 + 0.75 * ink, 7), 150, constant_values=255)
    assert f_measure(ink_of(image), np.pad(ink, 150)) > 88


def test_panels_and_headlines_are_black_but_a_border_is_not(device):
    cover, ink = poster()
    result = gpuseg.segment(scan(cover), device=device, preset="document")
    found = result.labels == 0
    assert found[400:][ink[400:]].mean() > 0.99 and found[400:][~ink[400:]].mean() < 0.02
    assert not found[:, :30].any() and not found[472:474, 125:195].any()
    assert result.fractions[0] == found.mean()


def test_print_is_the_same_as_document():
    image = scan(two_inks(0.4)[0])
    np.testing.assert_array_equal(gpuseg.segment(image, preset="print").labels == 0, ink_of(image))


def banner():
    """A page whose top is a dark band, with a few light words in it. Also all that is dark."""
    ink = page()[1].copy()
    ink[:70] = True
    ink[20:50, 40:220] = ~page()[1][100:130, 40:220]
    return scan(0.8 * ink), ink


@pytest.mark.parametrize("turns", range(4))
def test_a_banner_at_the_edge_is_black_around_its_letters(device, turns):
    image, ink = banner()
    found = np.rot90(ink_of(np.rot90(image, turns), device), -turns)
    assert found[:70][ink[:70]].mean() > 0.98 and f_measure(~found[:70], ~ink[:70]) > 75


def test_the_teeth_of_a_torn_edge_are_no_letters():
    cover = 0.8 * page()[1]
    y, x = np.indices(cover.shape)
    cover[y < 50 + abs(x % 14 - 7)] = 0.9
    assert not ink_of(scan(cover))[:45].any()


def on_a_table(level=70):
    """A page on a dark ground with a grain, and its ink."""
    ink = np.pad(page()[1], 60)
    grain = ndimage.gaussian_filter(np.random.default_rng(4).normal(size=ink.shape), 1.2)
    image = (level * (1 + 0.08 * grain / grain.std())).astype(np.uint8)
    image[60:-60, 60:-60] = scan(0.6 * page()[1])
    return image, ink


@pytest.mark.parametrize("level", [60, 90])
def test_the_grain_of_a_table_is_no_ink(device, level):
    image, ink = on_a_table(level)
    found = ink_of(image, device)
    assert found[:55].mean() < 0.001 and f_measure(found, ink) > 88


def test_writing_in_a_deep_shadow_is_kept():
    ink = page()[1]
    light = np.interp(np.arange(384), [150, 230], [1, 0.3])
    found = ink_of(scan(1 - (1 - 0.8 * ink) * light, 1.5))
    assert f_measure(found[:, 240:], ink[:, 240:]) > 88


def test_writing_on_a_dark_stain_is_not_blacked_out():
    ink = page()[1]
    stain = 0.6 * ndimage.gaussian_filter(np.pad(np.ones((200, 200)), 92), 20)
    found = ink_of(scan(1 - (1 - 0.9 * ink) * (1 - stain), 1.5))
    middle = np.s_[140:244, 140:244]
    assert f_measure(found[middle], ink[middle]) > 85


@pytest.mark.parametrize(
    ("black", "white", "dtype"), [(0, 255, "u1"), (40, 200, "u1"), (9, 4000, "u2")]
)
def test_a_bitonal_page_is_passed_through(device, black, white, dtype):
    ink = poster()[0] > 0
    ink[690, ::7] = True
    ink[420:450:3, 90:390:3] = False
    image = np.where(ink, black, white).astype(dtype)
    np.testing.assert_array_equal(ink_of(image, device), ink)


def test_options_that_are_given_still_clean_a_bitonal_page():
    ink = poster()[0] > 0
    ink[690, 300] = True
    image = np.where(ink, 0, 255).astype(np.uint8)
    assert np.argwhere(ink_of(image, min_size=2) != ink).tolist() == [[690, 300]]
    assert not ink_of(image, flatten=8)[:, :30].any()


@pytest.mark.parametrize("bitonal", [False, True])
def test_a_negative_becomes_black_on_white(device, bitonal):
    ink = page()[1]
    positive = np.where(ink, 0, 255).astype(np.uint8) if bitonal else scan(0.9 * ink)
    straight, turned = (
        gpuseg.segment(image, device=device, preset="document")
        for image in (positive, 255 - positive)
    )
    assert f_measure(turned.labels == 0, straight.labels == 0) > 99.9
    assert "negative" in turned.message and not straight.message


def test_a_negative_of_12_bits_and_an_object_that_is_given():
    ink = page()[1]
    negative = (255 - scan(0.9 * ink)).astype(np.uint16) * 16
    assert f_measure(ink_of(negative), ink) > 90
    bright, dark = (
        gpuseg.segment(negative, device="cpu", preset="document", object=side)
        for side in ("bright", "dark")
    )
    assert f_measure(bright.labels == 1, ink) > 90 and f_measure(dark.labels == 0, ink) < 10
    assert "negative" not in bright.message + dark.message


def book_cover():
    """Light text on a dark panel, and below that both light and dark text on a middle grey."""
    ink, y = page()[1].copy(), np.arange(384)[:, None]
    ink[104:136] = False
    levels = np.where(ink, np.where(y < 290, 250, 20), np.where(y < 120, 70, 165))
    return grainy(ndimage.gaussian_filter(levels * 1.0, 0.6), 2), ink


@pytest.mark.parametrize("scale", [0.7, 1, 2])
def test_light_and_dark_text_on_one_page_both_become_black(device, scale):
    image, ink = book_cover()
    size = (round(384 * scale),) * 2
    image = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))
    found = np.asarray(Image.fromarray(ink_of(image, device)).resize((384, 384)))
    for part in np.s_[:120], np.s_[120:290], np.s_[290:]:
        assert f_measure(found[part], ink[part]) > 80
    assert not found[108:132].any()


def test_faint_stains_alone_stay_white_but_not_with_a_word_among_them():
    blotches = ndimage.gaussian_filter(np.random.default_rng(2).normal(size=(384, 384)), 2.5)
    cover = 0.012 * np.exp(0.9 * blotches / blotches.std()).clip(0, 25)
    assert not ink_of(scan(cover, 1)).any()
    word = np.zeros_like(page()[1])
    word[60:110, 20:150] = page()[1][60:110, 20:150]
    assert ink_of(scan(np.maximum(cover, 0.6 * word), 1))[word].mean() > 0.9


def large_type(mottle=0.0):
    ink = page()[1][:200, :200].repeat(2, 0).repeat(2, 1)
    blotches = ndimage.gaussian_filter(np.random.default_rng(3).normal(size=ink.shape), 4)
    return scan(np.maximum(0.8 * ink, mottle * (2 + blotches / blotches.std())))


def filters_of(image, **options):
    used = gpuseg.segment(image, device="cpu", preset="document", **options).preparation
    return used["sharpen"], used["local_contrast"]


def test_spotless_paper_gets_no_sharpening_or_local_contrast(device):
    image = large_type()
    assert filters_of(image) == (0, False)
    plain = run("cpu", image, preset="document", sharpen=0, local_contrast=False)
    assert_same(run(device, image, preset="document"), plain)


def test_mottled_paper_thin_strokes_and_given_filters_keep_both():
    assert filters_of(large_type(0.05)) == (1, True)
    assert filters_of(scan(0.8 * page()[1])) == (1, True)
    assert filters_of(large_type(), sharpen=2) == (2, True)


def kinds_of_page():
    cover, _ = poster()
    cover[200:384] *= np.where(np.arange(460) < 40, 1, 0.4)
    grey = scan(cover[:, :230])
    negative, mixed = 255 - scan(two_inks(0.4)[0][:, :150]), book_cover()[0][:, :170]
    bitonal = np.where(grey < 128, 0, 255).astype("u1")
    return grey, negative, bitonal, mixed, large_type()[:, :200]


@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize("kind", range(5))
def test_strips_and_devices_change_nothing(device, kind, holes, monkeypatch):
    image = np.vstack([kinds_of_page()[kind]] * 2)
    roi = ndimage.uniform_filter(pictures.noise(image.shape), 9) > 108 if holes else None
    whole = run("cpu", Plane(image, roi=roi), preset="document")
    monkeypatch.setattr(LIMITS, "looped_pixels", 20_000)
    for budget in None, 500_000:
        assert_same(run(device, Plane(image, roi=roi), budget=budget, preset="document"), whole)


def test_each_page_of_a_batch_is_judged_alone(device):
    images = kinds_of_page()
    for found, image in zip(run_batch(device, images, preset="print"), images, strict=True):
        assert_same(found, run("cpu", image, preset="print"))


@pytest.mark.parametrize("kind", range(5))
def test_shared_pages_follow_the_same_rules(device, folder, kind):
    image = kinds_of_page()[kind]
    command.save("x.tif", np.stack([image, image]))
    records = command.segment("x.tif", "--preset=document", "--share=file", device=device)
    alone = gpuseg.segment(image, device="cpu", preset="document")
    np.testing.assert_array_equal(command.white("x_seg.tif"), [alone.labels] * 2)
    assert records[1]["preparation"]["flatten_radius"] == alone.preparation["flatten_radius"]
    assert ("negative" in (records[1]["message"] or "")) == (kind in (1, 3))


@needs_data("pages")
@needs_data("truth")
@pytest.mark.parametrize("scale", [1, 2, "auto"])
def test_faded_text_is_no_blank_page(scale):
    dark = pictures.read(DATA / "truth/dibco2011/images/DIBCO2011_H06.png")[:700, :1000]
    faded = 235 + (ndimage.gaussian_filter(dark.astype(float), 1.2) - np.median(dark)) * 0.3
    for image in pictures.read(DATA / "pages/lighttext.jpg"), faded.round().astype(np.uint8):
        result = gpuseg.segment(image, preset="document", scale=scale)
        assert result.fractions[0] > 0.02 and result.dropped < 0.1
