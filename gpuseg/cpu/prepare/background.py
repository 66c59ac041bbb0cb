"""The background and the local peak, on a grid of cells whose size follows the radius."""

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.prepare.depth import deepen_cells, smooth_peaks
from gpuseg.cpu.prepare.fine import EMPTY, Valid, with_gaps
from gpuseg.method.recipes import FULL, WIDE, Recipe
from gpuseg.system.compiled import compiled

SOLID_INK = 40  # Per cent darker than the wide background: solid ink, not a stain.
SOLID_BRIGHT = 150  # Per cent of the contrast above the wide background: a colony, not haze.
_PAGE_CELLS = 4096  # A grid no wider than this is opened whole, which saves a copy.


def new_grid(plane: np.ndarray, cell: int) -> np.ndarray:
    return np.empty([-(-length // cell) for length in plane.shape], np.int32)


@compiled
def average_cells(fine: np.ndarray, valid: Valid, cell: int, means: np.ndarray) -> None:
    def sums(values: np.ndarray) -> np.ndarray:
        values = np.pad(values, [(0, -length % cell) for length in values.shape])
        rows = values.reshape(-1, cell, values.shape[1]).sum(axis=1, dtype=np.int64)
        return sum((rows[:, x::cell] for x in range(1, cell)), rows[:, ::cell])

    for start, stop in bands(0, len(means), fine.shape[1] * cell):
        part = with_gaps(fine, valid, start * cell, stop * cell)
        total, count = sums(np.maximum(part, 0)), sums(part != EMPTY)
        means[start:stop] = np.where(count, (total + count // 2) // np.maximum(count, 1), EMPTY)


def background_grid(means: np.ndarray, recipe: Recipe, dark: bool) -> np.ndarray:
    """The opening, or a much wider one where the first has swallowed a solid object."""
    near, wide = opening(means, recipe.reach, dark), opening(means, WIDE * recipe.reach, dark)
    limits = (SOLID_INK, 0) if dark else (0, (recipe.contrast or FULL) * SOLID_BRIGHT)
    widen_over_solids(near, wide, *limits)
    return near


@compiled
def widen_over_solids(near: np.ndarray, wide: np.ndarray, ink_percent: int, limit: int) -> None:
    np.copyto(near, wide, where=(near - wide) * 100 > (FULL - wide) * ink_percent + limit)


def peak_grid(means: np.ndarray, background: np.ndarray, recipe: Recipe, dark: bool) -> np.ndarray:
    """The deepest cell of each 3 x 3, averaged over 3 x 3. It takes the place of `means`."""
    deepen_cells(means, background, recipe.darkest_paper * dark)
    smooth_peaks(slide(means, 1, lowest=False), means)
    return means


def opening(means: np.ndarray, reach: int, dark: bool) -> np.ndarray:
    """What is left when everything narrower than the window is taken away.

    The way back is one cell longer, so that interpolation leaves no rim along a step. On a page the
    window may hang over the edge, which makes a black border of any width background.
    """
    # A window that is longer than the grid sees nothing more, but its overhang would take memory.
    down, across = (min(reach, length - 1) for length in means.shape)
    (height, width), halo = means.shape, 2 * across + 1
    opened = np.empty_like(means)
    columns = width if width <= _PAGE_CELLS else 32 * halo
    for start, stop in bands(0, width, height, at_least=columns):
        first = max(start - halo, 0)
        part = means[:, first : stop + halo]
        floor = np.empty((height + 2 * down * dark, part.shape[1] + 2 * across * dark), np.int32)
        slide_into(part, down, across, True, floor)
        roof = opened if stop - start == width else np.empty(part.shape, np.int32)
        slide_into(floor, down + 1, across + 1, False, roof)
        if roof is not opened:
            opened[:, start:stop] = roof[:, start - first : stop - first]
    return opened


def slide(grid: np.ndarray, reach: int, *, lowest: bool) -> np.ndarray:
    slide_into(grid, reach, reach, lowest, out := np.empty(grid.shape, np.int32))
    return out


@compiled
def slide_into(grid: np.ndarray, down: int, across: int, lowest: bool, out: np.ndarray) -> None:
    """The least or greatest cell within reach. `out` may have more or fewer cells on each side.

    EMPTY cells are passed over: as unsigned they lose every minimum, and as signed every maximum.
    """
    pick = np.minimum if lowest else np.maximum
    slid = grid
    for reach, length in zip((down, across), out.shape, strict=True):
        margin = reach + (length - len(slid)) // 2
        slid = np.pad(slid.view(np.int32), ((margin, margin), (0, 0)), constant_values=EMPTY)
        slid, covered = slid.view(np.uint32 if lowest else np.int32), 1
        while covered <= 2 * reach:
            shift = min(covered, 2 * reach + 1 - covered)
            slid = pick(slid[:-shift], slid[shift:])
            covered += shift
        slid = slid.T
    out[:] = slid.view(np.int32)
