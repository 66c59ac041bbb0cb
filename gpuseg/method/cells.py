"""The rules for a field of fluorescent cells, on top of those in preparation.py."""

import math
from dataclasses import replace

import numpy as np

from gpuseg.method import preparation
from gpuseg.method.options import Options
from gpuseg.method.preparation import FULL, MAGNITUDE_ONE, RIDGE_BITS, Parameters, Statistics

_WIDER = 4 / 3  # A radius of 4 sizes spans a clump of nuclei.
# The radii of blur, each with the size from which a nucleus is blurred so for its texture's sake,
# and the contrast over noise under which any is. Spots are too small for either.
_BLURS = (3, 20, 4), (1, 12, 40)
_LARGEST_SPOT = 3
_MOST_LOWER = 5  # Spots make at most this many times more ridges of a third of their contrast.

# A dim object is stretched to its own peak as far down as this share of the typical object,
_DIMMEST = 0.5
_CLEAR_OF_NOISE = 16  # or this many times the noise that the blur leaves.
_SHORTEST = 10  # Times that noise. Over a shorter stretch, noise would outvote a few faint objects.

_FLAT, _OVER_TAILS = 0.25, 3  # Among so many flat blocks, objects need so many times the noise.
_LOWEST_CELL = 5  # In standard deviations of a cell's mean, under the true background.

_RESOLVED_NOISE = 4  # In fine levels. With less, extreme values may have taken the range.
_ORDINARY = 0.9  # So many of the values are never extreme.
_GAP, _STRAYS = 4, 0.001  # Extremes lie beyond so many octaves, which hold no more than this share.


def may_have_extremes(statistics: Statistics) -> bool:
    return preparation.noise_of(statistics) < _RESOLVED_NOISE


def value_limit(magnitudes: np.ndarray) -> float:
    """Return the magnitude at which to cut the range, so that extremes leave other values room."""
    running = magnitudes[1:].cumsum()  # The first bin holds the zeros.
    in_gap = running[_GAP:] - running[:-_GAP]
    is_top = (running[:-_GAP] >= _ORDINARY * running[-1]) & (in_gap <= _STRAYS * running[-1])
    if not running[-1] or not is_top.any():
        return math.inf
    return 2.0 ** (1 + int(is_top.argmax()) + _GAP - MAGNITUDE_ONE)


def draft(statistics: Statistics, options: Options, integers: bool) -> Parameters:
    parameters = preparation.draft(statistics, options, integers, _WIDER)
    if not parameters.typical:
        spots = preparation.draft(statistics, options, integers, _WIDER, spots=True)
        parameters = spots if _stand_apart(statistics.ridges[0, 0], spots.typical) else parameters
    if _is_clipped_noise(statistics, parameters.typical):
        parameters = replace(parameters, typical=0)
    # Whole numbers hide a noise of up to a third of their step.
    noise = max(preparation.noise_of(statistics), preparation.unit_of(statistics, integers) / 3)
    blur = parameters.blur
    if options.denoise and parameters.size > _LARGEST_SPOT:
        for radius, size, ratio in _BLURS:
            if parameters.size >= size or parameters.typical < ratio * noise:
                blur = max(blur, radius)
    return replace(parameters, blur=blur, noise=round(noise))


def _is_clipped_noise(statistics: Statistics, contrast: int) -> bool:
    """Tell whether the contrast is only noise, which stands out where black clips it flat."""
    finest = statistics.ridges[0]
    tails = preparation.noise_of(statistics, share=0.9, deviations=1.645)
    return bool(finest[1, 0] > _FLAT * finest.sum() and contrast < _OVER_TAILS * tails)


def _stand_apart(ridges: np.ndarray, contrast: int) -> bool:
    """Tell whether ridges of this height are real spots, and not just the highest of the noise."""
    floors = preparation.bin_floors(RIDGE_BITS)
    high, lower = (ridges[floors * times >= contrast].sum() for times in (1, 3))
    return bool(lower <= _MOST_LOWER * high)


def with_stretch(parameters: Parameters, statistics: Statistics, options: Options) -> Parameters:
    parameters = preparation.with_stretch(parameters, statistics, options)
    if options.clip != "auto" or parameters.low == parameters.high:
        return parameters
    # The background lies under the true one only by the noise of the cells' means. In packed tissue
    # the median contrast of what seems to be background is more: that of dim nuclei.
    low = parameters.low
    if parameters.cell:
        low = min(low, max(parameters.noise, _LOWEST_CELL * parameters.noise // parameters.cell))
    span, left = parameters.high - low, parameters.noise // (2 * parameters.blur + 1)
    if options.local_contrast:
        span = min(max(math.ceil(_DIMMEST * span), _CLEAR_OF_NOISE * left), span)
    return replace(parameters, low=low, high=min(low + max(span, _SHORTEST * left), FULL))
