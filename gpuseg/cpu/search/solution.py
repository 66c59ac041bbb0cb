"""Settles a slot's thresholds: the user's, a special case, or the result of the search."""

import numpy as np

from gpuseg.cpu.search.exact import exact
from gpuseg.cpu.search.heuristic import search
from gpuseg.cpu.search.score import INVALID, Scorer
from gpuseg.cpu.search.tables import Tables
from gpuseg.method.options import Options
from gpuseg.method.planes import constant_cut, edge, given_thresholds
from gpuseg.method.results import Cut, Solution, Trace
from gpuseg.method.suspicion import has_spike
from gpuseg.method.values import Pair


def conclude(
    histogram: np.ndarray,
    value_range: Pair,
    options: Options,
    sampled: np.ndarray | None = None,
    matched: int = 0,
) -> tuple[Solution, Trace | None]:
    """`sampled` and `matched` are those of the `Tally` in kernels/pixels/tally.cuh."""
    tables, classes = Tables(histogram), options.classes
    levels = len(tables.occupied_greys)
    lowest = int(tables.occupied_greys[0]) if levels else 0
    scorer = Scorer(tables, options.criterion)
    given = given_thresholds(options, value_range)
    searched = given is None and levels >= max(classes, 3)
    best = trace = None
    if (options.verify and levels >= classes) or (searched and options.search == "exact"):
        best = exact(scorer, classes)

    evaluations = 0
    if given is not None:
        edges = edge(value_range, np.arange(255))
        pairs = [
            (-1, -1) if min(pair) < value_range[0] else edges.searchsorted(pair).tolist()
            for pair in given
        ]
    elif searched:
        if best is not None and options.search == "exact":
            found = best
        else:
            found, trace = search(scorer, options)
        pairs, evaluations = [divmod(pair, 256) for pair in found.pairs], found.evaluations
    elif levels == classes:
        # Two levels. The smallest t that keeps every pixel of the lower one in the low class.
        pairs = [(lowest, int(np.flatnonzero(histogram[lowest])[-1]))]
    else:
        to_top = levels < 2 and lowest > constant_cut(options, value_range)
        pairs = [(-1, -1) if to_top else (255, 255)] * (classes - 1)

    whole = _cut(tables, 255, 255)
    counts = np.diff(tables.sums[0, :, -1], prepend=0) if sampled is None else sampled
    solution = Solution(
        low=value_range[0],
        high=value_range[1],
        pixels=whole.pixels,
        grey=whole.grey,
        mean=whole.mean,
        mean_squares=tables.mean_squares,
        levels=levels,
        lowest=lowest,
        evaluations=evaluations,
        optimum=INVALID if best is None else best.score,
        spike=has_spike(counts),
        matched=matched,
        counts=counts.tobytes(),
        cuts=tuple(_cut(tables, s, t) for s, t in pairs),
    )
    return solution, trace


def _cut(tables: Tables, s: int, t: int) -> Cut:
    pixels, grey, mean = (0, 0, 0) if s < 0 else tables.sums[:, s, t].tolist()
    return Cut(pixels, grey, mean, s, t)
