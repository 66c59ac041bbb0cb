"""Keeps extreme pixels, such as a camera's hot ones, from deciding anything."""

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.prepare.fine import EMPTY, Valid, with_gaps
from gpuseg.method.recipes import MAGNITUDE_ONE, MAGNITUDES
from gpuseg.system.compiled import compiled

LONE = 4  # In spreads of a pixel's neighbours. Noise gets that far out in 2 pixels of 100.


def count_magnitudes(grey: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """A histogram of the values' binary exponents."""
    values = (grey if valid is None else grey[valid]).astype(np.float64).ravel()
    exponents = (values.view(np.int64) >> 52 & 2047) - 1023
    return np.bincount((exponents + MAGNITUDE_ONE).clip(0, MAGNITUDES - 1), minlength=MAGNITUDES)


@compiled
def despeckle(fine: np.ndarray, valid: Valid, lone: int, clean: np.ndarray) -> None:
    """Take away the dots and lines of one pixel that stand far out.

    Of a pixel's eight neighbours, two at either end are passed over, as a line runs through two.
    A pixel far beyond the rest becomes the nearest of them. The frame is a mirror, and the centre
    stands in for each neighbour that is left out.
    """
    neighbours = [place for place in np.ndindex(3, 3) if place != (1, 1)]
    for start, stop in bands(0, *fine.shape):
        first, end = max(start - 1, 0), min(stop + 1, len(fine))
        margins = (first - start + 1, stop + 1 - end), (1, 1)
        near = np.pad(with_gaps(fine, valid, first, end), margins, "reflect")
        own, (height, width) = near[1:-1, 1:-1], (stop - start, fine.shape[1])
        around = [near[y : y + height, x : x + width] for y, x in neighbours]
        ranked = np.stack([np.where(each == EMPTY, own, each) for each in around], axis=-1)
        ranked.sort()
        low, high = ranked[..., 2], ranked[..., 5]
        nearest = np.clip(own, low, high)
        clean[start:stop] = np.where(abs(own - nearest) > lone * (high - low), nearest, own)
