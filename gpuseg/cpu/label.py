"""Each pixel's class, drawn as bytes or packed bits."""

import numpy as np

from gpuseg.planes import Drawing


def draw_labels(
    levels: np.ndarray,
    means: np.ndarray,
    valid: np.ndarray | None,
    threshold: tuple[int, int],
    drawing: Drawing,
) -> np.ndarray:
    s, t = threshold
    high = levels > s
    high |= means > t
    drawn = high.view(np.uint8)
    if (drawing.low, drawing.high) != (0, 1):
        drawn *= drawing.low ^ drawing.high
        drawn ^= drawing.low
    if valid is not None:
        drawn[~valid] = drawing.left_out
    return np.packbits(drawn, axis=1) if drawing.packed else drawn
