"""Runs a budget's runs one after another: the twin of kernels/functions/optimize.cu."""

from collections.abc import Callable

import numpy as np

from gpuseg.cpu import optimisers
from gpuseg.cpu.functions.climber import Climber
from gpuseg.cpu.functions.narrowing import narrow_in_rounds
from gpuseg.optimisation.budget import Answer, Budget
from gpuseg.optimisation.problem import constrained_fitness

_BYTES_PER_GENE = 112  # The population, and NumPy's temporaries at their peak.
_BYTES_PER_TICK = 32


class ProblemObjective:
    """A problem as the optimisers see it."""

    def __init__(self, budget: Budget, progress: Callable[[float], object]) -> None:
        problem = budget.problem
        assert problem.value is not None
        self._value, self._violation = problem.value, problem.violation
        self._low, self._span, self._high = np.array(
            [problem.low, problem.span, problem.high], budget.dtype
        )
        self._whole = problem.whole if problem.whole.any() else None
        self._progress, self._done, self._total = progress, 0, budget.runs * budget.evaluations
        self.starts = np.empty((0, problem.dimensions), budget.dtype)

    def decode(self, points: np.ndarray) -> np.ndarray:
        x = self._low + self._span * points
        if self._whole is not None:
            np.floor(x, out=x, where=self._whole)
        return np.minimum(x, self._high, out=x)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        x = self.decode(points)
        value = self._value(x).astype(np.float64, copy=False)
        self._done += len(x)
        self._progress(self._done / self._total)
        return -value if self._violation is None else constrained_fitness(value, self._violation(x))

    def describe(self, point: np.ndarray, fitness: float) -> tuple[np.ndarray, float, float]:
        """The variables, the value and the violation."""
        x = self.decode(point[None])
        if self._violation is None:
            return x[0], -fitness, 0.0
        return x[0], self._value(x)[0], self._violation(x)[0]


def bytes_needed(budget: Budget) -> int:
    genes = budget.plan.population * budget.problem.dimensions
    return genes * _BYTES_PER_GENE + budget.ticks * budget.runs * _BYTES_PER_TICK


def solve(budget: Budget, progress: Callable[[float], object]) -> list[Answer]:
    objective = ProblemObjective(budget, progress)
    return [_solve_one(objective, budget, run) for run in range(budget.runs)]


def _solve_one(objective: ProblemObjective, budget: Budget, run: int) -> Answer:
    if budget.rounds:
        point, best, trace = narrow_in_rounds(objective, budget, run)
    else:
        search = optimisers.run(objective, budget.plan, run, budget.traced)
        point, best = search.points[search.fitness.argmax()], search.fitness.max()
        trace = search.trace
    climber = Climber(point, best)
    polished = []
    for done in range(0, budget.polish, budget.polish_per_tick):
        climber.climb(objective, min(budget.polish_per_tick, budget.polish - done))
        polished.append(climber.fitness)
    trace = np.concatenate([trace, polished]) if budget.traced else trace
    return Answer(*objective.describe(climber.point, climber.fitness), trace)
