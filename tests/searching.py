"""The search alone, on a given histogram, and plain references for what it finds."""

import numpy as np

from gpuseg.compute import search
from gpuseg.compute.slots import HISTOGRAM, SOLUTION, Slots
from gpuseg.cpu.queue import HostQueue
from gpuseg.method.planes import OWN_LEVELS


def solve(counts, options):
    queue = HostQueue()
    slots = Slots(queue, 1)
    queue.put(counts.astype(np.int64), queue.clear(slots.histograms, HISTOGRAM.size))
    for launch in search.launches(queue, slots, 1, options, OWN_LEVELS):
        launch()
    return search.unpack(slots.host_solutions[: SOLUTION.size], options.classes)[0]


def robust_scores(counts, s, t):
    """The score of each chain, given as a row of `s` and of `t`; NaN if a class is empty."""
    moments = []
    for weight in 1, np.arange(256)[:, None], np.arange(256):
        table = (counts * weight).cumsum(axis=0).cumsum(axis=1)
        moments.append(np.diff(table[s, t], prepend=0, append=table[-1, -1]))
    pixels, total = moments[0], counts.sum()
    with np.errstate(invalid="ignore"):
        a, b = (sums / pixels - sums[0].sum() / total for sums in moments[1:])
    return (pixels / total * (abs(a * b) + a * a / 16)).sum(axis=1)


def quantile_chains(counts, classes):
    """The s and the t of the optimisers' two starts, if no level holds a whole class's share."""
    s, t = (
        along.cumsum().searchsorted(np.arange(1, classes) * counts.sum() / classes)
        for along in (counts.sum(axis=1), counts.sum(axis=0))
    )
    return np.array([s, s]), np.array([np.full_like(t, counts.nonzero()[1].max()), t])


def has_spike(counts):
    levels, total = np.flatnonzero(counts).tolist(), counts.sum()
    for index, level in enumerate(levels):
        own = counts[level]
        near = [other for other in levels if 0 < abs(other - level) <= 24]
        beside = 2 + sum(counts[n] for n in levels[max(index - 1, 0) : index + 2] if n in near)
        if level in (levels[0], levels[-1]):
            gap = min((abs(other - level) for other in near), default=0)
            is_apart = gap >= 4 and any(abs(other - level) == gap + 1 for other in levels)
            fades = (min(counts[near], default=0) - 2) * 1024 <= min(own, total - own)
            towers = (is_apart and own > 16) or (fades and own > 8 * beside)
        else:
            towers = own > (beside + 4) * (16 if 2 * own > total else 2)
        if towers and own * 1000 >= total:
            return True
    return False
