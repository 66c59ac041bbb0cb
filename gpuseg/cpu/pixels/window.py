"""The rounded mean of each pixel's window, with edge pixels repeated."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuseg.cpu.bands import BAND_PIXELS, bands


def windows(
    levels: np.ndarray, valid: np.ndarray | None, top: int, rows: int, window: int
) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """Covers these rows with pieces, each with its place and its means.

    A piece is padded by the window, so even a single very long row must be cut.
    """
    width, radius = levels.shape[1], window // 2
    step = BAND_PIXELS // window // 8 * 8  # Whole bytes of a packed mask.
    for start, stop in bands(top, rows, width, at_least=window):
        for left in range(0, width, step):
            near = np.s_[:, max(left - radius, 0) : left + step + radius]
            means = _means(
                levels[near], None if valid is None else valid[near], start, stop, window
            )
            yield np.s_[start:stop, left : left + step], means[:, min(left, radius) :][:, :step]


def _means(
    levels: np.ndarray, valid: np.ndarray | None, start: int, stop: int, window: int
) -> np.ndarray:
    """Means for rows `start` to `stop`. `levels` must be 0 wherever `valid` is false."""
    if window == 1:
        return levels[start:stop]
    wide_enough = np.uint16 if 256 * window * window < 2**16 else np.uint32
    sums = box_sums(levels, start, stop, window, wide_enough)
    counted: int | np.ndarray = window * window
    if valid is not None:
        counted = np.maximum(box_sums(valid, start, stop, window, wide_enough), 1)
    sums += counted // 2
    sums //= counted
    return sums.astype(np.uint8)


def box_sums(values: np.ndarray, start: int, stop: int, window: int, dtype: Any) -> np.ndarray:
    radius = window // 2
    height, width = values.shape
    first, last = max(start - radius, 0), min(stop + radius, height)
    above = first - (start - radius)
    below = above + last - first
    padded = np.empty((stop - start + 2 * radius, width + 2 * radius), dtype)
    padded[above:below, radius:-radius] = values[first:last]
    padded[:above] = padded[above]
    padded[below:] = padded[below - 1]
    padded[:, :radius] = padded[:, radius, None]
    padded[:, -radius:] = padded[:, -radius - 1, None]
    return _run_sums(_run_sums(padded, window).T, window).T


def _run_sums(values: np.ndarray, length: int) -> np.ndarray:
    """Sums of `length` consecutive rows, by doubling: the cost grows with log(length)."""
    sums, span = values, 1
    for bit in f"{length:b}"[1:]:
        sums = sums[:-span] + sums[span:]
        span *= 2
        if bit == "1":
            sums = sums[:-1]
            sums += values[span:]
            span += 1
    return sums
