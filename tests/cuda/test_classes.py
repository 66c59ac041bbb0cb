"""With several classes, the kernels give the thresholds and pictures of their NumPy twins."""

import numpy as np
import pytest

from gpuseg.options import CRITERIA
from gpuseg.planes import Drawing
from tests import pictures
from tests.cuda.test_twins import SHAPES, check, with_holes

pytestmark = pytest.mark.gpu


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
