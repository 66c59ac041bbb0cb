"""Checks the options of `gpuseg.optimize()`, and turns them into a budget."""

import numbers
import os
from typing import Any

import numpy as np

from gpuseg import optimisation
from gpuseg.errors import UsageError
from gpuseg.optimisation import cec, mixed, script, user
from gpuseg.optimisation.budget import Budget, default_evaluations, make_budget
from gpuseg.optimisation.problem import Function, Problem, whole_number
from gpuseg.optimisation.registry import OPTIMISERS

MAX_RUNS = 100_000
MAX_EVALUATIONS = 10**13


def budget_for(
    problem: Any,
    *,
    bounds: Any = None,
    dim: int | None = None,
    search: str | None = None,
    seed: int = 0,
    population: int | None = None,
    evaluations: int | None = None,
    runs: int = 1,
    topology: str | None = None,
    polish: bool | float = False,
    shift: Any = None,
    integers: Any = None,
    constraints: Function | None = None,
    equalities: Function | None = None,
    precision: str = "float64",
    history: bool = False,
) -> Budget:
    task = _find_problem(problem, bounds, dim, shift, integers, constraints, equalities)
    if search is None:
        search = "cga" if task.mixed else "pso"
    for name, value, choices in [
        ("search", search, tuple(OPTIMISERS)),
        ("precision", precision, optimisation.PRECISIONS),
    ]:
        if value not in choices:
            raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    if precision == "float32":
        _check_fits_float32(task)
    optimiser = OPTIMISERS[search]
    if population is not None:
        population = whole_number("population", population, 1, optimiser.most_individuals)
    if evaluations is None:
        evaluations = default_evaluations(task)
    return make_budget(
        task,
        optimiser,
        population=population,
        evaluations=whole_number("evaluations", evaluations, 1, MAX_EVALUATIONS),
        polish_share=_polish_share(polish),
        topology=topology,
        seed=whole_number("seed", seed, 0, 2**64 - 1),
        runs=whole_number("runs", runs, 1, MAX_RUNS),
        precision=precision,
        traced=bool(history),
    )


def _find_problem(
    problem: Any,
    bounds: Any,
    dim: int | None,
    shift: Any,
    integers: Any,
    constraints: Function | None,
    equalities: Function | None,
) -> Problem:
    def refuse(kind: str, **options: Any) -> None:
        for option, value in options.items():
            if value is not None:
                raise UsageError(f"{kind} takes no {option}")

    if callable(problem):
        refuse("a function of your own", shift=shift)
        return user.from_function(problem, bounds, dim, integers, constraints, equalities)
    name = os.fspath(problem) if isinstance(problem, os.PathLike) else problem
    if isinstance(name, str) and name.lower().endswith(".cu"):
        refuse("a .cu file", shift=shift, constraints=constraints, equalities=equalities)
        return user.from_file(name, bounds, dim, integers)
    if isinstance(name, str) and name.lower().endswith(".py"):
        refuse("a .py file", shift=shift)
        variables = {"bounds": bounds, "dim": dim, "integers": integers}
        return script.from_script(name, constraints=constraints, equalities=equalities, **variables)
    known = optimisation.FUNCTIONS + optimisation.MIXED_PROBLEMS
    if not isinstance(name, str) or name not in known:
        raise UsageError(
            f"the problem must be a .py or .cu file or one of {', '.join(known)}, not {name!r}"
        )

    refuse(name, bounds=bounds, integers=integers, constraints=constraints, equalities=equalities)
    if name in optimisation.FUNCTIONS:
        dim = optimisation.DEFAULT_DIMENSIONS if dim is None else dim
        return cec.problem(name, whole_number("dim", dim, 1, optimisation.MAX_DIMENSIONS), shift)
    refuse(name, shift=shift)
    fixed = mixed.PROBLEMS[name]
    if dim not in (None, fixed.dimensions):
        raise UsageError(f"{name} has {fixed.dimensions} variables, not {dim}")
    return fixed


def _check_fits_float32(problem: Problem) -> None:
    reach = np.maximum(np.maximum(abs(problem.low), abs(problem.high)), problem.span)
    if (reach > np.where(problem.whole, 2.0**24, float(np.finfo(np.float32).max))).any():
        raise UsageError("these bounds are too wide for float32: use float64")


def _polish_share(polish: Any) -> float:
    if isinstance(polish, bool | np.bool_):
        return optimisation.POLISH_SHARE if polish else 0.0
    if not (isinstance(polish, numbers.Real) and 0 <= float(polish) <= 1):
        raise UsageError(f"polish must be a share of the evaluations, 0 to 1, not {polish!r}")
    return float(polish)
