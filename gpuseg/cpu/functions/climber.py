"""The coordinate search of MTS (Tseng and Chen): the twin of kernels/functions/climber.cuh."""

import numpy as np

from gpuseg.cpu.optimisers import Objective

WIDEST = 0.4


class Climber:
    """Tries -radius, then +radius / 2, on each axis, and halves it after a sweep with no gain."""

    def __init__(self, point: np.ndarray, fitness: float, radius: float = WIDEST) -> None:
        self.point, self.fitness = point.copy(), fitness
        self._radius = radius
        self._narrowest = 1e-15 if point.dtype == np.float64 else 1e-8
        self._axis = 0
        self._upward = self._gained = False

    def climb(self, objective: Objective, evaluations: int) -> None:
        point, real = self.point, self.point.dtype.type
        for _ in range(evaluations):
            before = point[self._axis]
            step = real(self._radius / 2 if self._upward else -self._radius)
            point[self._axis] = min(max(before + step, 0), 1)
            fitness = objective(point[None])[0]
            better = fitness > self.fitness
            if better:
                self.fitness, self._gained = fitness, True
            else:
                point[self._axis] = before
            self._upward = not (better or self._upward)
            if not self._upward:
                self._next_axis()

    def _next_axis(self) -> None:
        self._axis = (self._axis + 1) % len(self.point)
        if self._axis == 0:
            if not self._gained:
                self._radius = self._radius / 2 if self._radius / 2 >= self._narrowest else WIDEST
            self._gained = False
