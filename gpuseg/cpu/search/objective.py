"""Chains of threshold pairs as an optimiser sees them: points of the unit cube.

The first half of a point's genes are the s of its pairs, in any order, and the second half the t.
Each gene is spread evenly over the levels that occur on its axis.
"""

import numpy as np

from gpuseg.cpu.search.score import Scorer


class ThresholdObjective:
    def __init__(self, scorer: Scorer, classes: int) -> None:
        self._scorer, self._pairs = scorer, classes - 1
        greys, means = scorer.tables.occupied_greys, scorer.tables.occupied_means
        self._counts = np.repeat([len(greys), len(means)], self._pairs).astype(np.float64)
        # A gene of exactly 1 lands on the repeated last entry.
        self._s, self._t = np.append(greys, greys[-1]) * 256, np.append(means, means[-1])
        self.starts = (self._quantile_ranks(classes) + 0.5) / self._counts

    def _quantile_ranks(self, classes: int) -> np.ndarray:
        """Two chains. The first cuts only g, at distinct levels, so it is valid if any chain is."""
        tables = self._scorer.tables
        greys, means, pixels = tables.occupied_greys, tables.occupied_means, tables.sums[0]
        shares = np.arange(1, classes) * pixels[-1, -1]
        s = np.searchsorted(pixels[greys, -1] * classes, shares).tolist()
        t = np.searchsorted(pixels[-1, means] * classes, shares).tolist()
        for j in range(self._pairs):
            s[j] = min(max(s[j], s[j - 1] + 1 if j else 0), len(greys) - classes + j)
        return np.array([s + [len(means) - 1] * self._pairs, s + t])

    def decode(self, points: np.ndarray) -> np.ndarray:
        """A chain in each column."""
        ranks = (points * self._counts).astype(np.intp).reshape(-1, 2, self._pairs)
        if self._pairs > 1:
            ranks.sort()
        return self._s.take(ranks[:, 0].T) + self._t.take(ranks[:, 1].T)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._scorer.chains(self.decode(points))
