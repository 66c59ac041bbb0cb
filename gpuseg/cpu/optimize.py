"""Runs a job's runs one after another: the twin of kernels/optimize.cu."""

from collections.abc import Callable

import numpy as np

from gpuseg.cpu import optimisers
from gpuseg.cpu.climber import Climber
from gpuseg.cpu.narrowing import narrow_in_rounds
from gpuseg.problems.job import Answer, Job
from gpuseg.problems.problem import constrained_fitness

_BYTES_PER_GENE = 112  # The population, and NumPy's temporaries at their peak.
_BYTES_PER_TICK = 32


class ProblemObjective:
    """A problem as the optimisers see it."""

    def __init__(self, job: Job, progress: Callable[[float], object]) -> None:
        problem = job.problem
        assert problem.value is not None
        self._value, self._violation = problem.value, problem.violation
        self._low, self._span, self._high = np.array(
            [problem.low, problem.span, problem.high], job.dtype
        )
        self._whole = problem.whole if problem.whole.any() else None
        self._progress, self._done, self._total = progress, 0, job.runs * job.evaluations
        self.starts = np.empty((0, problem.dimensions), job.dtype)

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


def bytes_needed(job: Job) -> int:
    genes = job.plan.population * job.problem.dimensions
    return genes * _BYTES_PER_GENE + job.ticks * job.runs * _BYTES_PER_TICK


def solve(job: Job, progress: Callable[[float], object]) -> list[Answer]:
    objective = ProblemObjective(job, progress)
    return [_solve_one(objective, job, run) for run in range(job.runs)]


def _solve_one(objective: ProblemObjective, job: Job, run: int) -> Answer:
    if job.rounds:
        point, best, trace = narrow_in_rounds(objective, job, run)
    else:
        points, fitness, trace = optimisers.run(objective, job.plan, run, job.traced)
        point, best = points[fitness.argmax()], fitness.max()
    climber = Climber(point, best)
    polished = []
    for done in range(0, job.polish, job.polish_per_tick):
        climber.climb(objective, min(job.polish_per_tick, job.polish - done))
        polished.append(climber.fitness)
    trace = np.concatenate([trace, polished]) if job.traced else trace
    return Answer(*objective.describe(climber.point, climber.fitness), trace)
