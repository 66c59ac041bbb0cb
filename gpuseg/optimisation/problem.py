"""A function to minimise over a box, and how its values become the optimisers' fitness."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuseg.errors import UsageError

EQUALITY_TOLERANCE = 1e-4

# Feasible beats infeasible, then the lower value or violation wins. One float64 holds that order:
# values are capped at LARGEST, and violations are scaled, exactly, to lie beyond it.
LARGEST = 2.0**500
VIOLATION_SCALE = 2.0**700
LEAST_VIOLATION, MOST_VIOLATION = 2.0**-150, 2.0**300

Function = Callable[[np.ndarray], Any]


@dataclass(frozen=True, eq=False)
class Problem:
    """The functions take points of shape (n, dimensions), and give (n,)."""

    name: str
    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray  # True for the integer variables.
    value: Function | None = None  # None if it exists only as CUDA code.
    violation: Function | None = None
    constrained: bool = False
    type_name: str | None = (
        None  # In kernels/functions/optimize.cu; None if it exists only in NumPy.
    )
    source: str = ""  # A user's CUDA code.
    shift: np.ndarray | None = None
    optimum: float | None = None

    @property
    def dimensions(self) -> int:
        return len(self.low)

    @property
    def span(self) -> np.ndarray:
        """What the unit interval is stretched to: each integer gets an equal part."""
        return self.high - self.low + self.whole

    @property
    def mixed(self) -> bool:
        return self.constrained or bool(self.whole.any())


def excess(amounts: np.ndarray) -> np.ndarray:
    """The violation of `amounts <= 0`. NaN stays NaN."""
    return np.maximum(amounts, 0.0)


def mismatch(differences: np.ndarray) -> np.ndarray:
    """The violation of `differences == 0`."""
    return excess(abs(differences) - EQUALITY_TOLERANCE)


def constrained_fitness(value: np.ndarray, violation: np.ndarray) -> np.ndarray:
    penalty = np.minimum(np.maximum(violation, LEAST_VIOLATION), MOST_VIOLATION) * VIOLATION_SCALE
    cost = np.where(violation == 0, np.minimum(np.maximum(value, -LARGEST), LARGEST), penalty)
    return np.where(value < np.inf, -cost, -np.inf)


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise UsageError(f"{name} must be a whole number, not {value!r}") from None
    if not lowest <= number <= highest:
        raise UsageError(f"{name} must be from {lowest} to {highest}, not {number}")
    return number
