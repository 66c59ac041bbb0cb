"""Components are SciPy's, however the rows come."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from gpuseg.cpu.objects.components import Components
from gpuseg.cpu.objects.runs import bits_of
from tests import pictures


@given(
    st.integers(1, 30), st.integers(1, 40), st.integers(0, 255), st.integers(1, 9), st.booleans()
)
def test_they_are_numbered_as_scipy_numbers_them(height, width, level, strip, corners):
    is_object = pictures.noise((height, width), level) > level
    components = Components(is_object.shape, corners)
    for top in range(0, height, strip):
        components.add(components.find(top, bits_of(is_object[max(top - 1, 0) : top + strip])))
    number = np.unique(components.join(), return_inverse=True)[1] + 1
    found = np.zeros((height, width), int)
    for each in range(1, number.max(initial=0) + 1):
        components.paint(own := np.zeros((height, width), np.uint8), number == each, 1)
        found[own > 0] = each
    expected = ndimage.label(is_object, np.ones((3, 3)) if corners else None)[0]
    np.testing.assert_array_equal(found, expected)
