"""Whether a histogram hints that a fill or a few extreme pixels took the threshold.

This runs for every image, so it must be quick and seldom say yes. `remedies` has the last word.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.method.options import Options
from gpuseg.method.planes import OWN_LEVELS
from gpuseg.method.results import HUMP_SEPARABILITY, Solution, Summary

# As in kernels/pixels/tally.cuh and kernels/search/spike.cuh.
SAMPLE_STEP = 16  # With preparation, the input's levels are counted on diagonals this far apart.
LEAST_SPIKE = 1000  # A spike holds at least one pixel in this many.
_REACH = 24  # Levels that are further apart are no neighbours.

FEW = 0.02  # A class of a smaller share may be stray pixels,
OUTNUMBERED = 4  # if it hides one of this many times as many.
_DRAWN_LEVELS = 4  # 8-bit data with no more levels is a mask or a drawing.
_CRUSHED_LEVELS = 32  # Deep data fills more, unless something far away stretches its range.
_VERY_FEW = 0.001
_LEVELS = np.arange(256.0)


class Split(NamedTuple):
    """What ordinary Otsu makes of some values."""

    threshold: float
    separability: float
    upper_share: float
    contrast: float

    @property
    def smaller_share(self) -> float:
        return min(self.upper_share, 1 - self.upper_share)


def split(values: np.ndarray, counts: np.ndarray) -> Split:
    """Of distinct values in rising order, none with a count of 0."""
    if len(values) < 2:
        return Split(np.inf, 0.0, 0.0, 0.0)
    span, shares = values[-1] - values[0], counts / counts.sum()
    centred = (values - values[0]) / span  # So that the squares of huge values stay finite.
    centred -= shares @ centred
    lower, moment = shares.cumsum()[:-1], (shares * centred).cumsum()[:-1]
    contrasts = -moment / (lower * (1 - lower))
    best = (-moment * contrasts).argmax()
    separability = -moment[best] * contrasts[best] / (shares @ centred**2)
    return Split(values[best], separability, 1 - lower[best], contrasts[best] * span)


def has_spike(counts: np.ndarray) -> bool:
    """Whether one level towers over its neighbours, and not because a tail was clipped to it."""
    levels = np.flatnonzero(counts)
    if not len(levels):
        return False
    own, total, are_near = counts[levels], counts.sum(), np.diff(levels) <= _REACH
    beside = np.full_like(own, 2)  # Small counts tower by chance.
    beside[1:] += own[:-1] * are_near
    beside[:-1] += own[1:] * are_near
    # A calm background fills one level too, but then holds most of the pixels.
    towers = own > (beside + 4) * np.where(2 * own > total, 16, 2)
    for end in 0, -1:
        distances = abs(levels - levels[end])
        tail = own[(distances > 0) & (distances <= _REACH)]
        dip = tail.min() if len(tail) else 0
        fades = (dip - 2) * 1024 <= min(own[end], total - own[end])
        towers[end] = fades and own[end] > 8 * beside[end]
    return bool((towers & (own * LEAST_SPIKE >= total)).any())


def is_suspect(solution: Solution, summary: Summary, options: Options, dtype: np.dtype) -> bool:
    smallest_share = min(summary.fractions)
    if not (solution.spike or smallest_share < FEW or solution.levels <= _CRUSHED_LEVELS):
        return False
    if options.threshold is not None or not solution.pixels:
        return False
    counts = np.frombuffer(solution.counts, np.int64)
    occupied = np.count_nonzero(counts)
    if dtype.itemsize == 1 and occupied <= _DRAWN_LEVELS:
        return False
    if options.prepares:
        return bool(solution.spike)
    if solution.levels < 2:
        return False
    if solution.spike or options.range is not None:
        return bool(solution.spike)
    if (solution.low, solution.high) != OWN_LEVELS:
        is_crushed = 4 * counts.max() > solution.pixels
        if is_crushed and (occupied <= _CRUSHED_LEVELS or smallest_share < _VERY_FEW):
            return True
    return smallest_share < FEW and _hides_a_class(solution, counts)


def _hides_a_class(solution: Solution, counts: np.ndarray) -> bool:
    """Whether the pixels outside the small class at either end fall into two classes."""
    first, last = solution.cuts[0], solution.cuts[-1]
    if first.pixels < solution.pixels - last.pixels:
        few, others = first.pixels, first.s < _LEVELS
    else:
        few, others = solution.pixels - last.pixels, last.s >= _LEVELS
    others &= counts > 0
    found = split(_LEVELS[others], counts[others])
    is_hidden = found.smaller_share * solution.pixels >= OUTNUMBERED * few
    return is_hidden and found.separability >= HUMP_SEPARABILITY
