"""Tells a page's ink from the marks of the paper itself, by how steep their edges are.

Grain, stains and bleed-through fill the low end of a histogram of edges, and thin out upwards. Each
ink makes a hump of its own. What lies above the emptiest place between the two is ink.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.method.preparation import EDGE_BINS, EDGE_SHIFT, FAINTEST_EDGE, Statistics

# Edges are in shares of the typical ink's, from here on.
_LEVELS = np.arange(4, 61) / 50
_LAST_PARTING = int(_LEVELS.searchsorted(0.84))
_WINDOW = 0.08  # Marks are counted this far to each side of a level, or a third of the level.
_STRONG = 0.7  # Counts are in shares of the marks above this.
_RISE = 3  # A hump has this many times the marks of the hollow below it.
_FEW = 0.002  # A level with so few more marks is just as empty.
_BLURRED = 0.84  # Of the strong ink's sharpness. Red ink has 0.9 and more, a ghost 0.6 to 0.85.
_SHARP = 0.72  # What makes this share of its rise within one cell is sharp, whatever else is.
_MOST_GHOST = 2  # Times the strong marks. More are no ghost of them, but the page's own text.
_IN_GRAIN = 0.6  # A quantile of the grain that lies just beyond its commonest edge.

_BOUNDS = np.arange(EDGE_BINS + 1) << EDGE_SHIFT
_CENTRES = _BOUNDS[:-1] + 2.0 ** (EDGE_SHIFT - 1)
_REACHES = np.minimum(_WINDOW, _LEVELS / 3)


class Ink(NamedTuple):
    typical: float  # The edge of most ink,
    least: float  # and the share of that above which a mark is ink.
    stands_out: bool  # False if the marks only thin out, with no hump.
    usual: float  # The share that the page's commonest marks have.


class _Marks:
    def __init__(self, statistics: Statistics) -> None:
        edges = statistics.edges
        # Cubes give the ink the weight, even where the paper's marks are a thousand times more.
        weight = (edges[0] * _CENTRES**3).cumsum()
        self.typical = float(_CENTRES[weight.searchsorted(weight[-1] / 2)])
        self._running = np.zeros((3, EDGE_BINS + 1))
        edges.cumsum(axis=1, out=self._running[:, 1:])
        around = self._below(_LEVELS + _REACHES) - self._below(_LEVELS - _REACHES)
        self._strong = max(self._running[0, -1] - self._below(_STRONG), 1)
        self.counts: list[float] = (around * _WINDOW / _REACHES / self._strong).tolist()
        # Below the grain it is empty too, but that parts nothing.
        lowest = max(_grain_edge(statistics.grain), FAINTEST_EDGE)
        if statistics.grain.sum() < _FEW * self._running[0, -1]:  # Hardly any ink is strong.
            lowest = max(lowest, _grain_edge(edges[0]))
        self.first = min(int(_LEVELS.searchsorted(lowest / self.typical)), _LAST_PARTING - 1)

    def _below(self, level: np.ndarray | float, row: int = 0) -> np.ndarray:
        return np.interp(level * self.typical, _BOUNDS, self._running[row])

    def are_ghosts(self, first: int, last: int) -> bool:
        """Tell whether the marks between these levels are blurred, like text showing through."""
        bounds = np.array([_LEVELS[first], _LEVELS[last], 0.8, np.inf])
        marks, steps, spans = (np.diff(self._below(bounds, row)) for row in range(3))
        own, _, strong = steps / np.maximum(spans, 1)
        return bool(own < min(_BLURRED * strong, _SHARP) and marks[0] < _MOST_GHOST * self._strong)


def _grain_edge(counts: np.ndarray) -> int:
    running = counts.cumsum()
    return int(_BOUNDS[1 + running.searchsorted(_IN_GRAIN * running[-1])])


def find_ink(statistics: Statistics) -> Ink:
    """Find how steep a mark's edge must be to count as ink."""
    marks = _Marks(statistics)
    counts, first = marks.counts, marks.first
    parting = min(range(first, _LAST_PARTING), key=counts.__getitem__)
    for level in range(parting - 1, first - 1, -1):
        is_hollow = counts[level] <= min(counts[max(level - 1, first) : level + 2])
        if is_hollow and max(counts[level:parting]) >= _RISE * counts[level] + 4 * _FEW:
            if marks.are_ghosts(level, parting):  # The hump is the other side's text.
                break
            parting = level
    stands_out = _LEVELS[parting] < _STRONG or max(counts[parting:]) >= 2 * counts[parting] + _FEW
    least = parting
    while least > first and counts[least - 1] <= counts[parting] + _FEW:
        least -= 1
    usual = _grain_edge(statistics.edges[0]) / marks.typical
    return Ink(marks.typical, float(_LEVELS[least]), bool(stands_out), usual)
