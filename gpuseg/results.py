"""What a segmentation found: first in levels and counts, then in the user's units."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpuseg.criteria import Sums, class_term
from gpuseg.options import Options, Pair
from gpuseg.planes import OWN_LEVELS, edge

STAGES = ("upload", "prepare", "histogram", "search", "label", "download")

# Otsu's method cuts a single hump near its middle, and explains about 2/pi of its variance.
_HUMP_SEPARABILITY = 0.70
_HUMP_SMALLER_SHARE = 0.25


class Solution(NamedTuple):
    """A back end's answer for one slot; `Solution` in kernels/solution.cuh, field for field."""

    low: float  # The range that was cut into levels.
    high: float
    low_pixels: int  # Sums over class 0.
    low_grey: int
    low_mean: int
    pixels: int  # Sums over every counted pixel.
    grey: int
    mean: int
    mean_squares: int
    s: int  # The threshold, in levels; -1 puts every pixel in class 1.
    t: int
    levels: int  # How many distinct levels there are,
    lowest: int  # and the first of them.
    evaluations: int


class Threshold(NamedTuple):
    """A pixel is above the threshold if its grey value or its window's mean is."""

    grey: float
    mean: float


@dataclass(frozen=True)
class Summary:
    """Everything that is known about a segmented image, but for its labels."""

    status: str
    message: str
    thresholds: tuple[Threshold, ...]
    score: float
    separability: float
    fractions: tuple[float, ...]
    range: Pair
    evaluations: int


@dataclass(frozen=True)
class Result(Summary):
    """What `gpuseg.segment()` returns; docs/python.md describes each field."""

    labels: Any
    device: str
    timings: Mapping[str, float]


def summarise(solution: Solution, options: Options, area: int) -> Summary:
    """Put a solution for `area` pixels, those left out included, into the input's units."""
    whole = Sums(float(solution.pixels), float(solution.grey), float(solution.mean))
    low = Sums(float(solution.low_pixels), float(solution.low_grey), float(solution.low_mean))
    high = Sums(whole.pixels - low.pixels, whole.grey - low.grey, whole.mean - low.mean)
    fractions = (low.pixels / whole.pixels, high.pixels / whole.pixels) if whole.pixels else (0, 0)

    def score(criterion: str) -> float:
        if not (low.pixels and high.pixels):
            return 0.0
        terms = class_term(criterion, low, whole) + class_term(criterion, high, whole)
        return terms / whole.pixels**3

    spread = solution.mean_squares * solution.pixels - solution.mean**2
    separability = min(1.0, score("mean") * whole.pixels**2 / spread) if spread else 0.0

    value_range = (solution.low, solution.high)
    own_levels = value_range == OWN_LEVELS
    status, notes = "ok", []
    thresholds: tuple[Threshold, ...] = ()
    if options.threshold is not None:
        thresholds = tuple(Threshold(*map(_plain, pair)) for pair in options.threshold)
    elif solution.levels < 2:
        status = "constant"
        notes.append("only one level, so no threshold" if solution.levels else "nothing to segment")
    else:
        grey, mean = solution.s, solution.t
        if own_levels:
            thresholds = (Threshold(grey, mean),)
        else:
            thresholds = (Threshold(edge(value_range, grey), edge(value_range, mean)),)
        one_hump = separability < _HUMP_SEPARABILITY and min(fractions) > _HUMP_SMALLER_SHARE
        if one_hump and solution.levels > 2:
            notes.append(
                f"no two classes stand out (separability {separability:.2f}): "
                "the mask may only split noise"
            )
    if solution.pixels < area:
        notes.append(f"{area - solution.pixels} of {area} pixels left out")
    return Summary(
        status,
        "; ".join(notes),
        thresholds,
        score(options.criterion),
        separability,
        fractions,
        (0, 255) if own_levels and options.range is None else value_range,
        solution.evaluations,
    )


def _plain(value: float) -> float:
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
