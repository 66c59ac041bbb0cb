"""The score of threshold pairs, as the searches see it."""

from typing import NamedTuple

import numpy as np

from gpuseg.cpu.tables import Tables
from gpuseg.criteria import Sums, class_term

INVALID = -1.0  # The score of a pair that leaves a class empty.


class Candidate(NamedTuple):
    score: float
    pair: int  # 256 * s + t, so that the smaller number wins a tie.


class ThresholdObjective:
    """Scores pairs, and points of the unit square spread over the occupied levels."""

    dimensions = 2

    def __init__(self, tables: Tables, criterion: str) -> None:
        self._criterion = criterion
        self._sums = tables.sums.reshape(3, -1)
        self._whole = self._sums[:, -1:].astype(np.float64)
        self._totals = Sums(*self._whole[:, 0].tolist())
        occupied = tables.occupied_greys, tables.occupied_means
        self._first = np.array([levels[0] for levels in occupied])
        self._span = np.array([levels[-1] - levels[0] + 1 for levels in occupied])
        self.evaluations = 0

    def score_pairs(self, pairs: np.ndarray) -> np.ndarray:
        self.evaluations += pairs.size
        low = self._sums.take(pairs, axis=1).astype(np.float64)
        both = Sums(*np.stack([low, self._whole - low], axis=1))
        with np.errstate(invalid="ignore"):
            terms = class_term(self._criterion, both, self._totals)
        # An empty class gives 0 / 0, which fmax drops.
        return np.fmax(terms[0] + terms[1], INVALID)

    def best_of(self, pairs: np.ndarray) -> Candidate:
        return best_candidate(self.score_pairs(pairs), pairs)

    def decode(self, points: np.ndarray) -> np.ndarray:
        levels = self._first + np.minimum((points * self._span).astype(np.int64), self._span - 1)
        return levels[:, 0] * 256 + levels[:, 1]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.score_pairs(self.decode(points))

    def safe_point(self) -> np.ndarray:
        """The darkest level against the rest: valid whenever any pair is."""
        return np.array([0.0, 1.0])


def best_candidate(scores: np.ndarray, pairs: np.ndarray) -> Candidate:
    top = scores.max()
    return Candidate(float(top), int(pairs[scores == top].min()))
