"""How a run's budget is spent: on a search, in rounds if it narrows, and then on polish."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuseg.errors import UsageError
from gpuseg.optimisation.problem import Problem
from gpuseg.optimisation.registry import Plan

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
