"""Folds a page that has both light and dark marks about its ground, so that all become dark."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpuseg.cpu.bands import bands
from gpuseg.cpu.prepare.background import average_cells, new_grid, slide
from gpuseg.cpu.prepare.depth import nearest
from gpuseg.cpu.prepare.fine import EMPTY, Valid
from gpuseg.method.recipes import FULL, GROUND_REACH, GROUND_SLACK, Recipe
from gpuseg.system.compiled import compiled

_LOW_BITS = 255  # The ground is known to 8 bits.


def fold(fine: np.ndarray, valid: Valid, recipe: Recipe) -> None:
    """The ground is the median along rows and then columns, twice over for bold headlines.

    Text beside a border between two grounds shifts that border, so a pixel may match any ground
    nearby.
    """
    ground, spare = new_grid(fine, recipe.cell), new_grid(fine, recipe.cell)
    average_cells(fine, valid, recipe.cell, ground)
    for _ in range(2):
        slide_median(ground, GROUND_REACH * recipe.reach, False, spare)
        slide_median(spare, GROUND_REACH * recipe.reach, True, ground)
    del spare
    slack = GROUND_SLACK * recipe.reach
    least, most = (slide(ground, slack, lowest=lowest) for lowest in (True, False))
    fold_pixels(fine, least, most, recipe.cell)


@compiled
def slide_median(grid: np.ndarray, reach: int, upright: bool, out: np.ndarray) -> None:
    """Of the cells within reach that are not EMPTY; of two in the middle, the greater."""
    if upright:
        grid, out = grid.T, out.T
    side = 2 * reach + 1
    for start, stop in bands(0, len(grid), grid.shape[1] * side):
        rows = np.pad(grid[start:stop], ((0, 0), (reach, reach)), constant_values=EMPTY)
        windows = np.sort(sliding_window_view(rows, side, axis=1))
        middle = (side + (windows == EMPTY).sum(axis=2, keepdims=True)) // 2
        medians = np.take_along_axis(windows, np.minimum(middle, side - 1), axis=2)[..., 0]
        out[start:stop] = np.where(medians == EMPTY, EMPTY, medians & ~_LOW_BITS)


@compiled
def fold_pixels(fine: np.ndarray, least: np.ndarray, most: np.ndarray, cell: int) -> None:
    """Each pixel becomes its distance from the levels between its cell's two grounds."""
    for start, stop in bands(0, *fine.shape):
        low, high = (nearest(grid, cell, start, stop, fine.shape[1]) for grid in (least, most))
        own = fine[start:stop]
        own[:] = np.maximum(low - own, own - (high | _LOW_BITS)).clip(0, FULL)
