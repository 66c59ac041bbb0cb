"""How `cells`, `nuclei` and `particles` find the objects' size, polarity and stain."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import gpuseg
from gpuseg.errors import InputError, UsageError
from gpuseg.method.planes import Plane
from gpuseg.pipeline import surveying
from tests import command
from tests.method.test_cells import texture
from tests.method.test_preparation import f_measure, grainy
from tests.stages import assert_same, run, run_batch

HEMATOXYLIN, EOSIN, DAB = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])


def ellipses(across, pitch, long, short=None, gains=(1,)):
    """A square of `across` by `across` soft ellipses, each turned and moved a little."""
    random, field = np.random.default_rng(3), np.zeros((across * pitch,) * 2)
    for number, (row, column) in enumerate(np.ndindex(across, across)):
        y, x = np.indices((pitch, pitch)) - pitch / 2 + random.uniform(-2, 2, (2, 1, 1))
        turned = (x + 1j * y) * np.exp(1j * random.uniform(0, np.pi))
        inside = np.hypot(turned.real / long, turned.imag / (short or long)) < 1
        field[row * pitch :, column * pitch :][:pitch, :pitch] = inside * gains[number % len(gains)]
    return ndimage.gaussian_filter(field, 0.8)


def lit(shape, gain=800):
    return grainy(200 + gain * shape, 8, np.uint16)


def found(image, device="cpu", preset="nuclei", **options):
    return gpuseg.segment(image, device=device, preset=preset, **options)


def count(image, *arguments, **options):
    return found(image, *arguments, **options).objects.max()


def stained(*amounts):
    """Colours for these amounts of haematoxylin, eosin and DAB."""
    density = np.stack(amounts, axis=-1) @ [HEMATOXYLIN, EOSIN, DAB]
    return np.rint(255 * 10**-density).astype(np.uint8)


@pytest.mark.parametrize("radius", [4, 11, 40])
@pytest.mark.parametrize("is_dark", [False, True])
def test_the_size_and_the_polarity_are_found(device, radius, is_dark):
    shape = ellipses(4, 4 * radius, radius)
    result = found(lit(1 - shape if is_dark else shape), device)
    assert result.objects.max() == 16 and f_measure(result.labels == 1, shape > 0.5) > 85
    assert result.preparation["object_size"] == pytest.approx(radius, rel=0.15)
    assert ("dark" in result.message) == is_dark


def test_objects_that_are_said_to_be_dark_are_black():
    shape = ellipses(4, 40, 10)
    result = found(lit(1 - shape), object="dark")
    assert f_measure(result.labels == 0, shape > 0.5) > 90 and not result.message


def test_one_large_textured_nucleus():
    shape = ellipses(1, 200, 62, 55)
    assert count(lit(shape * np.exp(0.2 * texture(shape.shape, 2)))) == 1


def test_chromosomes_in_a_grainy_cytoplasm():
    bars = ellipses(2, 170, 20, 13)
    ragged = ndimage.gaussian_filter(bars + 0.3 * texture(bars.shape, 3) > 0.75, 1.5, output=float)
    ragged *= ndimage.gaussian_filter(bars, 4) > 0.1
    result = found(grainy(40 * np.exp(0.3 * texture(bars.shape, 2.5)) + 170 * ragged, 2))
    assert ndimage.label(result.labels)[1] == 4 and f_measure(result.labels == 1, ragged > 0.5) > 85


def test_a_bright_fibre_does_not_outshine_the_nuclei():
    shape = ellipses(12, 34, 12)
    y, x = np.indices(shape.shape)
    fibre = np.exp(-(((y - 150 - x / 4) / 22) ** 4))
    for own in shape + 3 * fibre, (shape + 3 * fibre)[3:, 3:]:
        assert count(lit(own)) > 110


def test_slender_nuclei_stay_whole():
    assert count(lit(ellipses(5, 80, 21, 6))) == 25


def test_nuclei_of_unlike_brightness():
    assert count(lit(ellipses(6, 44, 9, gains=np.geomspace(0.08, 1, 12)), 20_000)) == 36


def test_dim_nuclei_in_a_volume():
    z, y, x = np.indices((24, 96, 96))
    balls = np.sqrt((z - 12) ** 2 + (y % 32 - 16) ** 2 + (x % 32 - 16) ** 2) < 8
    shape = ndimage.gaussian_filter(balls * np.array([1, 0.7, 0.45])[x // 32], 1)
    assert count(lit(shape), volume=True, pixel_size=(1, 1, 1)) == 9


def test_a_small_slice_that_is_packed_with_noisy_nuclei():
    shape = ndimage.gaussian_filter(ellipses(4, 15, 5.5, gains=(1, 0.6, 0.8)), 1)
    result = found(grainy(150 + 120 * shape, 12, np.uint16), preset="cells")
    assert f_measure(result.labels == 1, shape > 0.3) > 80


def test_a_mirrored_or_cropped_field_has_the_same_count():
    random, shape = np.random.default_rng(0), np.zeros((400, 500))
    y, x = np.indices(shape.shape)
    for row, column, radius, gain in random.uniform((15, 15, 8, 0.4), (385, 485, 13, 1), (120, 4)):
        shape = np.maximum(shape, gain * (np.hypot(y - row, x - column) < radius))
    image = lit(ndimage.gaussian_filter(shape, 1) * np.exp(0.1 * texture(shape.shape, 1.5)))
    counts = [count(own) for own in (image, image[:, ::-1], image[::-1], image[3:, 3:], image.T)]
    assert min(counts) > 85 and max(counts) < 1.05 * min(counts)


@pytest.mark.parametrize("preset", ["cells", "nuclei", "particles"])
@pytest.mark.parametrize("grain", [1, 2, 4])
def test_blurred_noise_has_no_objects(preset, grain):
    assert found(lit(texture((400, 400), grain), 25), preset=preset).status == "constant"


def test_a_few_spots_in_a_large_field():
    shape = np.zeros((1500, 1500))
    shape[1201:1221, 333:353] = shape[90:110, 1400:1420] = ellipses(1, 20, 3)
    assert count(lit(shape, 120)) == 2


def test_particles_of_mixed_sizes(device):
    shape = np.hstack([ellipses(3, 60, 18), ellipses(6, 30, 6)])
    assert count(lit(1 - shape), device, "particles") == 9 + 36


def test_the_holes_in_a_caption_are_not_bright_particles():
    shape = np.vstack([ellipses(5, 70, 6)[:280], np.zeros((70, 350))])
    y, x = np.indices(shape.shape)
    apart = np.hypot(y - 315, x % 50 - 25)
    noughts = ndimage.gaussian_filter(1.0 * ((apart > 9) & (apart < 15) & (x > 150)), 0.8)
    result = found(lit(1 - 0.6 * shape - noughts), preset="particles")
    assert "dark" in result.message and result.labels[shape > 0.9].all()


def test_foci_are_particles_and_what_they_lie_in_are_nuclei():
    nuclei = ellipses(2, 200, 60)
    foci = ellipses(16, 25, 3) * ndimage.binary_erosion(nuclei > 0.5, iterations=8)
    image = lit(nuclei + 4 * foci, 300)
    assert count(image, preset="particles") == pytest.approx(ndimage.label(foci > 0.5)[1], abs=5)
    assert count(lit(nuclei + 0.5 * foci, 300)) == 4


def test_two_sizes_that_are_as_likely_get_a_warning():
    image = lit(np.hstack([ellipses(2, 128, 16), ellipses(16, 16, 4)]))
    assert "--diameter" in found(image).message
    assert not found(image, diameter=8).message


def test_nuclei_in_h_and_e(device):
    shape = ellipses(5, 40, 9)
    eosin = 0.4 + 0.15 * texture(shape.shape, 4).clip(-2, 2)
    image = grainy(stained(0.05 + 0.8 * shape, eosin, 0 * shape), 2)
    for side in None, "dark":
        result = found(image, device, channel_axis=-1, object=side)
        assert result.objects.max() == 25 and "H&E" in result.message
        assert f_measure(result.objects > 0, shape > 0.5) > 85


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_each_stain_is_a_channel(device, dtype):
    amounts = np.zeros((3, 30, 90))
    for index in range(3):
        amounts[index, 5:25, 30 * index + 5 : 30 * index + 25] = 0.6
    white = np.iinfo(dtype).max
    image = stained(*amounts).astype(dtype) * (white // 255)
    for name, own in ("hematoxylin", amounts[0]), ("dab", amounts[2]):
        result = found(image, device, None, channel_axis=-1, channel=name, measure=True, window=1)
        np.testing.assert_array_equal(result.labels, own > 0)
        assert result.measurements["intensity_mean"] == pytest.approx(0.6 / 2 * white, rel=0.12)


def test_a_stain_needs_colours_with_a_known_white():
    with pytest.raises(InputError, match="unsigned 8 or 16 bits"):
        found(np.ones((9, 9, 3)), preset=None, channel_axis=-1, channel="dab")
    with pytest.raises(UsageError, match="colour"):
        found(np.ones((9, 9), "u1"), preset=None, channel="dab")


def test_a_diameter_replaces_the_size_and_a_pair_drops_the_rest(device):
    image = lit(np.hstack([ellipses(2, 60, 16), ellipses(3, 40, 8)]))
    assert found(image, device, diameter=20).preparation["object_size"] == 10
    assert [count(image, device, diameter=pair) for pair in ((12, 24), (24, 50), (12, 50))] == [
        9,
        4,
        13,
    ]
    assert count(image, device, diameter="6000,12000nm", pixel_size="0.5um") == 9
    plain = found(image, device, None, diameter=(12, 24))
    assert ndimage.label(plain.labels)[1] == 9


@pytest.mark.parametrize("diameter", [0, -3, (9, 4), (1, 2, 3), "wide", "8 feet", float("nan")])
def test_a_diameter_that_is_none(diameter):
    with pytest.raises(UsageError, match="diameter"):
        found(np.ones((9, 9)), diameter=diameter)


def test_a_diameter_needs_a_use_and_its_unit_a_pixel_size():
    with pytest.raises(UsageError, match="split"):
        found(np.ones((9, 9)), preset=None, diameter=9)
    with pytest.raises(InputError, match="--pixel-size"):
        found(np.ones((9, 9)), diameter="9um")


@pytest.mark.parametrize("share", ["file", "all"])
def test_the_command_says_how_it_took_the_diameter(folder, share):
    pages = np.stack([lit(ellipses(3, 40, 8))] * 2)
    tifffile.imwrite("film.tif", pages, imagej=True, metadata={"axes": "TYX"})
    options = "--preset=nuclei", "--diameter=1,5um", "--pixel-size=0.2um", f"--share={share}"
    said = command.segment("film.tif", *options, device="cpu").stderr
    assert "diameter: 1 to 5 um" in said and "18 objects" in said


def test_no_part_of_a_split_object_is_under_the_least_size(device):
    y, x = np.indices((60, 120))
    pair = (np.hypot(y - 30, x - 30) < 15) | (np.hypot(y - 30, x - 52) < 11)
    result = found(pair * np.uint8(200), device, None, split=True, min_size=500, measure=True)
    assert len(result.measurements["area"]) == 1 and result.measurements["area"][0] >= 500


def test_pages_that_share_a_threshold_share_the_size_and_polarity(folder):
    large, small = lit(1 - ellipses(3, 60, 15)), lit(ellipses(9, 20, 4), 100)
    Image.fromarray(large).save("a.png"), Image.fromarray(small).save("b.png")
    records = command.segment("a.png", "b.png", "--preset=nuclei", "--share=all")
    one, other = records.values("preparation")
    assert one == other and one["object_size"] == pytest.approx(15, rel=0.15)


def test_strips_and_batches_change_nothing(device):
    shape = np.vstack([ellipses(2, 24, 5)] * 25)
    images = lit(shape), lit(1 - shape)
    options = {"preset": "nuclei", "split": False}
    alone = [run("cpu", image, **options) for image in images]
    assert_same(run(device, images[1], budget=600_000, **options), alone[1])
    for together, expected in zip(run_batch(device, images, **options), alone, strict=True):
        assert_same(together, expected)


def test_objects_outside_the_first_sample_are_found(monkeypatch):
    monkeypatch.setattr(surveying, "_BLOCK", 100)
    shape = np.zeros((500, 500))
    shape[5:95, 5:95] = ellipses(3, 30, 7)
    assert count(lit(shape)) == 9


def test_what_is_left_out_has_no_vote(device):
    image = lit(np.hstack([3 * ellipses(2, 90, 25), ellipses(6, 30, 6)]))
    roi = np.indices(image.shape)[1] >= 180
    summary = run(device, Plane(image, roi=roi), preset="cells").summary
    assert summary.preparation["object_size"] == pytest.approx(6, rel=0.15)


@pytest.mark.parametrize(("size", "gain"), [(3, 2), (3, 8), (5, 4), (2, 20)])
def test_a_few_beads_do_not_outvote_many_nuclei(size, gain):
    y, x = np.indices((600, 600))
    nuclei = (np.hypot(y % 50 - 25, x % 50 - 25) < 11) & (x > 200)
    beads = np.hypot(y % 300 - 150, x - 100) < 11 * size
    image = ndimage.gaussian_filter(300.0 + 600 * (nuclei + gain * beads), 1.2)
    image = np.random.default_rng(0).poisson(image).astype(np.uint16)
    objects = gpuseg.segment(image, preset="nuclei", measure=True, device="cpu").objects
    assert len(np.unique(objects[25::50, 225::50])) == 12 * 8


@pytest.mark.parametrize(("size", "gain"), [(3, 2.5), (3, 8), (4, 4)])
def test_beads_do_not_outvote_a_few_nuclei(size, gain):
    shape = np.hstack([ellipses(3, 80, 8), np.zeros((240, 100))])
    y, x = np.indices(shape.shape)
    beads = ndimage.gaussian_filter(1.0 * (np.hypot(y % 120 - 60, x - 290) < 8 * size), 1)
    assert count(lit(shape + gain * beads)) == 9 + 2


def test_a_nucleus_that_the_frame_cuts_may_be_thinner_than_a_whole_one():
    y, x = np.indices((320, 400))
    shape = np.hypot(y % 80 - 40, (x + 15) % 80 - 40) < 24
    assert count(lit(ndimage.gaussian_filter(1.0 * shape, 1)[:, 41:300])) == 4 * 4


def test_foci_are_sought_within_parents_that_glow_too():
    y, x = np.indices((450, 450))
    is_parent = np.hypot(y % 150 - 75, x % 150 - 75) < 60
    parents = is_parent * (1 + y // 150 * 3 + x // 150)
    foci = (np.hypot(y % 30 - 15, x % 30 - 15) < 3) & (np.hypot(y % 150 - 75, x % 150 - 75) < 50)
    image = lit(ndimage.gaussian_filter(is_parent + 1.6 * foci, 1))
    table = found(image, preset="particles", within=parents, measure=True).measurements
    assert np.bincount(table["parent"]).tolist() == [0, *[9] * 9]
