"""A plane's grey values as an array, for measuring on the host."""

import numpy as np

from gpuseg.compute import levels
from gpuseg.compute.queue import LevelStrip
from gpuseg.cpu.queue import HostQueue, addressed
from gpuseg.method.objects import has_short_values
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane


def grey_values(plane: Plane, options: Options, valid: np.ndarray | None = None) -> np.ndarray:
    """Return the grey values: as integers if `has_short_values`, or else as float64.

    With `valid`, which is told the pixels that count, they are always float64.
    """
    pixels, (height, width) = plane.pixels, plane.pixels.shape[:2]
    is_short = has_short_values(plane) and valid is None
    if is_short and pixels.ndim == 2 and not plane.inverted:
        return np.require(pixels, pixels.dtype.char, ["C", "A"])
    grey = np.empty((height, width), np.uint16 if is_short else np.float64)
    marks = 0 if valid is None else valid.ctypes.data
    target = LevelStrip(grey.ctypes.data, marks, 0, width, width, height, 0, height, 0)
    held = plane.holding(
        addressed(pixels), addressed(plane.roi) if marks and plane.roi is not None else None
    )
    levels.launcher(HostQueue(), [(held, target)], options)("store_greys")
    return grey
