"""The kernels give libjpeg-turbo's luma, or else refuse the file."""

import numpy as np
import pytest
from PIL import Image

from tests.compressed import (
    SAMPLINGS,
    compare,
    encoded,
    jpeg_of_zeros,
    own_jpeg,
    random_jpeg,
    scene,
)
from tests.cuda.fuzz_decoders import fuzz
from tests.data import DATA, needs_data
from tests.images.pictures import by_pillow, noise

pytestmark = pytest.mark.gpu

COLOUR = [(2, 2), (1, 1), (1, 1)]
END_OF_IMAGE = b"\xff\xd9"


def jpeg(picture, **options):
    return by_pillow(picture, "jpeg", **options)


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_sizes_and_qualities(subsampling):
    sizes = [(1, 1), (8, 8), (9, 40), (40, 17), (150, 333)]
    files = [
        jpeg(scene(shape), quality=quality, subsampling=subsampling, optimize=quality == 90)
        for size in sizes
        for shape in (size, (*size, 3))
        for quality in (20, 90, 100)
    ]
    assert all(compare(files))


@pytest.mark.parametrize("interval", [0, 1, 5])
@pytest.mark.parametrize("tables", [(0, 0, 0), (0, 1, 1), (3, 1, 2)])
def test_any_sampling_under_any_tables(tables, interval):
    files = [
        own_jpeg((67, 75), samplings, interval=interval, tables=tables, spread=12, seed=seed)
        for seed, samplings in enumerate(SAMPLINGS)
    ]
    assert all(compare(files))


def test_scans_of_many_groups():
    picture = scene((500, 700, 3))
    files = [jpeg(picture, quality=95), jpeg(picture, quality=95, restart_marker_rows=1)]
    files += [jpeg(picture, quality=95, restart_marker_blocks=1), jpeg(picture[:9, :9])]
    assert encoded(files[0]).plan.groups > 5
    assert all(compare(files))


def test_a_scan_that_never_falls_into_step_is_mended_or_refused(monkeypatch):
    monkeypatch.setenv("EMULATED_BACKWARDS", "1")  # In order, each group would find the last done.
    short, long = jpeg_of_zeros(mcus_down=80), jpeg_of_zeros(mcus_down=500)
    assert (encoded(short).plan.groups, encoded(long).plan.groups) == (6, 36)
    assert compare([short, long]) == [True, False]


def test_noise_with_few_ends_of_blocks(monkeypatch):
    monkeypatch.setenv("EMULATED_BACKWARDS", "1")
    assert all(compare([jpeg(noise((300, 256, 3)), quality=100)]))


def test_a_long_blank_stretch_is_guessed_through(monkeypatch):
    """Unlike the MCU of the scan that is refused above, this one is short enough to be known."""
    monkeypatch.setenv("EMULATED_BACKWARDS", "1")
    assert compare([jpeg_of_zeros(mcus_down=1000, bits=8)]) == [True]


def test_a_nearly_blank_page():
    page = np.full((1200, 1200, 3), 255, np.uint8)
    page[900:940, 100:300] = scene((40, 200, 3))
    assert all(compare([jpeg(page), jpeg(page, optimize=True, subsampling=0), jpeg(page[..., 0])]))


def test_every_orientation():
    files = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[274] = orientation
        files.append(jpeg(scene((21, 43, 3)), exif=exif))
    assert all(compare(files))


def test_what_follows_the_last_block_is_ignored():
    data = jpeg(scene((40, 50, 3)))
    assert all(
        compare([data + b"spare", data + b"\xff" * 9000, data[:-2] + b"spare" + END_OF_IMAGE])
    )


def test_a_second_picture_is_refused_unless_it_is_declared():
    picture = scene((40, 50, 3))
    assert compare([jpeg(picture) * 2, by_pillow([picture] * 2, "mpo")]) == [False, True]


def test_a_damaged_scan_is_refused_and_its_neighbours_are_not():
    plain, restarted = (jpeg(scene((60, 70, 3)), restart_marker_blocks=n) for n in (0, 2))
    faulty = [
        plain[:-2],
        plain[:-40] + END_OF_IMAGE,
        plain[:-40] + b"\xff\xd0" + plain[-40:],
        plain[:-40] + b"\xff\0" * 4 + plain[-40:],
        plain[:-2] + b"\xff\xc4\0\3\0" + END_OF_IMAGE,
        restarted.replace(b"\xff\xd3", b"\xff\xd4"),
        restarted.replace(b"\xff\xd3", b""),
        restarted.replace(b"\xff\xd3", bytes(40) + b"\xff\xd3"),
        restarted[: restarted.index(b"\xff\xd2") + 2] + restarted[restarted.index(b"\xff\xd3") :],
    ]
    assert all(encoded(data) for data in faulty)
    assert compare([each for data in faulty for each in (data, plain)]) == [False, True] * 9


def test_coefficients_beyond_any_picture_are_refused():
    files = [own_jpeg((32, 32), COLOUR, spread=spread, quantum=1) for spread in (60, 900, 16000)]
    assert compare(files) == [True, False, False]


def test_random_and_damaged_files():
    decoded = [verdict for seed in range(24) for verdict in fuzz(random_jpeg, seed)]
    assert 0.15 < np.mean(decoded) < 0.85


@needs_data("formats")
def test_real_files():
    paths = [path for path in DATA.glob("formats/**/*.jp*g") if path.stat().st_size < 300_000]
    assert any(compare([path.read_bytes() for path in paths]))
