"""What `gpuseg.optimize()` returns."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Run:
    """One independent run. `violation` is 0 if `x` is feasible."""

    best: float
    x: np.ndarray
    evaluations: int
    violation: float
    # If asked for: rows of (evaluations so far, best value), NaN until a point is feasible.
    history: np.ndarray | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Optimum:
    """The best run's `best`, `x`, `evaluations` and `violation`, and all the `runs`."""

    best: float
    x: np.ndarray
    evaluations: int
    violation: float
    runs: tuple[Run, ...] = field(repr=False)
    problem: str
    search: str
    population: int
    seed: int
    device: str  # "cpu" or "cuda"
    device_description: str = field(repr=False)  # Which one and, after a fall-back, why.
    seconds: float  # For all the runs; compiling is not counted.

    @property
    def ranked(self) -> list[Run]:
        return best_first(self.runs)


def best_first(runs: tuple[Run, ...]) -> list[Run]:
    return sorted(runs, key=lambda run: (run.violation, run.best))
