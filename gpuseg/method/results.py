"""What a segmentation found: first in levels and counts, then in the user's units."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuseg.method.criteria import gap_of, score_of
from gpuseg.method.notes import Code, Note, Notes, in_order
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import OWN_LEVELS, edge
from gpuseg.method.values import Pair

STAGES = ("upload", "prepare", "histogram", "search", "label", "download")

# Chains of pairs whose scores differ by less than this share count as equal. Rounding alone
# parts them, as when the same classes come in another order.
TIE = 2.0**-46

# Otsu's method cuts a single hump near its middle, and explains about 2/pi of its variance.
HUMP_SEPARABILITY = 0.70
HUMP_SMALLER_SHARE = 0.28


class Cut(NamedTuple):
    """A threshold pair in levels, and the sums over the pixels that are not above it."""

    pixels: int
    grey: int
    mean: int
    s: int  # With -1, every pixel is above it.
    t: int


class Solution(NamedTuple):
    """A back end's answer for one slot; `Solution` in kernels/search/solution.cuh."""

    low: float  # The range that was cut into levels.
    high: float
    pixels: int  # Sums over every counted pixel.
    grey: int
    mean: int
    mean_squares: int
    levels: int  # How many distinct levels there are,
    lowest: int  # and the first of them.
    evaluations: int
    optimum: float  # The exact search's sum of terms, for `score_of`; negative if it did not run.
    score: float  # That of the cuts, likewise,
    between: float  # and the variance of the window means between their classes, times pixels**3.
    spike: int  # Whether one of the counts towers over its neighbours.
    matched: int  # Bit i is set if a pixel has ignored value i.
    counts: bytes  # An int64 for each level of the input; with preparation, of a sample of it.
    cuts: tuple[Cut, ...]  # One fewer than the classes.

    @staticmethod
    def empty() -> "Solution":
        """Return the solution for two classes where no pixel was counted."""
        return Solution(
            *OWN_LEVELS, 0, 0, 0, 0, 0, 0, 0, -1, 0, 0, 0, 0, b"", (Cut(0, 0, 0, 0, 0),)
        )

    @property
    def level_counts(self) -> np.ndarray:
        return np.frombuffer(self.counts, np.int64)

    def class_pixels(self) -> list[int]:
        counts, below = [], 0
        for cut in self.cuts:
            counts.append(cut.pixels - below)
            below = cut.pixels
        return [*counts, self.pixels - below]

    def object_pixels(self, options: Options) -> int:
        return self.pixels - self.class_pixels()[options.background_class]


_BEYOND_NOISE = Note(Code.REPAIR, "the threshold fell within the noise, so it is moved beyond that")
_MUCH_DROPPED = 0.25  # Bleed-through and specks are seldom more; lost words and cells may be.
FILLED = MAX_CLASSES  # Where the pixels of filled holes are counted.


class Trace(NamedTuple):
    """How an optimiser fared, before the polish."""

    scores: Any  # The best so far after each generation.
    pairs: Any  # The last population in levels, of shape (individuals, classes - 1, 2).


class Details(NamedTuple):
    """What a picture of the search needs."""

    solution: Solution
    histogram: Any  # Counts [g, m].
    trace: Trace | None


class Threshold(NamedTuple):
    """A pixel is above the threshold if its grey value or its window's mean is."""

    grey: float
    mean: float


@dataclass
class Summary:
    """Everything that is known about a segmented image, but for its labels."""

    status: str
    notes: Notes
    thresholds: tuple[Threshold, ...]
    score: float
    separability: float
    fractions: tuple[float, ...]
    range: Pair
    evaluations: int
    gap: float | None  # 1 - score / optimum, with `verify`.
    preparation: Mapping[str, Any] | None
    left_out: int
    dropped: float = field(default=0.0, kw_only=True)  # The objects' share that clean-up removed.


@dataclass(frozen=True)
class Result:
    """What `gpuseg.segment()` returns; docs/python.md describes each field."""

    status: str
    message: str
    thresholds: tuple[Threshold, ...]
    score: float
    separability: float
    fractions: tuple[float, ...]
    range: Pair
    evaluations: int
    gap: float | None
    preparation: Mapping[str, Any] | None
    left_out: int
    dropped: float = field(default=0.0, kw_only=True)
    labels: Any
    device: str
    timings: Mapping[str, float]
    objects: Any = None
    measurements: Mapping[str, Any] | None = None
    pore_sizes: Mapping[str, Any] | None = None


