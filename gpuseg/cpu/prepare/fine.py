"""Fine levels. A plane of them is 16 bits, beside the pixels' validity (None if all count)."""

import functools

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.pixels.levels import Converter, grey_values
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane
from gpuseg.method.recipes import FULL
from gpuseg.method.values import Pair
from gpuseg.system.compiled import compiled

EMPTY = -1  # A pixel that is left out, or a cell with no pixel to go by.
Valid = np.ndarray | None


def refine(plane: Plane, options: Options, value_range: Pair) -> tuple[np.ndarray, Valid]:
    low, high = value_range
    scale = FULL / (high - low) if high > low else 0.0
    convert = Converter(functools.partial(scale_values, low, scale, FULL * options.dark))
    fine = np.empty(plane.pixels.shape[:2], np.uint16)
    valid = np.empty(fine.shape, bool) if plane.may_leave_out(options) else None
    for start, stop in bands(0, *fine.shape):
        grey, counted = grey_values(plane.rows(start, stop), options)
        convert(grey, fine[start:stop])
        if valid is not None:
            valid[start:stop] = counted
    return fine, None if valid is None or valid.all() else valid


@compiled
def scale_values(low: float, scale: float, turn: int, grey: np.ndarray, fine: np.ndarray) -> None:
    with np.errstate(invalid="ignore", over="ignore"):
        scaled = (grey.astype(np.float64) - low) * scale + 0.5
    fine[:] = np.fmin(np.fmax(scaled, 0), FULL)
    fine ^= turn


def rows_of(plane: np.ndarray, valid: Valid, start: int, stop: int) -> tuple[np.ndarray, Valid]:
    return plane[start:stop], None if valid is None else valid[start:stop]


def with_gaps(plane: np.ndarray, valid: Valid, start: int, stop: int) -> np.ndarray:
    """These rows as int32, with EMPTY for each pixel that is left out."""
    rows = plane[start:stop].astype(np.int32)
    return rows if valid is None else np.where(valid[start:stop], rows, EMPTY)
