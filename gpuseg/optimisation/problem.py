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
    """The functions take points of shape (n, dimensions), and give (n,)."""

    name: str
    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray  # True for the integer variables.
    value: Function | None = None  # Only a Python function has these two.
    violation: Function | None = None
    constrained: bool = False
    type_name: str | None = None  # In kernels/functions/; None for a Python function.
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


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise UsageError(f"{name} must be a whole number, not {value!r}") from None
    if not lowest <= number <= highest:
        raise UsageError(f"{name} must be from {lowest} to {highest}, not {number}")
    return number
