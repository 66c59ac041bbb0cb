"""The background and the local peak, on a grid of cells whose size follows the radius."""

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.prepare.depth import depth_over, window_sums
from gpuseg.cpu.prepare.survey import EMPTY
from gpuseg.method.recipes import FULL, WIDE, Recipe

SOLID_INK = 40  # Per cent darker than the wide background: solid ink, not a stain.
SOLID_BRIGHT = 150  # Per cent of the contrast above the wide background: a colony, not haze.


def cell_means(plane: np.ndarray, cell: int) -> np.ndarray:
    def sums(values: np.ndarray) -> np.ndarray:
        values = np.pad(values, [(0, -length % cell) for length in values.shape])
        rows = values.reshape(-1, cell, values.shape[1]).sum(axis=1, dtype=np.int64)
        return sum((rows[:, x::cell] for x in range(1, cell)), rows[:, ::cell])

    means = np.empty([-(-length // cell) for length in plane.shape], np.int32)
    for start, stop in bands(0, len(means), plane.shape[1] * cell):
        part = plane[start * cell : stop * cell]
        total, count = sums(np.maximum(part, 0)), sums(part != EMPTY)
        means[start:stop] = np.where(count, (total + count // 2) // np.maximum(count, 1), EMPTY)
    return means


def background_grid(means: np.ndarray, recipe: Recipe, dark: bool) -> np.ndarray:
    """The opening, or a much wider one where the first has swallowed a solid object."""
    near, wide = opening(means, recipe.reach, dark), opening(means, WIDE * recipe.reach, dark)
    limit = (FULL - wide) * SOLID_INK if dark else (recipe.contrast or FULL) * SOLID_BRIGHT
    return np.where((near - wide) * 100 > limit, wide, near)


def peak_grid(means: np.ndarray, background: np.ndarray, recipe: Recipe, dark: bool) -> np.ndarray:
    """The deepest cell of each 3 x 3, averaged over 3 x 3; a quarter more, as cells are means."""
    depths = np.where(means == EMPTY, EMPTY, depth_over(means, background, recipe, dark))
    peaks = slide(depths, 1, lowest=False)
    smooth = window_sums(peaks, 0, len(peaks), 1) * 5 // 36
    return np.where(peaks == EMPTY, EMPTY, np.minimum(smooth, FULL))


def opening(means: np.ndarray, reach: int, dark: bool) -> np.ndarray:
    """What is left when everything narrower than the window is taken away.

    The way back is one cell longer, so that interpolation leaves no rim along a step. On a page the
    window may hang over the edge, which makes a black border of any width background.
    """
    overhang = reach if dark else 0
    floor = slide(means, reach, lowest=True, grow=overhang)
    return slide(floor, reach + 1, lowest=False, grow=-overhang)


def slide(grid: np.ndarray, reach: int, *, lowest: bool, grow: int = 0) -> np.ndarray:
    """The least or greatest cell within `reach`, with `grow` more cells on each side.

    EMPTY cells are passed over: as unsigned they lose every minimum, and as signed every maximum.
    """
    pick = np.minimum if lowest else np.maximum
    out = np.pad(grid, reach + grow, constant_values=EMPTY).view(np.uint32 if lowest else np.int32)
    for _ in range(2):
        covered = 1
        while covered <= 2 * reach:
            shift = min(covered, 2 * reach + 1 - covered)
            out = pick(out[:-shift], out[shift:])
            covered += shift
        out = out.T
    return out.view(np.int32)
