"""The score of classes and of whole chains of threshold pairs.

A pair is the number `256 * s + t`, so that the smaller number wins a tie.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.cpu.search.tables import Tables
from gpuseg.method.criteria import centred, spread

INVALID = -1.0  # The score of a chain that leaves a class empty.


class Found(NamedTuple):
    score: float
    pairs: tuple[int, ...]
    evaluations: int


class Scorer:
    """Works on moments: arrays whose first axis is a quadrant's pixels and its centred sums."""

    def __init__(self, tables: Tables, criterion: str) -> None:
        self.tables = tables
        self.criterion = criterion
        self._sums = tables.sums.reshape(3, -1)
        self.pixels, self._grey, self._mean = map(float, self._sums[:, -1].tolist())

    def moments(self, pairs: np.ndarray) -> np.ndarray:
        moments = self._sums.take(pairs, axis=1).astype(np.float64)
        moments[1] = centred(moments[1], moments[0], self._grey, self.pixels)
        moments[2] = centred(moments[2], moments[0], self._mean, self.pixels)
        return moments

    def terms(self, pixels: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Each class's term. An empty class gives 0 / 0, a NaN, which `fmax` drops."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return spread(self.criterion, a, b) / pixels

    def top_terms(self, moments: np.ndarray) -> np.ndarray:
        """The terms of the classes above these quadrants."""
        return self.terms(self.pixels - moments[0], moments[1], moments[2])

    def chains(self, pairs: np.ndarray) -> np.ndarray:
        """The scores of non-decreasing chains, one in each column; NaN if a class is empty."""
        moments = self.moments(pairs)
        scores = self.top_terms(moments[:, -1])
        if len(pairs) > 1:
            for term in self.terms(*np.diff(moments, axis=1))[::-1]:
                scores += term
        return scores + self.terms(*moments[:, 0])

    def best_pair(self, pairs: np.ndarray) -> Found:
        """The best of these pairs for two classes."""
        scores = np.fmax(self.chains(pairs[None]), INVALID)
        top = scores.max()
        return Found(float(top), (int(pairs[scores == top].min()),), pairs.size)
