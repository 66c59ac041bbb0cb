"""How far each pixel stands out from its background, and the levels made from that."""

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.pixels.window import box_sums
from gpuseg.cpu.prepare.fine import EMPTY, Valid, with_gaps
from gpuseg.method.recipes import FULL, GAMMA_STEPS
from gpuseg.system.compiled import compiled

_RIM = 3  # Of the widest filter.


@compiled
def find_depths(
    fine: np.ndarray,
    valid: Valid,
    background: np.ndarray | None,
    cell: int,
    blur: int,
    quarters: int,
    darkest: int,
    depth: np.ndarray,
) -> None:
    for start, stop in bands(0, *fine.shape):
        first = max(start - _RIM, 0)
        near = with_gaps(fine, valid, first, stop + _RIM)
        values = filtered(near, start - first, stop - first, blur, quarters)
        if background is not None:
            behind = upsample(background, cell, start, stop, fine.shape[1])
            values = depth_over(values, behind, darkest)
        depth[start:stop] = values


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


def nearest(grid: np.ndarray, cell: int, start: int, stop: int, width: int) -> np.ndarray:
    """Each pixel's own cell."""
    return grid[np.arange(start, stop) // cell].repeat(cell, axis=1)[:, :width]


def depth_over(values: np.ndarray, background: np.ndarray, darkest: int) -> np.ndarray:
    """The excess over the background; with a `darkest` paper, as a share of its brightness."""
    excess = np.maximum(values - background, 0)
    if not darkest:
        return excess
    # Below the darkest paper the divisor grows again, or the noise in a black border would be ink.
    paper = np.maximum(FULL - background, 1)
    if paper.min() < darkest:
        paper = np.maximum(paper, darkest**2 // paper)
    return (excess.view(np.uint32) * FULL // paper.view(np.uint32)).view(np.int32)


@compiled
def deepen_cells(means: np.ndarray, background: np.ndarray, darkest: int) -> None:
    np.copyto(means, depth_over(means, background, darkest), where=means != EMPTY)


@compiled
def smooth_peaks(peaks: np.ndarray, smooth: np.ndarray) -> None:
    """The mean of 3 x 3, and a quarter more, as cells are means."""
    raised = window_sums(peaks, 0, len(peaks), 1) * 5 // 36
    smooth[:] = np.where(peaks == EMPTY, EMPTY, np.minimum(raised, FULL))


@compiled
def stretch(
    depth: np.ndarray,
    valid: Valid,
    peaks: np.ndarray | None,
    edges: np.ndarray | None,
    cell: int,
    low: int,
    high: int,
    ink_edge: int,
    lift: int,
    quiet: int,
    table: np.ndarray,
    levels: np.ndarray,
) -> None:
    """`low` gives the gamma table's first level; `high`, or a higher peak, its last.

    Beside faint ink, `high` is lower.
    """
    if edges is not None:
        lifted = np.minimum(low + np.maximum(edges * lift >> 8, 1), high)
        lifted[edges <= ink_edge] = high
    for start, stop in bands(0, *depth.shape):
        place = cell, start, stop, depth.shape[1]
        top = high if edges is None else nearest(lifted, *place)
        peak = top if peaks is None else upsample(peaks, *place)
        above = np.maximum(depth[start:stop].astype(np.int32) - low, 0) * (GAMMA_STEPS - 1)
        index = above // np.maximum(np.maximum(peak, top) - low, 1)
        index *= (low < top) & (np.maximum(peak - low, 0) * 100 >= (top - low) * quiet)
        levels[start:stop] = table.take(index, mode="clip")
    if valid is not None:
        levels *= valid
