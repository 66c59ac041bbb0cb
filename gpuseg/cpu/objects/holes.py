"""Fills the holes: 4-connected background that does not reach the frame.

A pixel that is left out stays so, and lets the outside through as background does.
"""

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.objects.components import Components
from gpuseg.method.options import Options
from gpuseg.method.planes import LEFT_OUT


def fill_holes(classes: np.ndarray, options: Options) -> int:
    """In place. Returns how many pixels became object."""
    (height, width), background = classes.shape, options.background_class
    gaps, at_frame = Components(width, corners=False), []
    for start, stop in bands(0, height, width + 2):
        part = classes[start:stop]
        runs = gaps.add((part == background) | (part == LEFT_OUT))
        starts, ends, pieces = runs.table
        y, x = np.divmod(starts, gaps.pitch)
        is_open = (x == 1) | (x + ends - starts == width + 1)
        is_open |= (start + y == 0) | (start + y == height - 1)
        at_frame.append(np.bincount(pieces[is_open], minlength=runs.piece_count) > 0)
    root = gaps.join()
    is_hole = np.ones(len(root), bool)
    is_hole[root[np.concatenate(at_frame)]] = False
    return gaps.paint(classes, is_hole[root], options.hole_class)
