"""The kernels give the histograms, thresholds and masks that the CPU gives."""

import numpy as np
import pytest

from gpuseg import backend
from gpuseg.method.criteria import CRITERIA
from gpuseg.method.planes import Drawing, Plane
from tests import pictures
from tests.data import DATA, needs_data
from tests.stages import assert_same, run, run_batch

pytestmark = pytest.mark.gpu

SHAPES = [
    (1, 1),
    (1, 40),
    (40, 1),
    (2, 15),
    (3, 16),
    (5, 17),
    (33, 31),
    (9, 48),
    (67, 130),
    (70, 256),
]
DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def check(pictures_, **keywords):
    found = run_batch("cuda", pictures_, **keywords)
    for one, other in zip(found, run_batch("cpu", pictures_, **keywords), strict=True):
        assert_same(one, other)


def with_holes(picture):
    roi = pictures.noise(picture.shape[:2], 5) > 60
    roi[len(roi) // 3 :, picture.shape[1] // 4 :] = True
    return Plane(picture, roi=roi)


@pytest.mark.parametrize("window", [1, 3, 5, 9, 17, 31])
def test_sizes_and_windows(window):
    batch = [make(shape) for shape in SHAPES for make in (pictures.blobs, pictures.noise)]
    check(batch + [with_holes(picture) for picture in batch[::2]], window=window)


@pytest.mark.parametrize(("window", "classes"), [(1, 2), (3, 2), (5, 2), (3, 3)])
def test_rows_that_start_and_end_anywhere_in_a_chunk(window, classes):
    batch = [pictures.blobs((17, width)) for width in (*range(17, 32), 481, 497)]
    check(batch, window=window, classes=classes, steps=2)


@pytest.mark.parametrize("shape", [(1100, 1024), (701, 1531), (3, 70001), (40001, 5)])
def test_images_that_fill_the_card(shape):
    for picture in pictures.blobs(shape), pictures.noise(shape), np.full(shape, 255, np.uint8):
        check([picture])
    check([with_holes(pictures.blobs(shape))])


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("search", ["pso", "exact"])
def test_real_images(search, criterion):
    check(
        [pictures.sample(name) for name in pictures.SAMPLE_NAMES],
        search=search,
        criterion=criterion,
    )


@needs_data("truth")
def test_public_images():
    check([pictures.read(path) for path in sorted(DATA.glob("truth/*/images/*"))[::8]])


@pytest.mark.parametrize(("particles", "steps"), [(1, 0), (2, 3), (33, 5), (100, 40), (1024, 2)])
def test_any_swarm_moves_alike(particles, steps):
    # A weak swarm ends somewhere else for each seed, and the polish counts how far off.
    batch = [
        pictures.sample("cell.png")[::4, ::4],
        pictures.noise((20, 20)),
        pictures.blobs((9, 9)),
    ]
    for seed in 0, 1, 2**64 - 1:
        check(batch, particles=particles, steps=steps, seed=seed)


@pytest.mark.parametrize("shared_bytes", [16 << 10, 48 << 10, 64 << 10, 99 << 10])
def test_cards_with_less_shared_memory(shared_bytes, monkeypatch):
    device = backend.choose("cuda", 3).device
    monkeypatch.setattr(device, "shared_bytes", min(shared_bytes, device.shared_bytes))
    dots = (pictures.noise((64, 96)) > 240) * np.uint8(255)
    for window in 3, 5:
        check([pictures.noise((200, 304)), pictures.sample("text.png"), dots, ~dots], window=window)


def test_the_last_search_is_repeated_only_for_the_same_request():
    first, second = pictures.blobs((40, 50)), pictures.noise((30, 60))
    deep = first.astype("u2") * 99
    for batch in [first], [second], [deep], [first], [first, second], [second]:
        check(batch)
    check([second], seed=1, particles=4, steps=1, polish=False)
    check([second], seed=2, particles=4, steps=1, polish=False)


@pytest.mark.parametrize(
    "drawing",
    [
        Drawing((0, 1), 0, True),
        Drawing((1, 0), 1, True),
        Drawing((0, 255), 255),
        Drawing.greys(2, True),
    ],
)
def test_drawings(drawing):
    batch = [pictures.blobs(shape) for shape in SHAPES]
    check([*batch, with_holes(batch[-1]), with_holes(batch[-2])], drawing=drawing)


@pytest.mark.parametrize("dtype", DTYPES)
def test_types_colour_and_alpha(dtype):
    grey = pictures.deepen(pictures.blobs((37, 70)), dtype)
    colour = pictures.deepen(np.moveaxis(pictures.blobs((4, 37, 70)), 0, -1), dtype)
    colour[5:9, :20, 3] = 0
    if grey.dtype.kind == "f":
        grey[3, 4], grey[20, 69], colour[0, 0, 1] = np.nan, np.inf, -np.inf
    batch = [grey, grey[:1], grey[:, :1], with_holes(grey), colour[..., :3], Plane(colour, alpha=3)]
    check([*batch, Plane(colour, channel=1), Plane(colour, channel=3, inverted=True)])
    check(batch, ignore=float(grey[0, 0]))
    check(batch, range=(float(grey[0, 0]) - 3.3, float(grey[0, 0]) + 40))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "f2", "f4"])
def test_plain_grey_rows(dtype):
    batch = []
    for seed, shape in enumerate([(1, 4), (2, 8), (9, 124), (17, 128), (20, 252)]):
        spots = pictures.blobs(shape, seed) // 2
        spots[-1, -1], spots[0, 0] = 255, 0  # Lone, so they must not move the range.
        if seed > 2:
            spots[7, 124], spots[8, 123] = 240, 230  # Neighbours only across a patch's corner.
        batch.append(pictures.deepen(spots, dtype))
    if batch[0].dtype.kind == "f":
        batch[2][3, 4:7] = np.nan, np.inf, -np.inf
    check(batch)
    check(batch, ignore=float(batch[-1][8, 123]))
    check(batch, range=(float(batch[-1][0, 1]), float(batch[-1][0, 1]) + 25.6))


@pytest.mark.parametrize("threshold", [(100, 120), (0, 0), (255, 255), (99.5, 300), (-1, 50)])
def test_given_thresholds(threshold):
    picture = pictures.blobs((30, 50))
    check([picture, np.full((4, 4), 110, np.uint8)], threshold=threshold)
    check([picture.astype(np.float32), np.full((4, 4), 110, np.float32)], threshold=threshold)


@pytest.mark.parametrize("side", [None, "bright", "dark"])
def test_special_cases(side):
    flat = [np.full((5, 20), value, np.uint8) for value in (0, 127, 128, 255)]
    dither = (pictures.noise((30, 30)) > 99).astype(np.uint8) + 1
    nothing = Plane(dither, roi=np.zeros((30, 30), bool))
    check([*flat, dither, pictures.TWO, nothing], object=side)
    check([np.full((5, 20), np.nan), np.full((3, 3), -2.5), dither * 1e300], object=side)


def test_a_place_in_a_batch_changes_nothing():
    batch = [pictures.blobs((20 + seed, 32), seed) for seed in range(40)]
    together = run_batch("cuda", batch, particles=4, steps=2)
    for index in 0, 17, 39:
        assert_same(together[index], run("cpu", batch[index], particles=4, steps=2))
