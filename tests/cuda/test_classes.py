"""With several classes, the GPU gives the thresholds and pictures of the CPU."""

import numpy as np
import pytest

from gpuseg import backend
from gpuseg.method.criteria import CRITERIA
from gpuseg.method.planes import Drawing
from gpuseg.optimisation.registry import OPTIMISERS, TOPOLOGIES
from tests import pictures
from tests.cuda.test_same_as_cpu import SHAPES, check, with_holes

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("class_kernels")]


def spaced(classes):
    return [(20 + 200 * j // classes, 35 + 190 * j // classes) for j in range(1, classes)]


@pytest.mark.parametrize(("classes", "window"), [(2, 3), (3, 1), (5, 3), (16, 3), (7, 9)])
def test_drawings(classes, window):
    batch = [make(shape) for shape in SHAPES for make in (pictures.blobs, pictures.noise)]
    batch += [with_holes(picture) for picture in batch[::2]]
    options = {"classes": classes, "window": window, "threshold": spaced(classes)}
    for drawing in Drawing.labels(classes), Drawing.greys(classes, True, 9), Drawing.means(255):
        check(batch, drawing=drawing, **options)


def test_an_image_that_fills_the_card():
    check(
        [pictures.noise((1100, 1024)), pictures.blobs((701, 1531))], classes=6, threshold=spaced(6)
    )


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("classes", [3, 5, 16])
def test_exact_search(classes, criterion):
    # More slots than the programme takes at once, with few and many states, and special cases.
    batch = [pictures.sample(name)[::3, ::3] // 5 for name in pictures.SAMPLE_NAMES]
    batch += [pictures.TWO, np.full((3, 3), 200, np.uint8), pictures.noise((7, 8))]
    batch += [np.arange(60, dtype=np.uint8)[None].repeat(3, axis=0), pictures.blobs((9, 9))]
    check(batch, classes=classes, criterion=criterion, search="exact", verify=True)


def test_exact_search_over_many_states():
    check([pictures.sample("chelsea.png")], classes=4, search="exact")


def mixed_batch():
    """Photographs, dark and sparse histograms, and slots where no optimiser runs."""
    camera = pictures.sample("camera.png")[::4, ::4]
    few = np.arange(16, dtype=np.uint8).repeat(3)[None] * 17
    return [camera, pictures.TWO, camera // 12, pictures.blobs((30, 41)), few, few * 0]


REPEATABLE = [name for name, optimiser in OPTIMISERS.items() if optimiser.synchronous]
COMPILED = [("pso", 2), ("pso", 4), ("pso", 16), *((name, 8) for name in REPEATABLE)]


@pytest.mark.parametrize(("search", "classes"), COMPILED)
def test_optimisers_move_alike(search, classes):
    options = {"search": search, "classes": classes, "polish": False, "trace": True}
    check(mixed_batch(), steps=25, particles=70, seed=3, **options)
    check(mixed_batch(), steps=0, particles=1, criterion="mean", **options)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_topologies(topology):
    check(mixed_batch(), classes=4, topology=topology, steps=6, polish=False, trace=True)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("classes", [4, 16])
def test_polish_from_a_poor_start(classes, criterion):
    check(mixed_batch(), classes=classes, criterion=criterion, particles=3, steps=1)


@pytest.mark.parametrize("shared_bytes", [48 << 10, 1 << 20])
def test_populations_in_shared_and_in_global_memory(shared_bytes, monkeypatch):
    device = backend.choose("cuda", 3).device
    monkeypatch.setattr(device, "shared_bytes", min(shared_bytes, device.shared_bytes))
    check(mixed_batch(), classes=8, trace=True)
    check(mixed_batch(), classes=8, particles=1024, steps=3, polish=False, trace=True)


@pytest.mark.parametrize("classes", [2, 4])
def test_gaps(classes):
    batch = [picture // 3 for picture in mixed_batch()]
    check(batch, classes=classes, verify=True, particles=4, steps=1, polish=False)
    check(
        batch, classes=classes, verify=True, threshold=[(s / 3, t / 3) for s, t in spaced(classes)]
    )


@pytest.mark.parametrize(
    "threshold", [[(-1, 9), (70, 60.5)], [(90, 90), (90, 90)], [(0, 0), (99, 300)]]
)
def test_given_thresholds(threshold):
    picture = pictures.blobs((30, 50))
    for pixels in picture, picture.astype(np.float32):
        check([pixels], classes=3, threshold=threshold, drawing=Drawing.means())
