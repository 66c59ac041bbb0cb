"""The statistics from which an image's object size, contrast and noise are read.

Planes here are int32 fine levels, with EMPTY for a pixel that is left out.
"""

import numpy as np

from gpuseg.cpu.bands import bands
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

EMPTY = -1


def binned(values: np.ndarray, bits: int) -> np.ndarray:
    return np.add.reduceat(np.bincount(values.ravel(), minlength=FULL + 1), bin_floors(bits))


class Survey:
    def __init__(self, options: Options) -> None:
        self._highest_ground, self._with_valleys = highest_ground(options), options.for_pages
        self._without_lines = options.for_cells
        self.magnitudes = np.zeros(MAGNITUDES, np.int64)
        self._lowest, self._highest = FULL, 0
        self._light = self._light_squares = self._pixels = self.dark_cells = 0
        self._noise = np.zeros_like(bin_floors(RIDGE_BITS))
        self._ridges = np.zeros((OCTAVES, 2, len(self._noise)), np.int64)
        self._valleys = np.zeros_like(self._ridges)
        self.edges = np.zeros((3, EDGE_BINS), np.int64)
        self.grain = np.zeros(EDGE_BINS, np.int64)
        self.depths = np.zeros_like(bin_floors(DEPTH_BITS))

    def statistics(self, value_range: Pair) -> Statistics:
        sums = self._lowest, self._highest, self._light, self._light_squares
        histograms = self._noise, self._ridges, self.depths
        for_pages = self._pixels, self._valleys, self.dark_cells, self.edges, self.grain
        return Statistics._make((value_range, *sums, *histograms, *for_pages, self.magnitudes))

    def add(self, plane: np.ndarray, top: int, rows: int) -> None:
        """Count `rows` rows from `top`, which is a multiple of the largest block."""
        for start, stop in bands(top, rows, plane.shape[1]):
            part = plane[start:stop]
            counted = part if part.min() != EMPTY else part[part != EMPTY]
            if counted.size:
                self._lowest = min(self._lowest, int(counted.min()))
                self._highest = max(self._highest, int(counted.max()))
                self._pixels += counted.size
                light = (FULL - counted) >> 8
                self._light += int(light.sum(dtype=np.int64))
                self._light_squares += int((light * light).sum(dtype=np.int64))

        a, b, c, d = _corners(plane[top : top + rows])
        self._noise += binned((np.abs(a - b - c + d) >> 1)[(a | b | c | d) >= 0], RIDGE_BITS)
        for octave in range(OCTAVES):
            plane = _halve(plane)
            first, end = top >> octave + 1, top + rows >> octave + 1
            blocks = plane[max(first - 2, 0) : end + 2]
            self._count(self._ridges[octave], blocks)
            if self._with_valleys:
                self._count(self._valleys[octave], blocks ^ FULL)

    def _count(self, histograms: np.ndarray, blocks: np.ndarray) -> None:
        ridge = _ridges(blocks, self._highest_ground, self._without_lines)
        histograms[0] += binned(ridge[ridge > 0], RIDGE_BITS)
        histograms[1] += binned(-ridge[ridge <= 0], RIDGE_BITS)


def _corners(plane: np.ndarray) -> list[np.ndarray]:
    """Of each whole 2 x 2 block; an odd last row or column is dropped."""
    rows, columns = plane.shape[0] & ~1, plane.shape[1] & ~1
    return [plane[y:rows:2, x:columns:2] for y in (0, 1) for x in (0, 1)]


def _halve(plane: np.ndarray) -> np.ndarray:
    """Each block's median, so that specks vanish; with pixels left out, the others' mean."""
    a, b, c, d = corners = _corners(plane)
    low = np.minimum(np.minimum(a, b), np.minimum(c, d))
    high = np.maximum(np.maximum(a, b), np.maximum(c, d))
    total = a + b + c + d
    median = (total - low - high) >> 1
    if not (low == EMPTY).any():
        return median
    missing = sum((corner == EMPTY).astype(np.int32) for corner in corners)
    mean = (total + missing) // np.maximum(4 - missing, 1)
    return np.where(missing == 0, median, np.where(missing == 4, EMPTY, mean))


def _ridges(plane: np.ndarray, highest: int, without_lines: bool) -> np.ndarray:
    """How far each block exceeds both blocks two steps away, across or down, whichever is more.

    Strokes and nuclei have a ridge; a step, such as a scanner's border, has none. Nor,
    `without_lines`, has a band that runs straight on, as a camera's saturated columns do.
    """
    centre = plane[2:-2, 2:-2]
    up, down, left, right = plane[:-4, 2:-2], plane[4:, 2:-2], plane[2:-2, :-4], plane[2:-2, 4:]
    ground = np.minimum(np.maximum(up, down), np.maximum(left, right))
    ridge = centre - ground
    if without_lines:
        fall = centre - np.maximum(np.minimum(up, down), np.minimum(left, right))
        ridge = np.minimum(ridge, STRAIGHT * np.maximum(fall, 0))
    return ridge[((centre | up | down | left | right) >= 0) & (ground <= highest)]
