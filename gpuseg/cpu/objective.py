"""The score of threshold pairs, as the searches see it."""

import numpy as np

from gpuseg.cpu.score import Scorer


class ThresholdObjective:
    """Scores points of the unit square, spread over the occupied levels."""

    dimensions = 2

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        occupied = scorer.tables.occupied_greys, scorer.tables.occupied_means
        self._first = np.array([levels[0] for levels in occupied])
        self._span = np.array([levels[-1] - levels[0] + 1 for levels in occupied])

    def decode(self, points: np.ndarray) -> np.ndarray:
        levels = self._first + np.minimum((points * self._span).astype(np.int64), self._span - 1)
        return levels[:, 0] * 256 + levels[:, 1]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._scorer.chains(self.decode(points)[None])

    def safe_point(self) -> np.ndarray:
        """The darkest level against the rest: valid whenever any pair is."""
        return np.array([0.0, 1.0])