def dropped_notes(dropped: float, options: Options) -> Notes:
    """Return a warning if clean-up removed a suspiciously large share of the objects."""
    if dropped < _MUCH_DROPPED or options.rules.speck_share:  # On bare glass, all is specks.
        return ()
    limits = {"--min-edge 0": options.min_edge, "--min-size 0": options.min_size}
    remedy = " ".join(flag for flag, limit in limits.items() if limit)
    text = f"clean-up removed {dropped:.0%} of the objects' pixels: to keep them, try {remedy}"
    return (Note(Code.DROPPED, text),)


def left_out_notes(left_out: int, area: int) -> Notes:
    return (Note(Code.LEFT_OUT, f"{left_out} of {area} pixels left out"),) if left_out else ()


def noting(summary: Summary, *notes: Note) -> Summary:
    """Return the summary with these notes too."""
    return replace(summary, notes=in_order(*notes, *summary.notes)) if notes else summary


def summarise(solution: Solution, options: Options, area: int) -> Summary:
    """Put a solution for `area` pixels, those left out included, into the input's units."""
    fractions, score, separability = _measure_classes(solution, options)
    value_range = (solution.low, solution.high)
    own_levels = value_range == OWN_LEVELS
    status, notes = "ok", [*dict.fromkeys(options.repair_notes)]
    thresholds: list[Threshold] = []
    if options.is_noise and max(fractions) == 1:
        status = "constant"
        notes.append(Note(Code.CONSTANT, "only noise, so no threshold"))
    elif options.threshold is not None:
        thresholds = [Threshold(*map(_whole_as_int, pair)) for pair in options.threshold]
        notes += [_BEYOND_NOISE] * options.is_noise
    elif solution.levels < 2:
        status = "constant"
        text = "only one level, so no threshold" if solution.levels else "nothing to segment"
        notes.append(Note(Code.CONSTANT, text))
    elif solution.levels < options.classes:
        status = "error"
        text = f"only {solution.levels} distinct levels, too few for {options.classes} classes"
        notes.append(Note(Code.CAUSE, text))
    else:
        value = int if own_levels else partial(edge, value_range)
        thresholds = [Threshold(value(cut.s), value(cut.t)) for cut in solution.cuts]
        one_hump = separability < HUMP_SEPARABILITY and min(fractions) > HUMP_SMALLER_SHARE
        if one_hump and options.classes == 2 and solution.levels > 2:
            text = f"no two classes stand out (separability {separability:.2f})"
            notes.append(Note(Code.ONE_HUMP, f"{text}: the mask may only split noise"))
    notes += left_out_notes(area - solution.pixels, area)
    shown_range = (0, 255) if own_levels and options.range is None else value_range
    gap = _gap(solution, options) if options.verify and status == "ok" else None
    found = tuple(thresholds), score, separability, fractions, shown_range, solution.evaluations
    return Summary(status, tuple(notes), *found, gap, None, area - solution.pixels)


def _measure_classes(
    solution: Solution, options: Options
) -> tuple[tuple[float, ...], float, float]:
    """Return the fractions, the score and the separability."""
    if not solution.pixels:
        return (0.0,) * (len(solution.cuts) + 1), 0.0, 0.0
    fractions = tuple([pixels / solution.pixels for pixels in solution.class_pixels()])
    variance = solution.mean_squares * solution.pixels - solution.mean**2
    separability = min(1.0, solution.between / solution.pixels / variance) if variance else 0.0
    score = score_of(solution.score, solution.pixels, options.criterion, options.window)
    return fractions, score, separability


def _gap(solution: Solution, options: Options) -> float | None:
    if solution.levels < options.classes:
        return None
    # Two levels are split between them whatever the search.
    if solution.levels == 2 and options.threshold is None:
        return 0.0
    return gap_to(solution.optimum, solution.score, solution.pixels, options)


def gap_to(optimum: float, found: float, pixels: int, options: Options) -> float:
    """Return the gap between two sums of terms, which is 0 if only rounding parts them."""
    if optimum <= 0 or 1 - found / optimum <= options.classes * TIE:
        return 0.0
    return gap_of(found, optimum, pixels, options.criterion)


def _whole_as_int(value: float) -> float:
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
