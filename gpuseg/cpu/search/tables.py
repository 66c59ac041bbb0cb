"""Summed-area tables of a histogram, which give any quadrant's sums in one look-up."""

import numpy as np

from gpuseg.system.compiled import compiled

_LEVELS = np.arange(256, dtype=np.int64)


@compiled
def sum_quadrants(histogram: np.ndarray, sums: np.ndarray) -> None:
    np.cumsum(histogram, axis=1, out=sums[0])
    np.multiply(sums[0], _LEVELS[:, None], out=sums[1])
    np.cumsum(histogram * _LEVELS, axis=1, out=sums[2])
    np.cumsum(sums, axis=1, out=sums)


class Tables:
    """`sums[:, s, t]` is the count, the sum of `g` and the sum of `m` over `g <= s, m <= t`."""

    def __init__(self, histogram: np.ndarray) -> None:
        self.sums = np.empty((3, 256, 256), np.int64)
        sum_quadrants(histogram, self.sums)
        per_mean = histogram.sum(axis=0)
        self.mean_squares = int(per_mean @ (_LEVELS * _LEVELS))
        self.occupied_greys = np.flatnonzero(histogram.any(axis=1))
        self.occupied_means = np.flatnonzero(per_mean)

    def tighten(self, pair: int) -> int:
        """The smallest pair that encloses the same pixels."""
        pixels, (s, t) = self.sums[0], divmod(pair, 256)
        enclosed = pixels[s, t]
        return int(pixels[:, t].searchsorted(enclosed) * 256 + pixels[s].searchsorted(enclosed))
