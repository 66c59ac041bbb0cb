"""Preparation and clean-up on planes large enough for the kernels' inner, unchecked paths."""

import numpy as np
import pytest

from gpuseg.bench import scenes
from gpuseg.method.planes import Drawing, Plane
from tests.stages import assert_same, run_batch

pytestmark = pytest.mark.gpu

PAGE_RADII = "auto", 2, 6, 16, 45  # Cells of 2 with reaches of 1, 3 and 8, and then larger cells.
CELL_RADII = "auto", 2, 16


def check(planes, **options):
    found, expected = (run_batch(device, planes, steps=3, **options) for device in ("cuda", "cpu"))
    for one, other in zip(found, expected, strict=True):
        assert_same(one, other)


@pytest.mark.parametrize("radius", PAGE_RADII)
def test_pages(radius):
    page = scenes.scan(512)[:141]
    page[60:, 300:420] //= 4
    planes = [page, 255 - page[:131, :471], Plane(page[:70], roi=page[:70] % 31 > 0)]
    check(planes, preset="document", flatten=radius, drawing=Drawing((0, 1), 0, packed=True))


@pytest.mark.parametrize("radius", CELL_RADII)
def test_cells(radius):
    field = np.tile(scenes.nuclei(256, 0), (1, 2))[:150]
    check([field, field[:133, :463]], preset="cells", flatten=radius, fill_holes=True)
