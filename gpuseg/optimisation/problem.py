"""A function to minimise over a box."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuseg.errors import UsageError

LARGEST = 2.0**500  # With constraints, a lower fitness than its negative is infeasible.

Function = Callable[[np.ndarray], Any]


@dataclass(frozen=True, eq=False)
class Problem:
    """A built-in problem, unless it has a `function` or a `source`."""

    name: str
    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray  # True for the integer variables.
    constrained: bool = False
    # A user's Python, from points of shape (n, dimensions) to their values and their violations.
    function: Callable[[np.ndarray], tuple[np.ndarray, Any]] | None = None
    source: str = ""  # A user's CUDA code.
    shift: np.ndarray | None = None
    optimum: float | None = None

    @property
    def dimensions(self) -> int:
        return len(self.low)

    @property
    def span(self) -> np.ndarray:
        """Return the width that the unit interval stretches to; each integer gets an equal part."""
        return self.high - self.low + self.whole

    @property
    def mixed(self) -> bool:
        return self.constrained or bool(self.whole.any())


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise UsageError(f"{name} must be a whole number, not {value!r}") from None
    if not lowest <= number <= highest:
        raise UsageError(f"{name} must be from {lowest} to {highest}, not {number}")
    return number
