"""Checks the options of `gpuseg.optimize()`, and turns them into a budget."""

import numbers
import os
from typing import Any

import numpy as np

from gpuseg import optimisation
from gpuseg.errors import UsageError
from gpuseg.optimisation import cec, mixed, script, user
from gpuseg.optimisation.budget import Budget
from gpuseg.optimisation.problem import Problem, whole_number
from gpuseg.optimisation.registry import OPTIMISERS, Plan

_MAX_RUNS, _MAX_EVALUATIONS, _MAX_GENERATIONS = 100_000, 10**13, 1 << 30
_EVALUATIONS_PER_DIMENSION = 5000
_MIXED_POPULATION = 128
_ROUND_GENERATIONS = 12  # And 3 more for each variable.
_REFINEMENTS_PER_DIMENSION = 8


def budget_for(
    problem: Any,
    *,
    search: str | None = None,
    seed: int = 0,
    population: int | None = None,
    evaluations: int | None = None,
    runs: int = 1,
    topology: str | None = None,
    polish: bool | float = False,
    precision: str = "float64",
    history: bool = False,
    **description: Any,
) -> Budget:
    """Check the keywords of `optimize()`. Those that are not named here describe the problem."""
    task = _find_problem(problem, **description)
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
    optimiser, share = OPTIMISERS[search], _polish_share(polish)
    if population is not None:
        population = whole_number("population", population, 1, optimiser.most_individuals)
    if evaluations is None:
        least = optimisation.MIXED_EVALUATIONS * task.mixed
        evaluations = max(_EVALUATIONS_PER_DIMENSION * task.dimensions, least)
    evaluations = whole_number("evaluations", evaluations, 1, _MAX_EVALUATIONS)
    seed, runs = whole_number("seed", seed, 0, 2**64 - 1), whole_number("runs", runs, 1, _MAX_RUNS)

    budget = evaluations - task.constrained
    for_search = max(budget - int(budget * share), 1)
    narrowing = optimiser.genetic and task.mixed and share < 1
    if population is None or share == 1:
        population = min(_MIXED_POPULATION if narrowing else optimiser.population, for_search)
    if population > min(for_search, budget):
        after = f", of which polish leaves {for_search}" if share else ""
        raise UsageError(
            f"a population of {population} needs more than {evaluations} evaluations{after}"
        )
    breeders = optimiser.breeders(population)
    generations, rounds, refinements = (for_search - population) // breeders, 0, 0
    if narrowing:
        wanted = (_ROUND_GENERATIONS + 3 * task.dimensions) * optimiser.cells_per_child
        generations = min(generations, wanted)
        spent = population + generations * breeders
        refinements = min(_REFINEMENTS_PER_DIMENSION * task.dimensions, for_search - spent)
        rounds = for_search // (spent + refinements)
    if max(generations, rounds) > _MAX_GENERATIONS:
        raise UsageError(f"{evaluations} evaluations are too many for {population} individuals")
    plan = Plan(optimiser, population, generations, seed, topology)
    left = budget - (plan.evaluations + refinements) * max(rounds, 1) if share else 0
    return Budget(task, plan, runs, np.dtype(precision), rounds, refinements, left, bool(history))


def _find_problem(problem: Any, dim: int | None = None, **given: Any) -> Problem:
    def only(kind: str, *taken: str) -> dict[str, Any]:
        """Return the options that this kind of problem takes, and refuse any other."""
        for option, value in given.items():
            if value is not None and option not in taken:
                raise UsageError(f"{kind} takes no {option}")
        return {"dim": dim} | {option: given.get(option) for option in taken}

    of_python = "bounds", "integers", "constraints", "equalities"
    if callable(problem):
        return user.from_function(problem, **only("a function of your own", *of_python))
    name = os.fspath(problem) if isinstance(problem, os.PathLike) else problem
    if isinstance(name, str) and name.lower().endswith(".cu"):
        return user.from_file(name, **only("a .cu file", "bounds", "integers"))
    if isinstance(name, str) and name.lower().endswith(".py"):
        return script.from_script(name, **only("a .py file", *of_python))
    known = optimisation.FUNCTIONS + optimisation.MIXED_PROBLEMS
    if not isinstance(name, str) or name not in known:
        raise UsageError(
            f"the problem must be a .py or .cu file or one of {', '.join(known)}, not {name!r}"
        )
    if name in optimisation.FUNCTIONS:
        return cec.problem(name, **only(name, "shift"))
    only(name)
    if dim not in (None, (fixed := mixed.PROBLEMS[name]).dimensions):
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
