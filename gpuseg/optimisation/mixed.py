"""The bounds and optima of the five mixed-integer problems in kernels/functions/mixed.cuh."""

import numpy as np

from gpuseg.optimisation.problem import Problem

_BINARY = 0, 1


def _define(
    name: str, optimum: float, reals: list[tuple[float, float]], integers: list[tuple[int, int]]
) -> Problem:
    """Return a problem whose real variables come first."""
    low, high = np.array([*reals, *integers], np.float64).T
    whole, type_name = np.arange(len(low)) >= len(reals), name.title().replace("-", "")
    return Problem(name, low, high, whole, constrained=True, type_name=type_name, optimum=optimum)


PROBLEMS = {
    problem.name: problem
    for problem in (
        _define("kocis-1", 2.0, [(0, 1.6)], [_BINARY]),
        _define("kocis-2", 2.1244676, [(0.5, 1.4)], [_BINARY]),
        _define("floudas", 1.0765431, [(0.2, 1), (-2.22554, -1)], [_BINARY]),
        _define("kocis-3", 7.6671801, [(0, 2), (0, 3)], [_BINARY] * 3),
        _define("pressure-vessel", 6059.714335, [(10, 200)] * 2, [(1, 99)] * 2),
    )
}
