"""How steep the marks of a page are, and where it is dark enough for a solid. On the cell grid."""

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.prepare.background import slide
from gpuseg.cpu.prepare.depth import nearest
from gpuseg.cpu.prepare.fine import EMPTY, Valid, with_gaps
from gpuseg.method.recipes import EDGE_BINS, EDGE_SHIFT, FAINTEST_EDGE, FULL, Recipe
from gpuseg.system.compiled import compiled

NO_SOLID, DOUBTFUL, SURE = range(3)
# In per cent of the typical paper's brightness.
_DARK, _BLACK, _LIGHT = 50, 20, 70
_RIM = 2  # Cells


def _extremes(plane: np.ndarray, valid: Valid, cell: int) -> np.ndarray:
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
            counted = True if valid is None else valid[rows]
            np.copyto(part[: len(own), : own.shape[1]], own, casting="unsafe", where=counted)
            for _ in range(2):
                best = part[cell::cell]
                for offset in range(cell):
                    best = pick(best, part[offset:-1:cell])
                part = best.T
            grid[start:stop] = part
    return found


def _ranges(least_and_greatest: np.ndarray) -> np.ndarray:
    return np.maximum(least_and_greatest[1] - least_and_greatest[0], 0)


@compiled
def find_ranges(plane: np.ndarray, valid: Valid, cell: int, ranges: np.ndarray) -> None:
    ranges[:] = _ranges(_extremes(plane, valid, cell))


@compiled
def count_edges(
    fine: np.ndarray,
    valid: Valid,
    ranges: np.ndarray,
    edges: np.ndarray,
    cell: int,
    first: int,
    end: int,
    distance: int,
    strong_edge: int,
    tallies: np.ndarray,
    grain: np.ndarray,
) -> None:
    """Add the cells of rows `first` to `end` to `Statistics.edges` and `Statistics.grain`.

    They come from each cell's range of depths and the greatest such range within the reach. A white
    margin or a black border has no say in the grain.
    """
    counted = np.zeros(edges.shape, bool)
    counted[first:end] = True if valid is None else valid[::cell, ::cell][first:end]
    beside = _greatest_at(edges, distance)
    is_grain = counted & (beside > strong_edge) & (beside > 2 * edges)
    grain += np.bincount(edges[is_grain] >> EDGE_SHIFT, minlength=EDGE_BINS)

    on_edge = counted & (4 * ranges >= 3 * edges)
    bins = edges[on_edge] >> EDGE_SHIFT
    own = _extremes(fine, valid, cell)
    spans = np.maximum(slide(own[1], 1, lowest=False) - slide(own[0], 1, lowest=True), 0)
    weights = None, _ranges(own)[on_edge] >> 8, spans[on_edge] >> 8
    sums = np.array([np.bincount(bins, each, EDGE_BINS) for each in weights], np.int64)
    sums[1:, : FAINTEST_EDGE >> EDGE_SHIFT] = 0
    tallies += sums


def _greatest_at(grid: np.ndarray, distance: int) -> np.ndarray:
    """Of the four cells this far up, down, left and right; 0 beyond the grid."""
    padded = np.pad(grid, distance)
    own, before, after = np.s_[distance:-distance], np.s_[: -2 * distance], np.s_[2 * distance :]
    upright = np.maximum(padded[before, own], padded[after, own])
    return np.maximum(upright, np.maximum(padded[own, before], padded[own, after]))


def dark_cells(background: np.ndarray, recipe: Recipe) -> int:
    return int(np.count_nonzero(background > _level(recipe, _DARK)))


def solid_marks(fine: np.ndarray, valid: Valid, grid: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Dark pixels that flattening takes for paper.

    They are SURE to be ink if they are black, or if light paper begins abruptly beside them.
    """
    marks = np.empty(fine.shape, np.uint8)
    limits = _level(recipe, _LIGHT), _level(recipe, _DARK), _level(recipe, _BLACK)
    mark_solids(fine, valid, grid, recipe.cell, _RIM, *limits, marks)
    return marks


@compiled
def mark_solids(
    fine: np.ndarray,
    valid: Valid,
    background: np.ndarray,
    cell: int,
    rim: int,
    light: int,
    dark: int,
    black: int,
    marks: np.ndarray,
) -> None:
    at_rim = _greatest_at((background != EMPTY) & (background < light), rim)
    kinds = ((background > dark) * np.where(at_rim, SURE, DOUBTFUL)).astype(np.uint8)
    for start, stop in bands(0, *fine.shape):
        own = with_gaps(fine, valid, start, stop)
        kind = nearest(kinds, cell, start, stop, fine.shape[1])
        kind[(own > black) & (kind != NO_SOLID)] = SURE
        marks[start:stop] = kind * (own > dark)


def _level(recipe: Recipe, percent: int) -> int:
    return FULL - recipe.paper * percent // 100
