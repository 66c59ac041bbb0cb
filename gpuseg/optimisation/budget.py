"""How a run's budget is spent: on a search, in rounds if it narrows, and then on polish."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuseg.errors import UsageError
from gpuseg.optimisation import MIXED_EVALUATIONS
from gpuseg.optimisation.problem import Problem
from gpuseg.optimisation.registry import Optimiser, Plan

EVALUATIONS_PER_DIMENSION = 5000
MIXED_POPULATION = 128
ROUND_GENERATIONS = 12  # And 3 more for each variable.
REFINEMENTS_PER_DIMENSION = 8
MAX_GENERATIONS = 1 << 30
_POLISH_TICKS = 256


@dataclass(frozen=True)
class Budget:
    problem: Problem
    plan: Plan
    runs: int
    dtype: np.dtype
    rounds: int  # Of `plan` and `refinements` each, in narrowing windows; 0 for a plain search.
    refinements: int
    polish: int  # Evaluations.
    traced: bool

    @property
    def search_evaluations(self) -> int:
        return (self.plan.evaluations + self.refinements) * max(self.rounds, 1)

    @property
    def evaluations(self) -> int:
        """Count a run's evaluations. With constraints, one more separates value from violation."""
        return self.search_evaluations + self.polish + self.problem.constrained

    @property
    def search_ticks(self) -> int:
        """Count the search's entries in the trace: one for each round, or else each generation."""
        return self.rounds or self.plan.generations + 1

    @property
    def polish_per_tick(self) -> int:
        return self.polish // _POLISH_TICKS + 1

    @property
    def ticks(self) -> int:
        return self.search_ticks + -(-self.polish // self.polish_per_tick) if self.traced else 0

    @property
    def macros(self) -> tuple[str, ...]:
        """Return the macros with which kernels/functions/optimize.cu is compiled."""
        name = "user" if self.problem.source else self.problem.name
        return (
            *self.plan.optimiser.macros,
            f"PROBLEM={name.title().replace('-', '')}",
            f"DIMENSION_COUNT={self.problem.dimensions}",
            f"REAL={'double' if self.dtype == np.float64 else 'float'}",
            f"CONSTRAINED_PROBLEM={self.problem.constrained:d}",
            f"NARROWING={self.rounds > 0:d}",
        )

    def too_large(self, needed: int, free: int, memory: str) -> UsageError:
        return UsageError(
            f"a population of {self.plan.population} in {self.problem.dimensions} dimensions"
            f"{', with its history,' * self.traced} needs {needed / 1e6:,.0f} MB of {memory}, "
            f"and {free / 1e6:,.0f} MB are free"
        )

    def evaluations_at_ticks(self) -> np.ndarray:
        steps = np.arange(self.search_ticks)
        if self.rounds:
            search = (steps + 1) * (self.plan.evaluations + self.refinements)
        else:
            search = self.plan.population + steps * self.plan.breeders
        polish = np.arange(1, self.ticks - self.search_ticks + 1) * self.polish_per_tick
        return np.concatenate([search, search[-1] + np.minimum(polish, self.polish)])


class Answer(NamedTuple):
    """What a back end gives for each run."""

    x: np.ndarray
    value: float
    violation: float
    trace: np.ndarray  # The best fitness up to each tick.


def default_evaluations(problem: Problem) -> int:
    plain = EVALUATIONS_PER_DIMENSION * problem.dimensions
    return max(plain, MIXED_EVALUATIONS) if problem.mixed else plain


def make_budget(
    problem: Problem,
    optimiser: Optimiser,
    *,
    population: int | None,
    evaluations: int,
    polish_share: float,
    topology: str | None,
    seed: int,
    runs: int,
    precision: str,
    traced: bool,
) -> Budget:
    budget = evaluations - problem.constrained
    for_search = max(budget - int(budget * polish_share), 1)
    narrowing = optimiser.genetic and problem.mixed and polish_share < 1
    if population is None or polish_share == 1:
        population = min(MIXED_POPULATION if narrowing else optimiser.population, for_search)
    if population > min(for_search, budget):
        after = f", of which polish leaves {for_search}" if polish_share else ""
        raise UsageError(
            f"a population of {population} needs more than {evaluations} evaluations{after}"
        )

    breeders = optimiser.breeders(population)
    generations = (for_search - population) // breeders
    rounds = refinements = 0
    if narrowing:
        wanted = (ROUND_GENERATIONS + 3 * problem.dimensions) * optimiser.cells_per_child
        generations = min(generations, wanted)
        spent = population + generations * breeders
        refinements = min(REFINEMENTS_PER_DIMENSION * problem.dimensions, for_search - spent)
        rounds = for_search // (spent + refinements)
    if max(generations, rounds) > MAX_GENERATIONS:
        raise UsageError(f"{evaluations} evaluations are too many for {population} individuals")

    plan = Plan(optimiser, population, generations, seed, topology)
    left = budget - (plan.evaluations + refinements) * max(rounds, 1)
    polish = left if polish_share else 0
    return Budget(problem, plan, runs, np.dtype(precision), rounds, refinements, polish, traced)
