"""Levelling, stretching, clean-up and the presets."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import gpuseg
from gpuseg.bench import scenes
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Plane
from gpuseg.system.limits import LIMITS
from tests import command, pictures
from tests.data import DATA, needs_data
from tests.stages import assert_same, run, run_batch

SETTINGS = [
    {"preset": "document"},
    {"preset": "cells"},
    {"preset": "cells", "classes": 3, "min_edge": 70, "window": 5},
    {"flatten": 40, "object": "dark", "clip": (2, 98), "min_size": 9},
    {"flatten": 1, "local_contrast": True, "sharpen": 4},
    {"gamma": 0.5, "denoise": True},
    {"min_size": 30},
    {"scale": 2},
    {"preset": "cells", "flatten": 0, "fill_holes": True},
]


def f_measure(found, truth):
    return 200 * (found & truth).sum() / (found.sum() + truth.sum())


def grainy(clean, sd=4.0, dtype=np.uint8):
    noise = np.random.default_rng(1).normal(0, sd, clean.shape)
    return (clean + noise).round().clip(0, np.iinfo(dtype).max).astype(dtype)


def light(shape):
    """Uneven, from full down to a third."""
    y, x = np.indices(shape)
    return 1 - 0.4 * x / shape[1] - 0.27 * (y / shape[0]) ** 2


def page(side=384):
    clean = scenes.clean_page(side)
    return clean, clean < 140


def nuclei(radius=9, side=300):
    y, x = np.indices((side, side)) % (5 * radius) - 2.5 * radius
    truth = np.hypot(y, x) < radius
    return ndimage.gaussian_filter(truth * 1.0, radius / 9), truth


def test_a_page_in_uneven_light_with_a_black_border(device):
    clean, ink = page()
    scan = grainy(np.pad(clean * light(clean.shape), 30, constant_values=8), 3)
    ink = np.pad(ink, 30)
    assert f_measure(gpuseg.segment(scan, device=device).labels == 0, ink) < 30
    assert f_measure(gpuseg.segment(scan, device=device, preset="document").labels == 0, ink) > 88


@pytest.mark.parametrize(("level", "sd"), [(8, 2), (18, 7)])
def test_a_noisy_black_border_around_faint_ink_stays_white(device, level, sd):
    clean, ink = page()
    scan = grainy(np.full((544, 544), float(level)), sd)
    scan[80:-80, 80:-80] = grainy(150 + clean / 5, 1)
    found = gpuseg.segment(scan, device=device, preset="document").labels == 0
    on_page = found[80:-80, 80:-80]
    assert on_page.sum() == found.sum()
    assert on_page[ink].mean() > 0.9 and on_page[~ink].mean() < 0.1


def test_letters_in_deep_shade_are_kept():
    clean, ink = page(768)
    scan = grainy(clean * np.linspace(0.3, 1.1, 768), 1.5)
    found = gpuseg.segment(scan, device="cpu", preset="document").labels == 0
    assert found[:, :100][ink[:, :100]].mean() > 0.9


@pytest.mark.parametrize("scale", [0.75, 3])
def test_the_document_preset_follows_the_resolution(scale):
    clean, _ = page()
    clean = np.asarray(
        Image.fromarray(clean).resize((int(384 * scale),) * 2, Image.Resampling.BICUBIC)
    )
    result = gpuseg.segment(grainy(clean * light(clean.shape), 3), device="cpu", preset="document")
    assert f_measure(result.labels == 0, clean < 140) > 85
    assert (result.preparation["flatten_radius"] > 8) == (scale > 1)


def test_bleed_through_is_dropped(device):
    clean, ink = page()
    ghost = ndimage.gaussian_filter(ink.T * 1.0, 2.5)
    ghost[ndimage.binary_dilation(ink, iterations=5)] = 0
    scan = grainy(clean * (1 - 1.1 * ndimage.gaussian_filter(ghost, 1.5)), 2)
    kept, sifted = (
        gpuseg.segment(scan, device=device, flatten=12, object="dark", min_edge=edge).labels == 0
        for edge in (0, 90)
    )
    assert f_measure(sifted, ink) > f_measure(kept, ink) + 1 and not (sifted & ~kept).any()


@pytest.mark.parametrize("radius", [6, 24])
def test_dim_deep_nuclei_beside_bright_debris(device, radius):
    shape, truth = nuclei(radius, 25 * radius)
    image = grainy((400 + 500 * shape) * light(shape.shape), 12, np.uint16)
    image[2:5, 2:5] = 65535
    result = gpuseg.segment(image, device=device, preset="cells")
    assert f_measure(result.labels == 1, truth) > 90
    assert result.fractions[1] == result.labels.mean()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_blank_stays_blank(device, dtype):
    scale = 1 if dtype == np.uint8 else 40
    for ground in np.ones((300, 400)), light((300, 400)):
        paper = gpuseg.segment(
            grainy(225 * scale * ground, 4 * scale, dtype), device=device, preset="document"
        )
        field = gpuseg.segment(
            grainy(20 * scale * ground, 3 * scale, dtype), device=device, preset="cells"
        )
        assert paper.labels.all() and not field.labels.any()
        assert paper.status == field.status == "constant" and "nothing stands out" in paper.message


def test_gamma_and_clip_are_what_they_say():
    image = pictures.sample("camera.png")

    def level_counts(**options):
        return run("cpu", image, **options).histogram.sum(axis=1).cumsum() / image.size

    def counts_of(levels):
        return np.bincount(np.rint(levels).astype(int).ravel(), minlength=256).cumsum() / image.size

    low, high = np.percentile(image, (10, 80))
    assert abs(level_counts(gamma=2.0) - counts_of(255 * (image / 255) ** 2)).max() < 0.02
    for side in "bright", "dark":
        stretched = counts_of(255 * ((image - low) / (high - low)).clip(0, 1))
        assert abs(level_counts(clip=(10, 80), object=side) - stretched).max() < 0.03


@settings(max_examples=25)
@given(
    st.tuples(st.integers(2, 50), st.integers(2, 90)),
    st.integers(0, 99),
    st.integers(1, 40),
    st.booleans(),
)
def test_min_size_equals_labelling_the_whole_mask(device, shape, seed, size, dark):
    image = pictures.noise(shape, seed)
    options = {
        "threshold": (140, 255) if not dark else (110, 255),
        "object": "dark" if dark else "bright",
    }
    objects = run("cpu", image, **options).labels != dark
    numbers, _ = ndimage.label(objects, np.ones((3, 3)))
    expected = objects & (np.bincount(numbers.ravel())[numbers] >= size)
    for budget in None, 1500:
        found = run(device, image, min_size=size, budget=budget, **options)
        np.testing.assert_array_equal(found.labels != dark, expected)
        assert found.summary.fractions[1] == found.labels.mean()
        np.testing.assert_array_equal(found.dropped, np.packbits(objects & ~expected, axis=1))


def tall_scene(options, holes):
    if options.get("preset") == "document" or options.get("object") == "dark":
        clean = np.vstack([page()[0][:, 20:173]] * 3)
    else:
        clean = np.vstack([40 + 150 * nuclei(5, 384)[0][:, :153]] * 3)
    image = grainy(clean * light(clean.shape), 6)
    roi = ndimage.uniform_filter(pictures.noise(image.shape), 9) > 118 if holes else None
    return Plane(image, roi=roi)


@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize("options", SETTINGS)
def test_strips_and_devices_change_nothing(device, options, holes, monkeypatch):
    plane = tall_scene(options, holes)
    whole = run("cpu", plane, **options)
    assert whole.summary.status == "ok"
    monkeypatch.setattr(LIMITS, "looped_pixels", 20_000)
    assert_same(run(device, plane, **options), whole)
    assert_same(run(device, plane, budget=500_000, **options), whole)


def test_pixels_that_are_left_out_have_no_say():
    plane = tall_scene({}, holes=True)
    spoiled = Plane(np.where(plane.roi, plane.pixels, 255).astype(np.uint8), roi=plane.roi)
    assert_same(run("cpu", spoiled, preset="cells"), run("cpu", plane, preset="cells"))


@pytest.mark.gpu
@pytest.mark.parametrize("preset", ["document", "cells"])
def test_the_kernels_on_odd_sizes_types_and_drawings(preset):
    shapes = [(1, 1), (1, 70), (70, 1), (5, 33), (129, 257), (300, 64)]
    batch = [*map(pictures.blobs, shapes), *map(pictures.sample, pictures.SAMPLE_NAMES[1:])]
    batch += [grainy(128 + 40 * nuclei(40, 500)[0], 25), np.full((9, 9), 7, np.uint8)]
    packed = Drawing((1, 0), 1, packed=True)
    for images, drawing in (
        (batch, packed),
        ([pictures.deepen(i, "f4") for i in batch], Drawing.means()),
    ):
        found, expected = (
            run_batch(each, images, drawing, preset=preset) for each in ("cuda", "cpu")
        )
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other)


def test_options_override_a_preset():
    assert Options(preset="cells", gamma=2).gamma == 2 != Options(preset="cells").gamma
    assert not Options(preset="document", flatten=0).local_contrast
    assert not Options(min_size=5).prepares


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preset": "maps"}, "document, cells"),
        ({"flatten": -1}, "flatten"),
        ({"clip": (99, 1)}, "percentile"),
        ({"gamma": float("nan")}, "gamma"),
        ({"local_contrast": True}, "needs flatten"),
        ({"min_edge": 50}, "flatten or a preset"),
        ({"preset": "document", "min_edge": 100}, "0 to 95"),
    ],
)
def test_mistakes_are_explained(options, cause):
    with pytest.raises(gpuseg.UsageError, match=cause):
        gpuseg.segment(pictures.TWO, **options)


def test_the_command_records_what_it_used_and_repeats_it(device, folder):
    shape, _ = nuclei(6, 120)
    stack = np.stack([grainy(300 + level * shape, 10, np.uint16) for level in (500, 0, 350)])
    command.save("x.tif", stack)
    arguments = "x.tif", "--preset=cells", "--min-size=12", "--share=file"
    records = command.segment(*arguments, device=device)
    used = records[0]["preparation"]
    assert (records[0]["preset"], used["gamma"], used["min_size_pixels"]) == ("cells", 0.75, 12)
    assert used["flatten"] == "auto" and used["flatten_radius"] > 6
    masks = command.white("x_seg.tif")
    np.testing.assert_array_equal(
        masks, gpuseg.segment(stack, device="cpu", preset="cells", min_size=12).labels
    )
    assert masks[2].any() and not masks[1].any()
    given = "--threshold={grey},{mean}".format(**records[0]["thresholds"][0])
    command.segment(*arguments, given, "-o", "again.tif", device=device)
    np.testing.assert_array_equal(command.white("again.tif"), masks)


def test_strokes_in_alpha_but_not_a_blank_page_with_transparent_corners(device):
    image = np.zeros((384, 384, 4), np.uint8)
    image[..., 3] = 255 * page()[1]
    labels = gpuseg.segment(image, device=device, channel_axis=-1, preset="document").labels
    assert f_measure(labels == 0, page()[1]) > 97
    image[..., :3], image[..., 3] = grainy(np.full((384, 384, 1), 225)), 255
    image[:9, :9, 3] = 0
    assert gpuseg.segment(image, device=device, channel_axis=-1, preset="document").labels.all()


@needs_data("truth")
@pytest.mark.parametrize(("preset", "target"), [("document", 90), ("cells", 91)])
def test_quality_on_public_data(preset, target):
    def score(path):
        labels = gpuseg.segment(pictures.read(path), device="cpu", preset=preset).labels
        return f_measure(
            labels == (preset == "cells"),
            pictures.read(path.parent.parent / "masks" / path.name) > 0,
        )

    folders = [
        f for f in DATA.glob("truth/*") if f.name.startswith("dibco") == (preset == "document")
    ]
    assert (
        np.mean([np.mean([*map(score, folder.glob("images/*"))]) for folder in folders]) >= target
    )
