"""Components are SciPy's, however the rows come."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from gpuseg.cpu.objects.components import Components
from tests import pictures


@given(st.integers(1, 30), st.integers(1, 40), st.integers(0, 255), st.integers(1, 9))
def test_they_are_numbered_as_scipy_numbers_them(height, width, level, band):
    is_object, components = pictures.noise((height, width), level) > level, Components(width)
    for top in range(0, height, band):
        components.add(is_object[top : top + band])
    number = np.unique(components.join(), return_inverse=True)[1] + 1
    found = np.zeros((height, width), np.uint8)
    for each in range(1, number.max(initial=0) + 1):
        components.paint(found, number == each, each)
    np.testing.assert_array_equal(found, ndimage.label(is_object, np.ones((3, 3)))[0])
