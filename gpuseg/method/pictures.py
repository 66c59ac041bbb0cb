"""Tells a plate or a photograph, which black and white would ruin, from a page of text."""

import numpy as np

from gpuseg.system.compiled import loops

SIDE = 512  # A page is judged at about this size.
_BLOCKS, _WINDOW = 32, 11  # Along a side. The window is about a ninth of the page.
_LEAST_SIDE = 4 * _BLOCKS
_ROUGH, _ROUGH_SHARE = 0.08, 0.25  # The share is that of the roughest window,
_OFF_COLOUR, _OFF_COLOUR_SHARE = 0.2, 0.1  # and this is that of the page.


def is_picture(small: np.ndarray) -> bool:
    """Judge a reduced grey or RGB page by the brightest value in each of its blocks.

    On a page of text that is the paper, which changes slowly and has one colour. A block is rough
    if its second differences, both ways, exceed a share of the paper's brightness. It is off-colour
    if the logarithm of a ratio of its colours is far from the page's median.
    """
    if min(small.shape[:2]) < _LEAST_SIDE:
        return False
    counts = np.empty(2, np.int32)
    loops.count_odd_blocks(np.ascontiguousarray(small), _ROUGH, _WINDOW, _OFF_COLOUR, counts)
    rough, off_colour = counts.tolist()
    return bool(rough >= _ROUGH_SHARE * _WINDOW**2 or off_colour >= _OFF_COLOUR_SHARE * _BLOCKS**2)
