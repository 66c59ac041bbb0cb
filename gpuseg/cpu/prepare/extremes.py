"""Keeps extreme pixels, such as a camera's hot ones, from deciding anything."""

import numpy as np

from gpuseg.cpu.prepare.survey import EMPTY
from gpuseg.method.recipes import MAGNITUDE_ONE, MAGNITUDES

LONE = 4  # In spreads of a pixel's neighbours. Noise gets that far out in 2 pixels of 100.


def count_magnitudes(grey: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """A histogram of the values' binary exponents."""
    values = (grey if valid is None else grey[valid]).astype(np.float64).ravel()
    exponents = (values.view(np.int64) >> 52 & 2047) - 1023
    return np.bincount((exponents + MAGNITUDE_ONE).clip(0, MAGNITUDES - 1), minlength=MAGNITUDES)


def despeckled(plane: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Rows `start` to `stop`, without the dots and lines of one pixel that stand far out.

    Of a pixel's eight neighbours, two at either end are passed over, as a line runs through two.
    A pixel far beyond the rest becomes the nearest of them. The frame is a mirror, and the centre
    stands in for each neighbour that is left out.
    """
    first, end = max(start - 1, 0), min(stop + 1, len(plane))
    near = np.pad(plane[first:end], ((first - start + 1, stop + 1 - end), (1, 1)), "reflect")
    own, (height, width) = near[1:-1, 1:-1], (stop - start, plane.shape[1])
    around = [near[y : y + height, x : x + width] for y, x in np.ndindex(3, 3) if (y, x) != (1, 1)]
    ranked = np.stack([np.where(each == EMPTY, own, each) for each in around], axis=-1)
    ranked.sort()
    low, high = ranked[..., 2], ranked[..., 5]
    nearest = np.clip(own, low, high)
    return np.where((own != EMPTY) & (abs(own - nearest) > LONE * (high - low)), nearest, own)
