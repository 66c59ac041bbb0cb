"""Checks a histogram for hints that its threshold is not the one that was wanted.

This runs for every image, so it must be quick and seldom say yes. A sample has the last word.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.method.options import Options
from gpuseg.method.planes import edge
from gpuseg.method.repairs.noise import spread
from gpuseg.method.results import HUMP_SEPARABILITY, HUMP_SMALLER_SHARE, Solution, Summary
from gpuseg.method.values import Pair

# As in kernels/pixels/histogram.cuh and kernels/search/spike.cuh.
SAMPLE_STEP = 16  # With preparation, the input's levels are counted on diagonals this far apart.
LEAST_SPIKE = 1000  # A spike holds at least one pixel in this many.

FEW = 0.02  # A class of a smaller share may be stray pixels,
OUTNUMBERED = 4  # if it hides one of this many times as many.
_DRAWN_LEVELS = 4  # 8-bit data with no more levels is a mask or a drawing.
_CRUSHED_LEVELS = 32  # Deep data fills more, unless something far away stretches its range.
_VERY_FEW, _WIDE_GAP = 0.001, 32
_FAR_OUTNUMBERED, _FAINT_SEPARABILITY = 10, 0.6  # No glow is so much larger than its source.
CLEAR_SEPARABILITY = 0.77  # Uneven light alone reaches 0.75.
_WHITE, _FEW_OF_A_LEVEL = 224, 0.003
_FEWEST_PIXELS = 4096  # A smaller image shows too little, and is often a drawing.
_ROUNDING = 0.15  # What rounding may add to the variance of the window means.
_SMOOTHED = 0.6  # A window takes noise's variance to a ninth, and leaves a picture's nearly whole.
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
    """Split values by ordinary Otsu. They must be distinct and rising, with no count of 0."""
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


def is_suspect(solution: Solution, summary: Summary, options: Options, is_deep: bool) -> bool:
    """Tell whether a fill or extreme pixels may have taken the threshold. Deep is over 8 bits."""
    smallest_share = min(summary.fractions)
    if not solution.spike and smallest_share >= FEW and solution.levels > _CRUSHED_LEVELS:
        return False
    is_flat = solution.levels < (1 if options.prepares else 2)
    if (
        is_flat
        or solution.pixels < _FEWEST_PIXELS
        or options.rules.expects_fills
        or options.alpha_colour is not None
    ):
        return False
    counts = solution.level_counts
    occupied = np.count_nonzero(counts)
    if not is_deep and occupied <= _DRAWN_LEVELS:
        return False
    # Beside white paper, a white fill is only more paper.
    is_paper = options.rules.reads_ink and not is_deep and _is_on_white(counts)
    if solution.spike and not (is_paper or _is_lettering(counts)):
        return True
    if not options.may_narrow:
        return False
    is_crushed = is_deep and 4 * counts.max() > counts.sum()
    if is_crushed and (occupied <= _CRUSHED_LEVELS or 0 < smallest_share < _VERY_FEW):
        return True
    if is_crushed and smallest_share < FEW and np.diff(np.flatnonzero(counts)).max() > _WIDE_GAP:
        return True
    return not options.prepares and smallest_share < FEW and _hides_a_class(solution)


def may_be_noise(solution: Solution, summary: Summary, options: Options) -> bool:
    """Tell whether the histogram is one hump, which is too narrow in the window means."""
    if summary.separability >= HUMP_SEPARABILITY or summary.status != "ok" or options.prepares:
        return False
    if max(summary.fractions) > 1 - FEW:  # A few spots.
        return False
    mean, of_levels, of_means = spread(solution)
    is_smoothed = of_means**2 < _SMOOTHED * of_levels**2 + _ROUNDING or options.window == 1
    # Noise has tails, unlike a ramp, a dither or evenly spread random numbers.
    has_tails = solution.level_counts[abs(_LEVELS - mean) > 2 * of_levels].any()
    return bool(is_smoothed and has_tails and solution.levels > 2)


def main_solid(solution: Solution, options: Options) -> Pair | None:
    """Return a range that ends just above the main solid, if denser grains took the threshold."""
    if not options.dark or options.prepares or not options.may_narrow or len(solution.cuts) > 1:
        return None
    (cut,), counts = solution.cuts, solution.level_counts
    grains = solution.pixels - cut.pixels
    if not 0 < 2 * grains < cut.pixels:
        return None
    between = (cut.grey / cut.pixels + (solution.grey - cut.grey) / grains) / 2
    others = (between > _LEVELS) & (counts > 0)
    found = split(_LEVELS[others], counts[others])
    if found.separability < CLEAR_SEPARABILITY or found.upper_share * cut.pixels < grains:
        return None
    solid = others & (found.threshold < _LEVELS)
    top = np.average(_LEVELS[solid], weights=counts[solid]) + found.contrast / 2
    return solution.low, edge((solution.low, solution.high), float(top))


def _is_on_white(counts: np.ndarray) -> bool:
    """Tell whether most pixels below pure white are nearly so, and no darker level is common."""
    is_white = 2 * counts[_WHITE:-1].sum() > counts[:-1].sum()
    return bool(is_white and _FEW_OF_A_LEVEL * counts.sum() > counts[: _WHITE // 2].max())


def _is_lettering(counts: np.ndarray) -> bool:
    """Tell whether this is rendered text: mostly ground, at one end, with edges of every grey."""
    eighths = np.add.reduceat(counts[1:-1], range(0, 254, 32))
    edges, from_ground = eighths.sum(), counts if counts[0] > counts[-1] else counts[::-1]
    is_ramp = 100 * min(eighths.min() / 2, from_ground[1:9].sum()) > edges
    return bool(is_ramp and from_ground[0] > 2 * edges)


def _hides_a_class(solution: Solution) -> bool:
    """Tell whether the pixels outside the small class at either end fall into two classes."""
    first, last, counts = solution.cuts[0], solution.cuts[-1], solution.level_counts
    if first.pixels < solution.pixels - last.pixels:
        few, others = first.pixels, first.s < _LEVELS
    else:
        few, others = solution.pixels - last.pixels, last.s >= _LEVELS
    others &= counts > 0
    return hides(split(_LEVELS[others], counts[others]), few / solution.pixels)


def hides(found: Split, share: float) -> bool:
    """Tell whether this split of the other pixels finds far more than a class of this share has."""
    if found.separability >= HUMP_SEPARABILITY:
        return found.smaller_share >= OUTNUMBERED * share
    is_lopsided = _FAR_OUTNUMBERED * share <= found.upper_share < HUMP_SMALLER_SHARE
    return is_lopsided and found.separability > _FAINT_SEPARABILITY
