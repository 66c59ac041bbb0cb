"""How far each pixel stands out from its background, and the levels made from that."""

import numpy as np

from gpuseg.cpu.pixels.window import box_sums
from gpuseg.cpu.prepare.survey import EMPTY
from gpuseg.method.recipes import FULL, GAMMA_STEPS, Recipe


def window_sums(plane: np.ndarray, start: int, stop: int, reach: int) -> np.ndarray:
    """For rows `start` to `stop`. The centre stands in for each neighbour that is left out."""
    first = max(start - reach, 0)
    near = plane[first : stop + reach]

    def sums(values: np.ndarray) -> np.ndarray:
        return box_sums(values, start - first, stop - first, 2 * reach + 1, np.int32)

    if near.min() != EMPTY:
        return sums(near)
    return sums(np.maximum(near, 0)) + sums(near == EMPTY) * plane[start:stop]


def filtered(plane: np.ndarray, start: int, stop: int, blur: int, quarters: int) -> np.ndarray:
    """Blurred, or else sharpened by `quarters` / 4 of the 3 x 3 mean less the 7 x 7 mean.

    That lifts hairlines more than blurred marks. The first mean counts as no more than the pixel
    itself, or lines would widen.
    """
    own = plane[start:stop]
    if blur:
        pixels = (2 * blur + 1) ** 2
        return (window_sums(plane, start, stop, blur) + pixels // 2) // pixels
    if not quarters:
        return own
    small, large = window_sums(plane, start, stop, 1), window_sums(plane, start, stop, 3)
    detail = 49 * np.minimum(small, 9 * own) - 9 * large
    scale = 4 * 9 * 49
    return np.minimum((np.maximum(scale * own + quarters * detail, 0) + scale // 2) // scale, FULL)


def upsample(grid: np.ndarray, cell: int, start: int, stop: int, width: int) -> np.ndarray:
    """Bilinear between the cells' centres, with 8-bit weights and one rounding."""

    def taps(pixels: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        position = np.maximum(2 * pixels + 1 - cell, 0) * 128 // cell
        first = position >> 8
        return first, np.minimum(first + 1, cells - 1), (position & 255).astype(np.uint32)

    top, bottom, down = taps(np.arange(start, stop), grid.shape[0])
    left, right, across = taps(np.arange(width), grid.shape[1])
    near = np.maximum(grid[top[0] : bottom[-1] + 1], 0).view(np.uint32)
    rows = near.take(left, axis=1) * (256 - across) + near.take(right, axis=1) * across
    total = rows[top - top[0]] * (256 - down)[:, None] + rows[bottom - top[0]] * down[:, None]
    return ((total + 32768) >> 16).view(np.int32)


def depth_over(
    values: np.ndarray, background: np.ndarray, recipe: Recipe, dark: bool
) -> np.ndarray:
    """The excess over the background; for ink, as a share of the paper's brightness."""
    excess = np.maximum(values - background, 0)
    if not dark:
        return excess
    # Below the darkest paper the divisor grows again, or the noise in a black border would be ink.
    paper = np.maximum(FULL - background, 1)
    if paper.min() < recipe.darkest_paper:
        paper = np.maximum(paper, recipe.darkest_paper**2 // paper)
    return (excess.view(np.uint32) * FULL // paper.view(np.uint32)).view(np.int32)


def lifted(edges: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Each cell's `high`, which is lower beside faint ink."""
    own = np.minimum(recipe.low + np.maximum(edges * recipe.lift >> 8, 1), recipe.high)
    return np.where(edges > recipe.ink_edge, own, recipe.high)


def stretch(
    depth: np.ndarray, peak: np.ndarray | None, low: int, high: np.ndarray | int, quiet: int
) -> np.ndarray:
    """Indices into the gamma table: `low` gives the first; `high`, or a higher peak, the last."""
    if np.array_equal(low, high):
        return np.zeros_like(depth)
    above = np.maximum(depth.astype(np.int32) - low, 0) * (GAMMA_STEPS - 1)
    if peak is None:
        return np.minimum(above // (high - low), GAMMA_STEPS - 1)
    index = np.minimum(above // (np.maximum(peak, high) - low), GAMMA_STEPS - 1)
    index *= np.maximum(peak - low, 0) * 100 >= (high - low) * quiet
    return index
