"""The statistics from which an image's object size, contrast and noise are read."""

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.prepare.fine import EMPTY, Valid, rows_of, with_gaps
from gpuseg.method.options import Options
from gpuseg.method.recipes import (
    DEPTH_BITS,
    EDGE_BINS,
    FULL,
    MAGNITUDES,
    OCTAVES,
    RIDGE_BITS,
    STRAIGHT,
    Statistics,
    bin_floors,
    highest_ground,
)
from gpuseg.method.values import Pair
from gpuseg.system.compiled import compiled


class Survey:
    def __init__(self, options: Options) -> None:
        self._highest_ground, self._with_valleys = highest_ground(options), options.for_pages
        self._without_lines = options.for_cells
        self.magnitudes = np.zeros(MAGNITUDES, np.int64)
        self._sums = np.array([FULL, 0, 0, 0, 0], np.int64)  # As `count_pixels` has them.
        self.dark_cells = 0
        self._noise = np.zeros_like(bin_floors(RIDGE_BITS))
        self._ridges = np.zeros((OCTAVES, 2, len(self._noise)), np.int64)
        self._valleys = np.zeros_like(self._ridges)
        self.edges = np.zeros((3, EDGE_BINS), np.int64)
        self.grain = np.zeros(EDGE_BINS, np.int64)
        self.depths = np.zeros_like(bin_floors(DEPTH_BITS))

    def statistics(self, value_range: Pair) -> Statistics:
        lowest, highest, pixels, light, light_squares = self._sums.tolist()
        return Statistics(
            range=value_range,
            lowest=lowest,
            highest=highest,
            light=light,
            light_squares=light_squares,
            noise=self._noise,
            ridges=self._ridges,
            depths=self.depths,
            pixels=pixels,
            valleys=self._valleys,
            dark_cells=self.dark_cells,
            edges=self.edges,
            grain=self.grain,
            magnitudes=self.magnitudes,
        )

    def add(self, fine: np.ndarray, valid: Valid, top: int, rows: int) -> None:
        """Count `rows` rows from `top`, which is a multiple of the largest block."""
        count_pixels(*rows_of(fine, valid, top, top + rows), self._sums, self._noise)
        rules = self._highest_ground, self._without_lines
        finer = fine
        for octave in range(OCTAVES):
            blocks = np.empty([length // 2 for length in finer.shape], np.int32)
            if not blocks.size:
                break
            if octave:
                halve_blocks(finer, blocks)
            else:
                halve_pixels(fine, valid, blocks)
            first, end = top >> (octave + 1), (top + rows) >> (octave + 1)
            finer, own = blocks, blocks[max(first - 2, 0) : end + 2]
            count_ridges(own, 0, *rules, self._ridges[octave])
            if self._with_valleys:
                count_ridges(own, FULL, *rules, self._valleys[octave])


def _binned(values: np.ndarray, bits: int) -> np.ndarray:
    return np.add.reduceat(np.bincount(values.ravel(), minlength=FULL + 1), bin_floors(bits))


@compiled
def count_pixels(fine: np.ndarray, valid: Valid, sums: np.ndarray, noise: np.ndarray) -> None:
    """`sums` has the lowest and highest level, the pixels, and their light and its squares."""
    for start, stop in bands(0, (len(fine) + 1) // 2, 2 * fine.shape[1]):
        part = with_gaps(fine, valid, 2 * start, 2 * stop)
        counted = part.ravel() if valid is None else part[part != EMPTY]
        light = ((FULL - counted) >> 8).astype(np.int64)
        sums[:2] = counted.min(initial=sums[0]), counted.max(initial=sums[1])
        sums[2:] += counted.size, light.sum(), light @ light
        a, b, c, d = _corners(part)
        noise += _binned((np.abs(a - b - c + d) >> 1)[(a | b | c | d) >= 0], RIDGE_BITS)


@compiled
def count_depths(depth: np.ndarray, valid: Valid, histogram: np.ndarray) -> None:
    for start, stop in bands(0, *depth.shape):
        part, counted = rows_of(depth, valid, start, stop)
        histogram += _binned(part if counted is None else part[counted], DEPTH_BITS)


def _corners(plane: np.ndarray) -> list[np.ndarray]:
    """Of each whole 2 x 2 block; an odd last row or column is dropped."""
    rows, columns = plane.shape[0] & ~1, plane.shape[1] & ~1
    return [plane[y:rows:2, x:columns:2] for y in (0, 1) for x in (0, 1)]


@compiled
def halve_pixels(fine: np.ndarray, valid: Valid, blocks: np.ndarray) -> None:
    for start, stop in bands(0, len(blocks), 2 * fine.shape[1]):
        halve_blocks(with_gaps(fine, valid, 2 * start, 2 * stop), blocks[start:stop])


@compiled
def halve_blocks(finer: np.ndarray, blocks: np.ndarray) -> None:
    """Each block's median, so that specks vanish; with pixels left out, the others' mean."""
    a, b, c, d = corners = _corners(finer)
    low = np.minimum(np.minimum(a, b), np.minimum(c, d))
    high = np.maximum(np.maximum(a, b), np.maximum(c, d))
    total = a + b + c + d
    blocks[:] = (total - low - high) >> 1
    if (low == EMPTY).any():
        missing = sum((corner == EMPTY).astype(np.int32) for corner in corners)
        mean = (total + missing) // np.maximum(4 - missing, 1)
        blocks[:] = np.where(missing == 0, blocks, np.where(missing == 4, EMPTY, mean))


@compiled
def count_ridges(
    blocks: np.ndarray, turn: int, highest: int, without_lines: bool, histograms: np.ndarray
) -> None:
    """How far each block exceeds both blocks two steps away, across or down, whichever is more.

    Strokes and nuclei have a ridge; a step, such as a scanner's border, has none. Nor,
    `without_lines`, has a band that runs straight on, as a camera's saturated columns do.
    """
    plane = blocks ^ turn
    centre = plane[2:-2, 2:-2]
    up, down, left, right = plane[:-4, 2:-2], plane[4:, 2:-2], plane[2:-2, :-4], plane[2:-2, 4:]
    ground = np.minimum(np.maximum(up, down), np.maximum(left, right))
    ridge = centre - ground
    if without_lines:
        fall = centre - np.maximum(np.minimum(up, down), np.minimum(left, right))
        ridge = np.minimum(ridge, STRAIGHT * np.maximum(fall, 0))
    ridge = ridge[((centre | up | down | left | right) >= 0) & (ground <= highest)]
    histograms[0] += _binned(ridge[ridge > 0], RIDGE_BITS)
    histograms[1] += _binned(-ridge[ridge <= 0], RIDGE_BITS)
