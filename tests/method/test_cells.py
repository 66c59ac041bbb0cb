"""The rules of `--preset cells`."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import gpuseg
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane
from tests import command
from tests.method.test_preparation import f_measure, grainy, nuclei
from tests.stages import assert_same, run, run_batch


def objects(image, device="cpu", **options):
    return gpuseg.segment(image, device=device, preset="cells", **options).labels == 1


def field(dtype=np.uint16, side=200):
    shape, truth = nuclei(8, side)
    return grainy(300 + 300 * shape, 12, np.uint16).astype(dtype), truth


def texture(shape, grain):
    speckle = ndimage.gaussian_filter(np.random.default_rng(2).normal(size=shape), grain)
    return speckle / speckle.std()


def test_dim_nuclei_are_found_and_bright_ones_do_not_swell(device):
    shape, truth = nuclei(8, 240)
    numbers, count = ndimage.label(ndimage.binary_dilation(truth, iterations=6))
    gains = np.resize([1, 1, 0.25, 1, 3], count + 1)[numbers]
    found = objects(grainy(200 + 1000 * gains * shape, 8, np.uint16), device)
    for gain in 0.25, 1, 3:
        assert f_measure(found[gains == gain], truth[gains == gain]) > 90


def test_textured_nuclei_stay_whole():
    shape, truth = nuclei(20, 400)
    found = objects(grainy(200 + 600 * shape * np.exp(0.3 * texture(shape.shape, 2)), 8, np.uint16))
    assert ndimage.label(found)[1] == ndimage.label(truth)[1] and f_measure(found, truth) > 94


def test_packed_tissue_is_not_its_own_background(device):
    y, x = np.indices((240, 240))
    tissue = np.hypot(y - 120, x - 120) < 100
    image = grainy(20 + tissue * 100 * np.exp(0.3 * texture(tissue.shape, 2.5)), 2)
    assert f_measure(objects(image, device), tissue) > 93


def test_the_bright_middle_of_uneven_light_is_no_colony_but_a_colony_is():
    shape, truth = nuclei(6, 600)
    y, x = np.indices(shape.shape) / 600 - 0.5
    dome = grainy((1000 + 300 * shape) * np.exp(-1.5 * (x**2 + y**2)), 5, np.uint16)
    assert f_measure(objects(dome), truth) > 90
    colony = np.hypot(y, x) < 0.07
    image = grainy(200 + np.where(colony, 700, 300 * shape), 5, np.uint16)
    assert f_measure(objects(image), truth | colony) > 92


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("u2", 65535), ("u2", 0), ("i4", 2**31 - 1), ("f4", 1e7), ("f4", -3e38), ("f8", 1e300)],
)
def test_a_column_and_dots_of_any_value_leave_no_trace(device, dtype, value):
    image, _ = field(dtype)
    clean = objects(image)
    image[:, [77, -1]] = image[::23, ::31] = image[5, 100:102] = value
    found = objects(image, device)
    assert f_measure(found, clean) > 98 and not found[~ndimage.binary_dilation(clean)].any()


@pytest.mark.parametrize(("dtype", "value"), [("u2", 65535), ("f4", 1e30)])
@pytest.mark.parametrize("part", [np.s_[:, 78:81], np.s_[37:43, 37:43]])
def test_wider_extremes_do_not_blank_the_field(dtype, value, part):
    image, truth = field(dtype)
    image[part] = value
    assert f_measure(objects(image)[:, 95:], truth[:, 95:]) > 85


def test_extremes_in_strips_and_beside_other_images(device):
    plain = np.vstack([field("f4", 80)[0]] * 14)
    hot = plain.copy()
    hot[700:, 30], hot[3, 3:5], hot[500] = 1e20, -1e30, np.nan
    alone = [run("cpu", image, preset="cells") for image in (plain, hot)]
    assert alone[1].summary.range[1] < 1e5
    assert_same(run(device, hot, preset="cells", budget=400_000), alone[1])
    for found, expected in zip(run_batch(device, [plain, hot], preset="cells"), alone, strict=True):
        assert_same(found, expected)


@pytest.mark.parametrize(("dtype", "value"), [("u2", 900), ("u2", 65535), ("f4", 1e30)])
@pytest.mark.parametrize("side", [3, 5])
def test_a_few_bright_spots_are_found(dtype, value, side):
    image = grainy(np.full((256, 256), 300.0), 10, np.uint16).astype(dtype)
    truth = np.zeros(image.shape, bool)
    for y, x in (31, 43), (102, 200), (183, 75):
        truth[y : y + side, x : x + side] = True
    image[truth] = value
    found = objects(image)
    assert found[truth].all() and not found[~ndimage.binary_dilation(truth, iterations=2)].any()


@pytest.mark.parametrize(("dtype", "value"), [("u2", 65535), ("f4", 1e30)])
def test_an_empty_field_stays_black_with_its_hot_pixels(dtype, value):
    image = grainy(np.full((256, 256), 300.0), 10, np.uint16).astype(dtype)
    image[:, 90] = image[::41, ::37] = image[7, 7:9] = value
    assert not objects(image).any()


def test_without_flattening_the_background_is_still_taken_off():
    image, truth = field()
    assert f_measure(objects(image + 3000, flatten=0, range=(0, 4095)), truth) > 90


def test_lopsided_noise_is_no_field_of_spots():
    random = np.random.default_rng(0)
    for noise in random.normal(0, 5, (300, 300)), random.exponential(20, (300, 300)):
        assert not objects(noise.round().clip(0).astype(np.uint16)).any()


@pytest.mark.parametrize("colour", [0, 1, 2])
def test_a_faint_stain_in_one_colour_is_as_good_as_grey(device, colour):
    grey = grainy(8 + 16 * nuclei(8, 120)[0], 2)
    image = np.zeros((120, 120, 3), np.uint8)
    image[..., colour] = grey
    assert run("cpu", grey, preset="cells").labels.any()
    assert_same(run(device, Plane(image), preset="cells"), run("cpu", grey, preset="cells"))


def test_a_jpeg_is_read_in_colour(folder):
    shape, truth = nuclei(12, 240)
    image = np.zeros((240, 240, 3), np.uint8)
    image[..., 2] = grainy(8 + 20 * shape, 1)
    Image.fromarray(image).save("blue.jpg", quality=98, subsampling=0)
    command.segment("blue.jpg", "--preset=cells", device="cpu")
    assert f_measure(command.white("blue_seg.png"), truth) > 90


@pytest.mark.parametrize("true", [1, np.True_])
def test_a_volume_gets_its_own_preset_from_any_true_value(true):
    assert Options(preset="nuclei", volume=true) == Options(preset="nuclei", volume=True)
