"""`--split`: the scale of a mask's objects, and which basins of its distance map make one object.

The *distance map* is each pixel's distance from the background, blurred. A *basin* is the pixels
that climb to one peak, and a *saddle* the highest pass between two basins.
"""

import math
from collections.abc import Sequence

import numpy as np

from gpuseg.method.objects import AREA, ON_FRAME, PEAK, ellipse_fits
from gpuseg.system.compiled import loops

STEP = 16  # Distances are in sixteenths of a pixel's shortest side,
FARTHEST = 65535  # up to this many,
DISTANCE_BITS = 8  # and the map has this many bits more.
BYTES_PER_PIXEL = 16  # Classes, labels, basins and distances, with little to spare.

# In radii.
_BLUR = 0.2
DIP = 0.04  # Two peaks with a shallower saddle are one object's.
_DIP_IN_STACKS = 0.025  # Between nuclei in a stack, whose blur along z fills in their waists.
_SMALLEST_DISC, _DISC_FIT = 0.2, 0.98  # A particle may be so small if it fills its ellipse so well.
_THINNEST = 0.25  # What has no peak this high is no object of that radius.
_OF_CUT = 0.6  # What the frame cuts is only a part, and needs only this share of that.
# In discs or balls of that radius.
LEAST_PART = 0.22

Weights = tuple[int, int, int]


def weights_for(sides: Sequence[float] | None) -> Weights:
    """Return the lengths of a step along z, y and x, for a pixel with these sides."""
    if not sides:
        return STEP, STEP, STEP
    *z, y, x = (min(round(STEP * side / min(sides)), FARTHEST) for side in sides)
    return z[0] if z else STEP, y, x


def radius_of(regions: np.ndarray) -> int:
    """Return the peak distance of the region that holds the median pixel, in the map's unit."""
    order = np.argsort(regions[:, PEAK], kind="stable")
    running = regions[order, AREA].cumsum()
    return int(regions[order[running.searchsorted(running[-1] // 2)], PEAK])


def in_map_units(pixels: float) -> int:
    return min(round(pixels * STEP), FARTHEST) << DISTANCE_BITS


def blurs(radius: int, weights: Weights) -> list[tuple[int, int]]:
    """Return the axis and half-width of each box blur that smooths the distance map."""
    reach = max(_BLUR * (radius >> DISTANCE_BITS), STEP)  # Less would leave a rim's steps as peaks.
    halves = (round(reach / weight) for weight in weights)
    return [(axis, half) for axis, half in enumerate(halves) if half] * 2


def saddle_room(basins: int, depth: int) -> int:
    """Return a number of table rows that is enough for the saddles of most masks."""
    return basins * (10 if depth > 1 else 3) + 16


def _round_area(radius: int, weights: Weights, is_volume: bool) -> float:
    z, y, x = ((radius >> DISTANCE_BITS) / weight for weight in weights)
    return math.pi * y * x * (max(4 / 3 * z, 1) if is_volume else 1)


def are_thin(objects: np.ndarray, basins: np.ndarray, radius: int, spares_cut: bool) -> np.ndarray:
    """Tell of each object that `merge` gave whether it is too thin to be one of this radius."""
    least = _THINNEST * min(radius, 2 * radius_of(basins))  # All may be far longer than thick.
    is_cut = np.bincount(objects[1:], basins[:, ON_FRAME])[objects[1:]] > 0
    is_thick = basins[:, PEAK] >= np.where(is_cut & spares_cut, _OF_CUT * least, least)
    return np.bincount(objects[1:], is_thick)[1:] == 0


def are_small_discs(areas: np.ndarray, shapes: np.ndarray, radius: float) -> np.ndarray:
    """Tell which objects of a page are so round that they count beside those of this radius."""
    least = math.pi * max(_SMALLEST_DISC * radius, 2.5) ** 2
    return (ellipse_fits(areas, shapes) > _DISC_FIT) & (areas > least)


def merge(
    basins: np.ndarray,
    saddles: np.ndarray,
    radius: int,
    weights: Weights,
    is_volume: bool,
    is_blurred: bool = False,
) -> np.ndarray:
    """Merge basins into objects, and return each basin's object, after a 0 for the background.

    A volume from a microscope `is_blurred`.
    """
    dip = radius * (_DIP_IN_STACKS if is_volume and is_blurred else DIP)
    least = LEAST_PART * _round_area(radius, weights, is_volume)
    loops.merge_basins(basins, saddles, dip, least, objects := np.empty(len(basins) + 1, np.int32))
    return objects
