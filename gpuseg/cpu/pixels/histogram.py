"""The 2D histogram of levels and window means."""

import numpy as np

from gpuseg.cpu.pixels.window import windows
from gpuseg.system.compiled import compiled


@compiled
def count_pairs(
    levels: np.ndarray,
    valid: np.ndarray | None,
    top: int,
    rows: int,
    window: int,
    histogram: np.ndarray,
) -> None:
    """Add these rows into `histogram[g, m]`."""
    for place, means in windows(levels, valid, top, rows, window):
        cells = np.left_shift(levels[place], 8, dtype=np.uint16)
        cells |= means
        counted = cells.ravel() if valid is None else cells[valid[place]]
        histogram += np.bincount(counted, minlength=256 * 256).reshape(256, 256)
