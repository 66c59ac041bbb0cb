"""Looks at some of a plane's pixels, for the warnings."""

from dataclasses import replace

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.pixels.levels import Converter, grey_values
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane, Tile
from gpuseg.method.suspicion import SAMPLE_STEP
from gpuseg.method.values import Pair
from gpuseg.system.compiled import compiled


def _pick(plane: Plane, rows: np.ndarray | slice, columns: np.ndarray | slice) -> Plane:
    roi = None if plane.roi is None else plane.roi[rows, columns]
    return replace(plane, pixels=plane.pixels[rows, columns], roi=roi)


def sample_levels(tile: Tile, options: Options, quantise: Converter) -> np.ndarray:
    """How often each level occurs on the diagonals of the tile's own rows."""
    counts, runs = np.zeros(256, np.int64), tile.plane.pixels.shape[1] // SAMPLE_STEP
    for first in range(min(SAMPLE_STEP, tile.rows) if runs else 0):
        rows = np.s_[tile.top + first : tile.top + tile.rows : SAMPLE_STEP]
        columns = np.s_[first : SAMPLE_STEP * runs : SAMPLE_STEP]
        grey, valid = grey_values(_pick(tile.plane, rows, columns), options)
        quantise(grey, levels := np.empty(grey.shape, np.uint8))
        count_levels(levels, valid, counts)
    return counts


@compiled
def count_levels(levels: np.ndarray, valid: np.ndarray | None, counts: np.ndarray) -> None:
    counts += np.bincount(levels.ravel() if valid is None else levels[valid], minlength=256)


def find_ignored(plane: Plane, options: Options, matched: int) -> int:
    """`matched`, with bit i set if a pixel has ignored value i. It stops once all are found."""
    values = plane.ignored_values(options)
    for start, stop in bands(0, *plane.pixels.shape[:2]):
        if not (sought := [i for i in range(len(values)) if not matched >> i & 1]):
            break
        grey, _ = grey_values(plane.rows(start, stop), options)
        matched |= sum(1 << i for i in sought if (grey == np.float64(values[i])).any())
    return matched


def values_at(plane: Plane, options: Options, places: np.ndarray) -> np.ndarray:
    grey, valid = grey_values(_pick(plane, places[..., 0], places[..., 1]), options)
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN is harmless.
        return np.where(True if valid is None else valid, grey.astype(np.float64), np.nan)


def values_around(plane: Plane, options: Options, value: float) -> Pair:
    below, above = -np.inf, np.inf
    for start, stop in bands(0, *plane.pixels.shape[:2]):
        grey, valid = grey_values(plane.rows(start, stop), options)
        counted = grey if valid is None else grey[valid]
        is_below = counted < np.float64(value)
        if is_below.any():
            below = max(below, float(counted[is_below].max()))
        if not is_below.all():
            above = min(above, float(counted[~is_below].min()))
    return below, above
