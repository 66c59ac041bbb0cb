"""A fill, a few extreme pixels or noise is allowed for, and a right result is left alone."""

import io
import re

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFont

import gpuseg
from gpuseg import backend
from gpuseg.method.notes import message
from gpuseg.method.options import Options
from gpuseg.pipeline import inspection
from gpuseg.pipeline.device import DirectDevice
from gpuseg.scoring.dibco import f_measure
from gpuseg.system.limits import LIMITS
from tests import pictures
from tests.command import save, segment, white
from tests.compressed import plane_of
from tests.data import DATA, needs_data
from tests.stages import assert_same, run, run_batch

pytestmark = pytest.mark.usefixtures("folder")
Y, X = np.indices((192, 192))
DISCS = (Y % 32 - 16) ** 2 + (X % 32 - 16) ** 2 < 36
SHAPES = {
    "tile": (Y < 70) & (X < 90),
    "corners": (Y - 96) ** 2 + (X - 96) ** 2 > 96**2,
    "most": (Y > 63) | (X > 95),
    "bar": (abs(Y - 160) < 2) & (abs(X - 60) < 40),
    "line": Y == 64,
    "pair": (Y == 64) & (X // 2 == 20),
}
FLOAT_MIN = np.finfo("f4").min


def discs(dtype, ground, contrast, seed=0):
    noise = np.random.default_rng(seed).normal(0, abs(contrast) / 12, DISCS.shape)
    image = ground + contrast * DISCS + noise
    return (image.clip(0, 255) if dtype == "u1" else image).astype(dtype)


def filled(image, shape, value):
    return np.where(SHAPES[shape], image.dtype.type(value), image)


def remedy(message):
    (note,) = [note for note in message.split("; ") if " --" in note]
    return note[note.index(" --") :].split()


def is_repaired(message):
    return "is a fill" in message or "took the threshold" in message


def overlap(mask, outside):
    found, wanted = (mask == 1) & ~outside, DISCS & ~outside
    return (found & wanted).sum() / (found | wanted).sum()


SPOILT = [
    ("u1", 10, 30, "bar", 255),
    ("u1", 110, 50, "tile", 0),
    ("u1", 20, 15, "most", 0),
    ("u1", 40, 100, "tile", 150),
    ("u1", 60, 60, "corners", 255),
    ("u2", 300, 300, "pair", 65535),
    ("u2", 300, 300, "line", 4095),
    ("u2", 2000, 600, "tile", 0),
    ("u2", 2000, 600, "tile", 2600),
    ("i2", -900, 900, "corners", -3024),
    ("i2", -90, 90, "pair", -32768),
    ("i4", -50, 200, "most", 2**31 - 1),
    ("f4", 10, 30, "tile", FLOAT_MIN),
    ("f4", 1e-4, 3e-4, "pair", 1e30),
    ("f4", 0.5, 0.25, "corners", -0.1),
    ("f8", 10, 30, "tile", np.finfo("f8").min),
]


@pytest.mark.parametrize(("dtype", "ground", "contrast", "shape", "value"), SPOILT)
def test_a_spoilt_image_is_repaired(device, dtype, ground, contrast, shape, value):
    save("x.tif", image := filled(discs(dtype, ground, contrast), shape, value))
    (plain,) = segment("x.tif", "-o", "plain.npy", "--no-repair", device=device)
    assert overlap(white("plain.npy"), SHAPES["pair"]) < 0.5 and not is_repaired(plain["message"])
    (record,) = records = segment("x.tif", "-o", "repaired.npy", device=device)
    assert overlap(white("repaired.npy"), SHAPES[shape]) > 0.95
    assert is_repaired(record["message"]) and "warning" not in records.stderr

    flags = [f"--ignore={fill}" for fill in re.findall(r"(\S+) is a fill", record["message"])]
    assert record["left_out"] == (image == image.dtype.type(value)).sum() * len(flags)
    flags += ["--range={},{}".format(*record["range"])] * (record["range"] != [0, 255])
    pair = "--threshold={grey},{mean}".format(**record["thresholds"][0])
    segment("x.tif", "-o", "again.npy", pair, *flags, device=device)
    np.testing.assert_array_equal(np.load("again.npy"), np.load("repaired.npy"))


@pytest.mark.parametrize("share", ["file", "all"])
@pytest.mark.parametrize("case", [SPOILT[index] for index in (0, 5, 9, 12)], ids=str)
def test_also_where_pages_share_a_threshold(device, share, case):
    dtype, ground, contrast, shape, value = case
    pages = [discs(dtype, ground, contrast, seed) for seed in range(3)]
    save("x.tif", np.stack([pages[0], *(filled(page, shape, value) for page in pages[1:])]))
    records = segment("x.tif", "--share", share, "-o", "m.npy", device=device)
    assert min(overlap(mask, SHAPES[shape]) for mask in white("m.npy")) > 0.95
    assert all(map(is_repaired, records.values("message"))) and "warning" not in records.stderr


@pytest.mark.parametrize("case", [SPOILT[index] for index in (1, 4, 7, 9, 12)], ids=str)
@pytest.mark.parametrize("preset", ["cells", "document"])
def test_also_with_a_preset(device, preset, case):
    dtype, ground, contrast, shape, value = case
    if preset == "document":
        ground, contrast = abs(ground) + contrast, -contrast
    image = filled(discs(dtype, ground, contrast), shape, value)
    result = gpuseg.segment(image, preset=preset, invert=contrast < 0, device=device)
    assert overlap(result.labels, SHAPES[shape]) > 0.7 and is_repaired(result.message)


@pytest.mark.parametrize("shape", ["pair", "line"])
def test_also_with_preparation_that_does_not_clip(device, shape):
    image = filled(discs("u2", 300, 300), shape, 65535)
    assert overlap(gpuseg.segment(image, flatten=20, device=device).labels, SHAPES[shape]) > 0.9


def test_two_fills_and_soft_lettering(device):
    image = filled(filled(discs("u2", 2000, 600), "tile", 0), "bar", 65535)
    labels = gpuseg.segment(image, device=device).labels
    np.testing.assert_array_equal(labels == 255, SHAPES["tile"] | SHAPES["bar"])
    label = Image.new("L", (192, 192))
    ImageDraw.Draw(label).text((20, 130), "100 um", fill=255, font=ImageFont.load_default(24))
    ink = np.maximum(np.asarray(label) / 255, SHAPES["bar"])
    image = np.maximum(discs("u2", 300, 300), ink * 65535).astype("u2")
    assert overlap(gpuseg.segment(image, device=device).labels, ink > 0) > 0.9


def test_hot_pixels_of_many_values(device):
    image = discs("u2", 300, 300)
    image[64, 30:60] = np.random.default_rng(0).integers(20000, 60000, 30)
    assert overlap(gpuseg.segment(image, device=device).labels, SHAPES["line"]) > 0.95


def test_hot_pixels_take_no_class_of_several(device):
    image = filled(discs("u2", 300, 300) + np.uint16(300) * (DISCS & (X > 96)), "pair", 65535)
    labels = gpuseg.segment(image, classes=3, window=1, device=device).labels
    assert (labels == DISCS * (1 + (X > 96))).mean() > 0.99


def test_bright_debris_in_eight_bits(device):
    is_speck = (Y - 64) ** 2 + (X - 64) ** 2 < 50
    image = np.where(is_speck, 230 + X % 9, discs("u1", 20, 16)).astype("u1")
    assert overlap(gpuseg.segment(image, repair=False, device=device).labels, is_speck) < 0.1
    assert overlap(gpuseg.segment(image, device=device).labels, is_speck) > 0.9


def test_a_fill_just_below_a_ground_that_has_no_tail(device):
    noise = np.random.default_rng(0).integers(0, 3, DISCS.shape)
    image = filled((20 + 14 * DISCS + noise).astype("u1"), "corners", 0)
    assert gpuseg.segment(image, device=device).left_out == SHAPES["corners"].sum()


def noise_of(kind, shape=(300, 260)):
    random = np.random.default_rng(3)
    shading = np.linspace(-12, 12, shape[1])
    return {
        "camera": lambda: random.normal(300, 20, shape).astype("u2"),
        "shaded": lambda: (random.normal(300, 20, shape) + shading).astype("f4"),
        "photons": lambda: random.poisson(2, shape).astype("u1"),
        "paper": lambda: random.normal(220, 4, shape).astype("u1"),
    }[kind]()


@pytest.mark.parametrize(
    "options", [{}, {"object": "dark"}, {"window": 1}, {"classes": 3}], ids=str
)
@pytest.mark.parametrize("kind", ["camera", "shaded", "photons", "paper"])
def test_an_empty_field_is_background(device, kind, options):
    result = gpuseg.segment(noise_of(kind), device=device, **options)
    is_white = "object" in options or kind == "paper"
    assert (result.status, result.thresholds) == ("constant", ())
    assert (result.labels == is_white * (options.get("classes", 2) - 1)).all()
    assert gpuseg.segment(noise_of(kind), device=device, repair=False, **options).status == "ok"


@pytest.mark.parametrize("contrast", [90, -90])
def test_a_few_small_objects_are_not_lost_in_the_noise(device, contrast):
    image, objects = noise_of("camera", (900, 900)), np.zeros((900, 900), bool)
    objects[150:158, 150:158] = objects[700:708, 420:428] = True
    image = (image + contrast * objects).astype("u2")
    found = gpuseg.segment(image, device=device).labels == (contrast > 0)
    assert (found & objects).sum() > 0.7 * (found | objects).sum()


def test_a_picture_in_heavy_noise_is_no_empty_field(device):
    image = 20 * np.tile(DISCS, (2, 2)) + np.random.default_rng(0).normal(0, 20, (384, 384))
    result, plain = (gpuseg.segment(image, device=device, repair=own) for own in (True, False))
    np.testing.assert_array_equal(result.labels, plain.labels)


def test_an_empty_stack_and_a_vast_empty_page(device, monkeypatch):
    save("x.tif", np.stack([noise_of("camera")] * 3))
    records = segment("x.tif", "--share", "file", "-o", "m.npy", device=device)
    assert records.values("status") == ["constant"] * 3 and not np.load("m.npy").any()
    monkeypatch.setattr(LIMITS, "vast_bytes", 1000)
    monkeypatch.setattr(LIMITS, "strip_bytes", 30_000)
    for image, status in (
        (noise_of("camera"), "constant"),
        (filled(discs("u2", 2000, 600), "tile", 0), "ok"),
    ):
        tifffile.imwrite("vast.tif", image, tile=(32, 32))
        assert segment("vast.tif", "-o", "v.npy", device=device)[0]["status"] == status
        np.testing.assert_array_equal(white("v.npy"), gpuseg.segment(image).labels == 1)


@pytest.mark.gpu
def test_both_back_ends_see_the_same_spikes():
    random, images = np.random.default_rng(0), []
    for _ in range(96):
        levels = (random.integers(1, 30, 6) * random.choice([0, 1], 6) + 1).cumsum()
        shares = random.choice([0.02, 1, 30], 6) * random.random(6)
        images.append(random.choice(levels, (40, 50), p=shares / shares.sum()).astype("u1"))
    cpu, cuda = (
        [each.solution.spike for each in run_batch(device, images, threshold=9)]
        for device in ("cpu", "cuda")
    )
    assert cpu == cuda and 10 < sum(cpu) < 90


def test_a_large_fill_with_a_short_edge():
    image = np.tile(pictures.sample("camera.png")[:, :500] // 8 * 7, (4, 4))
    image[:, 1024:] = 255
    assert gpuseg.segment(image, device="cpu").left_out == image[:, 1024:].size


def test_a_fill_that_jpeg_has_frayed(device):
    image = np.tile(discs("u1", 110, 50), (3, 3))
    outside = np.add(*np.indices(image.shape)) < 400
    segment(save("x.jpg", image * ~outside, quality=90), "-o", "after.png", device=device)
    assert overlap(white("after.png")[-192:, -192:], SHAPES["pair"]) > 0.95


def test_a_colour_file_that_the_card_decodes(device):
    save("x.png", np.dstack([filled(discs("u1", 110, 50, seed), "tile", 0) for seed in range(3)]))
    assert segment("x.png", device=device)[0]["left_out"] == SHAPES["tile"].sum()


@pytest.mark.parametrize("options", [{}, {"preset": "cells"}], ids=str)
def test_the_same_in_strips(device, options):
    for shape in "tile", "pair", "corners":
        image = filled(discs("u2", 2000, 600), shape, 0)
        found = run(device, image, ignore=(1, 2000), **options)
        assert ("0 is a fill" in message(found.summary.notes)) == (shape != "pair")
        for other, budget in ("cpu", None), (device, 50_000):
            alone = run(other, image, ignore=(1, 2000), budget=budget, **options)
            assert_same(found, alone)
            assert found.solution == alone.solution


def innocent_images():
    noise = np.random.default_rng(1).normal(0, 1, DISCS.shape)
    spots = (Y % 64 // 2 == 10) & (X % 96 // 2 == 10)
    text = Image.new("L", (192, 192), 255)
    for row in range(0, 180, 24):
        ImageDraw.Draw(text).text((2, row), "Hooks and loops", font=ImageFont.load_default(22))
    glow = np.exp(-((Y % 96 - 40) ** 2 + (X % 96 - 40) ** 2) / 8)
    yield "a few saturated spots", np.where(spots, 65535, 300 + 20 * noise).astype("u2")
    yield "a few glowing spots", (300 + 20 * noise + 20000 * glow).astype("u2")
    yield "spots on a blotchy ground", (3 + 3 * DISCS + noise / 2 + 200 * glow).astype("u1")
    yield "saturated discs", np.where(DISCS, 255, 20 + 3 * noise).astype("u1")
    yield "noisy discs on black", (DISCS * (150 + 9 * noise)).astype("u1")
    yield "black on shaded paper", (~DISCS * (150 + X / 3 + 3 * noise)).astype("u1")
    stained = 200 - 60 * DISCS + 3 * noise
    yield "black type on stained paper", np.where(np.array(text) < 128, 0, stained).astype("u1")
    stroke = (abs(Y - 90 - 8 * np.sin(X / 3)) < 2) & (X < 90)
    yield "a black stroke on stained paper", np.where(stroke, 0, stained).astype("u1")
    is_cut_out = np.hypot(Y - 10, X - 50) < 30
    yield "one cut-out at the edge", (is_cut_out * (120 + 60 * DISCS + 3 * noise)).astype("u1")
    yield "a clipped ground", (DISCS * (60 + X / 2) + 4 * noise).clip(0).astype("u1")
    yield "a calm ground", (10.5 + 30 * DISCS + 0.25 * noise).astype("u1")
    yield "terraces", np.where(DISCS, 90 + 9 * noise, 247 + X // 64 * 4).astype("u1")
    yield "a harmless fill", filled(discs("u1", 40, 120), "tile", 0)
    yield "rendered text", np.asarray(text)
    yield "a ramp on black", (SHAPES["tile"] * (100 + X)).astype("u1")
    yield "labels", (DISCS * (Y // 32 * 6 + X // 32 + 1)).astype("u2")
    yield "three flat values", filled((2000 + 600 * DISCS).astype("u2"), "tile", 0)
    for dtype in "u1", "u2", "f4":
        yield f"a mask of {dtype}", DISCS.astype(dtype)


INNOCENT = dict(innocent_images())


@pytest.mark.parametrize("name", INNOCENT)
def test_a_right_result_stands(device, name):
    result = gpuseg.segment(INNOCENT[name], device=device)
    assert result.message == ""
    plain = gpuseg.segment(INNOCENT[name], repair=False, device=device)
    np.testing.assert_array_equal(result.labels, plain.labels)
    if "spots" in name:
        assert 0 < result.fractions[1] < 0.005


@pytest.mark.parametrize("options", [{}, {"preset": "cells"}, {"ignore": 60}], ids=str)
def test_an_ordinary_image_gets_no_second_look(device, options, monkeypatch):
    looks, look = [], inspection.look
    monkeypatch.setattr(inspection, "look", lambda *given: looks.append(1) or look(*given))
    blobs = pictures.blobs((200, 200))
    clean = [np.tile(INNOCENT["rendered text"], (4, 5)), INNOCENT["a mask of u1"]]
    for image in blobs, blobs.astype("f4"), *([] if "ignore" in options else clean):
        gpuseg.segment(image, device=device, **options)
    assert not looks
    gpuseg.segment(filled(discs("u1", 110, 50), "tile", 0), device=device, **options)
    assert looks


@needs_data("truth")
def test_repairs_only_help_on_real_images():
    gains = {}
    for path in sorted(DATA.glob("truth/*/images/*.png")):
        image, is_page = pictures.read(path), "dibco" in str(path)
        if (result := gpuseg.segment(image)).message:
            truth = white(path.parent.with_name("masks") / path.name)
            found = (
                own.labels == 1 - is_page for own in (gpuseg.segment(image, repair=False), result)
            )
            before, after = (f_measure(own, truth) for own in found)
            gains[path.stem] = after - before
            assert after == before or (after > before and not is_page)
    assert gains["nih3t3_09"] > 50


@pytest.mark.parametrize(
    ("dtype", "value", "typed", "colours"),
    [
        ("f4", FLOAT_MIN, "-3.40282e+38", 1),
        ("f4", FLOAT_MIN, "-1e300", 1),
        ("f4", -9999, "-9998", 3),
        ("f2", -0.1, "-0.2", 1),
        ("f8", -1 / 3, "-0.333", 1),
        ("i2", -3024, "-3000", 1),
        ("u1", 255, "256", 3),
    ],
)
def test_an_ignored_value_that_no_pixel_has(device, dtype, value, typed, colours):
    image = filled(discs(dtype, 60, 60), "tile", value)
    save("x.tif", np.dstack([image] * colours).squeeze())
    (record,) = records = segment(
        "x.tif", "--ignore", typed, "--no-repair", "-o", "a.npy", device=device
    )
    assert record["left_out"] == 0 and "warning: no pixel has the value" in records.stderr
    flags = remedy(record["message"].split("; ")[0])
    (record,) = records = segment("x.tif", *flags, "-o", "b.npy", device=device)
    assert record["left_out"] == SHAPES["tile"].sum() and "warning" not in records.stderr


@pytest.mark.parametrize("options", [{}, {"preset": "cells"}], ids=str)
def test_each_ignored_value_is_judged_alone(device, options):
    image = filled(filled(discs("u2", 2000, 600), "tile", 0), "pair", 65535)
    result = gpuseg.segment(image, ignore=[0, 9, 65535, np.nan, 60000], device=device, **options)
    assert result.left_out == (SHAPES["tile"] | SHAPES["pair"]).sum()
    counted = image[(image > 0) & (image < 65535)]
    assert result.message.split("; ")[:-1] == [
        f"no pixel has the value to ignore, 9: the nearest is --ignore {counted.min()}",
        f"no pixel has the value to ignore, 60000: the nearest is --ignore {counted.max()}",
    ]


@pytest.mark.parametrize("share", ["page", "file"])
def test_one_page_with_the_ignored_value_is_enough(device, share):
    image = discs("i2", 0, 900)
    save("x.tif", np.stack([image, filled(image, "tile", -3024), image]))
    found = segment("x.tif", "--ignore=-3024", "--share", share, "-o", "a.npy", device=device)
    assert "warning" not in found.stderr
    missed = segment("x.tif", "--ignore=-3000", "--share", share, "-o", "b.npy", device=device)
    assert missed.stderr.count("the nearest is") == 1
    assert all("the nearest is --ignore -3024" in text for text in missed.values("message"))


@pytest.mark.parametrize("colours", [1, 3])
def test_alpha_that_is_zero_everywhere(device, colours):
    image = np.dstack([*[discs("u1", 20, 120)] * colours, 0 * DISCS.astype("u1")])
    (record,) = segment(save("x.png", image), "-o", "before.png", device=device)
    assert "alpha" in record["message"] and overlap(white("before.png"), SHAPES["pair"]) > 0.95
    pages = save("x.tif", np.stack([image[..., [0, 0, 0, -1]]] * 2), photometric="rgb")
    segment(pages, "--share", "file", "-o", "shared.tif", device=device)
    assert overlap(white("shared.tif")[1], SHAPES["pair"]) > 0.95
    image[..., :-1] = 255
    segment(save("blank.png", image), device=device)
    assert not white("blank_seg.png").any()
    nowhere = gpuseg.segment(Image.open("x.png"), roi=0 * DISCS, device=device)
    assert "alpha" not in nowhere.message


def test_one_number_is_a_threshold_for_both(device):
    image = pictures.blobs((40, 50))

    def labels(threshold, classes=2):
        return gpuseg.segment(image, threshold=threshold, classes=classes, device=device).labels

    for one in 90, np.float32(90), np.array(90), [90]:
        np.testing.assert_array_equal(labels(one), labels((90, 90)))
    three = labels([(70, 70), (150, 160)], 3)
    np.testing.assert_array_equal(labels([70, (150, 160)], 3), three)
    flags = "--threshold=70", "--threshold=150,160", "--render=labels", "-o", "m.npy"
    segment(save("x.png", image), *flags, device=device)
    np.testing.assert_array_equal(np.load("m.npy"), three)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "f4", "f8"])
def test_a_given_threshold_is_met_exactly(device, dtype):
    random = np.random.default_rng(0)
    top = 255 if dtype == "u1" else 3000
    image = random.uniform(-1000 * (dtype[0] != "u"), top, (70, 90)).astype(dtype)
    image[5, 5] = np.iinfo(dtype).max if dtype[0] != "f" else 1e30
    for value_range in None, (0, 100), (-1, 255), (60, 70000):
        for cuts in [50], [50.5], [100], [-2000], [top + 9], [50, 51, 52.5], [-5000, -4000, 9000]:
            given = {"threshold": [(cut, cut) for cut in cuts], "classes": len(cuts) + 1}
            labels = gpuseg.segment(
                image, window=1, range=value_range, device=device, **given
            ).labels
            np.testing.assert_array_equal(labels, sum(image > np.float64(cut) for cut in cuts))


@pytest.mark.parametrize(
    "options", [{}, {"window": 1}, {"criterion": "mean", "classes": 4}], ids=str
)
def test_reported_thresholds_repeat_their_mask(device, options):
    image = discs("f4", 0.3, 1) + np.random.default_rng(0).normal(0, 0.5, DISCS.shape)
    image[9, 9] = 50
    first = gpuseg.segment(image, device=device, **options)
    for value_range in None, first.range:
        given = {"threshold": first.thresholds, "range": value_range}
        again = gpuseg.segment(image, device=device, **options, **given)
        np.testing.assert_array_equal(again.labels, first.labels)


@pytest.mark.gpu
def test_a_workspace_that_has_had_no_job_can_look_at_an_encoded_page():
    image = discs("u1", 60, 90)
    Image.fromarray(image).save(file := io.BytesIO(), "png")
    card = backend.choose("cuda", 3)
    with DirectDevice(card) as device, device.workspace:
        device.workspace._slots = None
        places = np.array([[5, 7], [16, 16]], np.int32)
        found = device.workspace.values_at(plane_of(file.getvalue()), Options(), places)
    assert found.tolist() == [image[5, 7], image[16, 16]]
