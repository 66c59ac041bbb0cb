"""The 2D histogram of levels and window means."""

import numpy as np


def count_pairs(levels: np.ndarray, means: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """`h[g, m]` for these pixels."""
    cells = np.left_shift(levels, 8, dtype=np.uint16)
    cells |= means
    counted = cells.ravel() if valid is None else cells[valid]
    return np.bincount(counted, minlength=256 * 256).reshape(256, 256)
