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
    gaps, at_frame = Components(corners=False), []
    for start, stop in bands(0, height, width + 2):
        part = classes[start:stop]
        runs = gaps.add((part == background) | (part == LEFT_OUT))
        y, x = np.divmod(runs.starts, runs.pitch)
        is_open = (x == 1) | (runs.ends % runs.pitch == width + 1)
        is_open |= (y == -start) | (y == height - 1 - start)
        at_frame.append(np.bincount(runs.pieces[is_open], minlength=runs.piece_count) > 0)
    root, filled = gaps.join(), 0
    is_hole = np.bincount(root[np.concatenate(at_frame)], minlength=len(root))[root] == 0
    for runs in gaps.bands:
        y, x = runs.pixels(is_hole[runs.numbers][runs.pieces])
        counted = classes[y, x] == background
        classes[y[counted], x[counted]] = options.hole_class
        filled += int(counted.sum())
    return filled
