"""Five mixed-integer test problems, in the order of operations of kernels/functions/mixed.cuh."""

from collections.abc import Callable

import numpy as np

from gpuseg.optimisation.problem import Problem, excess, mismatch

Array = np.ndarray
_BINARY = 0, 1


def _define(
    name: str,
    optimum: float,
    reals: list[tuple[float, float]],
    integers: list[tuple[int, int]],
    value: Callable[..., Array],
    violation: Callable[..., Array],
) -> Problem:
    """The real variables come first; the functions take one argument for each variable."""
    low, high = np.array([*reals, *integers], np.float64).T
    return Problem(
        name,
        low,
        high,
        np.arange(len(low)) >= len(reals),
        lambda x: value(*x.T.astype(np.float64)),
        lambda x: violation(*x.T.astype(np.float64)),
        constrained=True,
        type_name=name.title().replace("-", ""),
        optimum=optimum,
    )


def _kocis_3_violation(x1: Array, x2: Array, y1: Array, y2: Array, y3: Array) -> Array:
    return (
        mismatch(x1 * x1 + y1 - 1.25)
        + mismatch(x2 * np.sqrt(x2) + 1.5 * y2 - 3)
        + excess(x1 + y1 - 1.6)
        + excess(1.333 * x2 + y2 - 3)
        + excess(y3 - (y1 + y2))
    )


def _vessel_cost(radius: Array, length: Array, shell_steps: Array, head_steps: Array) -> Array:
    shell, head = shell_steps / 16, head_steps / 16
    return (
        0.6224 * shell * radius * length
        + 1.7781 * head * radius * radius
        + 3.1661 * shell * shell * length
        + 19.84 * shell * shell * radius
    )


def _vessel_violation(radius: Array, length: Array, shell_steps: Array, head_steps: Array) -> Array:
    volume = np.pi * radius * radius * (length + 4 * radius / 3)
    return (
        excess(0.0193 * radius - shell_steps / 16)
        + excess(0.00954 * radius - head_steps / 16)
        + excess(1296000 - volume)
    )


PROBLEMS = {
    problem.name: problem
    for problem in (
        _define(
            "kocis-1",
            2.0,
            [(0, 1.6)],
            [_BINARY],
            lambda x, y: 2 * x + y,
            lambda x, y: excess(1.25 - (x * x + y)) + excess(x + y - 1.6),
        ),
        _define(
            "kocis-2",
            2.1244676,
            [(0.5, 1.4)],
            [_BINARY],
            lambda x, y: -y + 2 * x - np.log(x / 2),
            lambda x, y: excess(-x - np.log(x / 2) + y),
        ),
        _define(
            "floudas",
            1.0765431,
            [(0.2, 1), (-2.22554, -1)],
            [_BINARY],
            lambda x1, x2, y: -0.7 * y + 5 * (x1 - 0.5) * (x1 - 0.5) + 0.8,
            lambda x1, x2, y: (
                excess(-(np.exp(x1 - 0.2) + x2))
                + excess(x2 + 1.1 * y + 1)
                + excess(x1 - 1.2 * y - 0.2)
            ),
        ),
        _define(
            "kocis-3",
            7.6671801,
            [(0, 2), (0, 3)],
            [_BINARY] * 3,
            lambda x1, x2, y1, y2, y3: 2 * x1 + 3 * x2 + 1.5 * y1 + 2 * y2 - 0.5 * y3,
            _kocis_3_violation,
        ),
        _define(
            "pressure-vessel",
            6059.714335,
            [(10, 200)] * 2,
            [(1, 99)] * 2,
            _vessel_cost,
            _vessel_violation,
        ),
    )
}
