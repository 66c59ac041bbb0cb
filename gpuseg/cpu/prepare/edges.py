"""How steep the marks of a page are, and where it is dark enough for a solid. On the cell grid."""

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.prepare.background import slide
from gpuseg.cpu.prepare.survey import EMPTY
from gpuseg.method.recipes import EDGE_BINS, EDGE_SHIFT, FAINTEST_EDGE, FULL, Recipe

NO_SOLID, DOUBTFUL, SURE = range(3)
# In per cent of the typical paper's brightness.
_DARK, _BLACK, _LIGHT = 50, 20, 70
_RIM = 2  # Cells


def extremes(plane: np.ndarray, valid: np.ndarray | None, cell: int) -> np.ndarray:
    """The least and the greatest value of each cell and the row and column after it.

    Where no pixel counts, they are FULL and 0.
    """
    down, across = (-(-length // cell) for length in plane.shape)
    found = np.empty((2, down, across), np.int32)
    for start, stop in bands(0, down, plane.shape[1] * cell):
        rows = np.s_[start * cell : stop * cell + 1]
        for grid, pick, neutral in (found[0], np.minimum, FULL), (found[1], np.maximum, 0):
            part = np.full(((stop - start) * cell + 1, across * cell + 1), neutral, np.uint16)
            own = plane[rows]
            counts = True if valid is None else valid[rows]
            np.copyto(part[: len(own), : own.shape[1]], own, "unsafe", counts)
            for _ in range(2):
                best = part[cell::cell]
                for offset in range(cell):
                    best = pick(best, part[offset:-1:cell])
                part = best.T
            grid[start:stop] = part
    return found


def ranges(least_and_greatest: np.ndarray) -> np.ndarray:
    return np.maximum(least_and_greatest[1] - least_and_greatest[0], 0)


def tally(own: np.ndarray, edges: np.ndarray, fine: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """`Statistics.edges`, from each cell's range of depths, the greatest such range within the
    reach, and the `extremes` of the fine levels.
    """
    on_edge = counted & (4 * own >= 3 * edges)
    bins = edges[on_edge] >> EDGE_SHIFT
    spans = np.maximum(slide(fine[1], 1, lowest=False) - slide(fine[0], 1, lowest=True), 0)
    weights = None, ranges(fine)[on_edge] >> 8, spans[on_edge] >> 8
    sums = np.array([np.bincount(bins, each, EDGE_BINS) for each in weights], np.int64)
    sums[1:, : FAINTEST_EDGE >> EDGE_SHIFT] = 0
    return sums


def grain(edges: np.ndarray, counted: np.ndarray, recipe: Recipe) -> np.ndarray:
    """`Statistics.grain`. A white margin or a black border has no say in it."""
    beside = _greatest_at(edges, 2 * recipe.reach)
    chosen = counted & (beside > recipe.strong_edge) & (beside > 2 * edges)
    return np.bincount(edges[chosen] >> EDGE_SHIFT, minlength=EDGE_BINS)


def _greatest_at(grid: np.ndarray, distance: int) -> np.ndarray:
    """Of the four cells this far up, down, left and right; 0 beyond the grid."""
    padded = np.pad(grid, distance)
    own, before, after = np.s_[distance:-distance], np.s_[: -2 * distance], np.s_[2 * distance :]
    upright = np.maximum(padded[before, own], padded[after, own])
    return np.maximum(upright, np.maximum(padded[own, before], padded[own, after]))


def dark_cells(background: np.ndarray, recipe: Recipe) -> np.ndarray:
    return background > _level(recipe, _DARK)


def solid_marks(fine: np.ndarray, background: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Dark pixels that flattening takes for paper. They are SURE to be none if they are black, or
    if light paper begins abruptly beside them.
    """
    at_rim = _greatest_at((background != EMPTY) & (background < _level(recipe, _LIGHT)), _RIM)
    kinds = (dark_cells(background, recipe) * np.where(at_rim, SURE, DOUBTFUL)).astype(np.uint8)
    marks = np.empty(fine.shape, np.uint8)
    for start, stop in bands(0, *fine.shape):
        own, kind = fine[start:stop], nearest(kinds, recipe.cell, start, stop, fine.shape[1])
        kind[(own > _level(recipe, _BLACK)) & (kind != NO_SOLID)] = SURE
        marks[start:stop] = kind * (own > _level(recipe, _DARK))
    return marks


def nearest(grid: np.ndarray, cell: int, start: int, stop: int, width: int) -> np.ndarray:
    """Each pixel's own cell."""
    return grid[np.arange(start, stop) // cell].repeat(cell, axis=1)[:, :width]


def _level(recipe: Recipe, percent: int) -> int:
    return FULL - recipe.paper * percent // 100
