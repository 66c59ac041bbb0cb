"""Adaptive resolution for mixed-integer problems: the twin of kernels/functions/narrowing.cuh."""

import dataclasses

import numpy as np

from gpuseg.cpu import optimisers
from gpuseg.cpu.functions.climber import Climber
from gpuseg.cpu.optimisers.population import confine
from gpuseg.cpu.optimisers.random import Random
from gpuseg.optimisation.budget import Budget
from gpuseg.optimisation.problem import Problem

BINS = 16
LEAST_INTEGERS = 3
NARROWEST = 2.0**-20
REFINING_RADIUS = 2.0**-6
LEAST_GAIN = 1e-4
PATIENCE = 2
ROUND_STRIDE = 0xD1B54A32D192ED03


class _Window:
    """A box within the unit cube, as an objective over a unit cube of its own."""

    def __init__(self, objective: optimisers.Objective, problem: Problem) -> None:
        self._objective = objective
        self.starts = objective.starts
        self.low = np.zeros(self.starts.shape[1], self.starts.dtype)
        self.width = self.low + 1
        self._integers = np.flatnonzero(problem.whole)
        self._values = problem.span[self._integers].astype(self.low.dtype)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._objective(self.outside(points))

    def outside(self, points: np.ndarray) -> np.ndarray:
        return np.minimum(self.low + self.width * points, 1)

    def narrow(self, points: np.ndarray, elite: np.ndarray) -> None:
        bins = np.minimum((points * BINS).astype(np.intp), BINS - 1)
        counts = np.bincount((bins + BINS * np.arange(len(elite))).ravel(), None, BINS * len(elite))
        filled = len(points) ** 2 / (counts * counts).reshape(-1, BINS).sum(axis=1)
        least = np.full_like(elite, NARROWEST)
        least[self._integers] = LEAST_INTEGERS / self._values
        self.width = confine(self.width * (filled / BINS).astype(elite.dtype), least, 1)
        self.low = confine(elite - self.width * 0.5, 0, 1 - self.width)
        self.starts = confine((elite - self.low) / self.width, 0, 1)[None]

    def hold_integers_beside(self, best: np.ndarray, bits: int) -> None:
        if not len(self._integers):
            return
        last = self._values - 1
        held = np.minimum(np.floor(best[self._integers] * self._values), last)
        moved = (bits >> 32) * len(held) >> 32
        held[moved] += 1 if held[moved] == 0 or (bits & 1 and held[moved] < last[moved]) else -1
        self.low[self._integers] = np.minimum(held, last) / self._values
        self.width[self._integers] = 1 / self._values


def narrow_in_rounds(
    objective: optimisers.Objective, budget: Budget, run: int
) -> tuple[np.ndarray, float, np.ndarray]:
    """The best point, its fitness, and the best fitness after each round."""
    window = _Window(objective, budget.problem)
    best, best_fitness = window.low, -np.inf
    last_fitness, stalled = -np.inf, 0
    trace = []
    for number in range(budget.rounds):
        seed = (budget.plan.seed + number * ROUND_STRIDE) % 2**64
        search = optimisers.run(window, dataclasses.replace(budget.plan, seed=seed), run)
        fitness = search.fitness
        climber = Climber(search.points[fitness.argmax()], fitness.max(), REFINING_RADIUS)
        climber.climb(window, budget.refinements)
        elite, reached = window.outside(climber.point), float(climber.fitness)
        if reached > best_fitness or number == 0:
            best, best_fitness = elite, reached
        if budget.traced:
            trace.append(best_fitness)

        stalled = 0 if reached - last_fitness > LEAST_GAIN * abs(reached) else stalled + 1
        last_fitness = reached
        if stalled < PATIENCE:
            window.narrow(search.points, elite)
        else:
            window, last_fitness, stalled = _Window(objective, budget.problem), -np.inf, 0
            bits = int(Random(seed, run, 0).bits(np.array([budget.plan.population]), 0)[0])
            if (bits >> 1) % 4:
                window.hold_integers_beside(best, bits)
    return best, best_fitness, np.array(trace)
