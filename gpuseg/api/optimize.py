"""`gpuseg.optimize()`."""

import math
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuseg.errors import DeviceError, InputError, UsageError
from gpuseg.method.checks import parse_device
from gpuseg.method.values import Switch
from gpuseg.optimisation.budget import Answer, Budget
from gpuseg.optimisation.problem import LARGEST, Function
from gpuseg.optimisation.request import budget_for
from gpuseg.optimisation.result import Optimum, Run, best_first

Progress = Callable[[float], object]
Solver = Callable[[Progress], list[Answer]]


def optimize(
    problem: str | os.PathLike[str] | Function,
    bounds: Any = None,
    dim: int | None = None,
    search: str | None = None,
    seed: int = 0,
    *,
    population: int | None = None,
    evaluations: int | None = None,
    runs: int = 1,
    topology: str | None = None,
    polish: bool | float = False,
    shift: Any = None,
    integers: Sequence[int] | None = None,
    constraints: Function | None = None,
    equalities: Function | None = None,
    precision: str = "float64",
    device: str = "auto",
    history: bool = False,
    progress: Progress | None = None,
) -> Optimum:
    """Minimise a built-in problem, a vectorised NumPy function, or a .py or .cu file's.

    `bounds` is one (low, high) pair for each variable, or one pair with `dim`; `integers` lists
    the indices of the integer variables. A NumPy function maps (n, dim) to (n,) and runs on the
    CPU; its `constraints` (at most 0) and `equalities` (0) map (n, dim) to (n, count).

    `search` is `pso`, or `cga` if there are integers or constraints. `polish` is True, or the
    share of each run's `evaluations` to spend on a coordinate search. `history` records each
    run's convergence, and `progress` is called with the share of the work that is done. The
    other keywords are the options of `gpuseg optimize`.

    Raises `UsageError` for wrong options and code that does not compile, `InputError` if the
    objective never gives a number, and `DeviceError` if the device is unavailable.

    >>> found = optimize(lambda x: ((x - 1) ** 2).sum(axis=1), bounds=(-5, 5), dim=2)
    >>> found.x.round(3).tolist()
    [1.0, 1.0]
    """
    wanted = {name: value for name, value in locals().items() if name not in ("device", "progress")}
    Switch().check("history", history)
    budget = budget_for(**wanted)
    kind, description, solve = _choose_solver(budget, device)
    started = time.perf_counter()
    answers = solve(progress or (lambda share: None))
    seconds = time.perf_counter() - started

    finished = tuple(_run(budget, answer) for answer in answers)
    top = best_first(finished)[0]
    if top.best == math.inf:
        raise InputError(
            f"{budget.problem.name} gave NaN or infinity at every point that was tried"
        )
    return Optimum(
        top.best,
        top.x,
        top.evaluations,
        top.violation,
        finished,
        budget.problem.name,
        budget.plan.optimiser.name,
        budget.plan.population,
        budget.plan.seed,
        kind,
        description,
        seconds,
    )


def _choose_solver(budget: Budget, device: str) -> tuple[str, str, Solver]:
    """Return the kind of device, its description, and a solver that runs the budget there."""
    kind, index = parse_device(device)
    runs_on_gpu = not budget.problem.function
    runs_on_cpu = not budget.problem.source
    if kind == "cuda" and not runs_on_gpu:
        raise UsageError("a NumPy function runs on the CPU; for the GPU, write a .cu file")
    if kind == "cpu" and not runs_on_cpu:
        raise UsageError("a .cu file runs on the GPU; for the CPU, write a NumPy function")
    description = "cpu"
    if kind != "cpu" and runs_on_gpu:
        try:
            return "cuda", *_cuda_solver(budget, index)
        except DeviceError as error:
            if kind == "cuda":
                raise
            if not runs_on_cpu:
                raise DeviceError(f"a .cu file needs a GPU, but {error}") from error
            description = f"cpu, because {error}"

    from gpuseg.cpu.solver import HostSolver

    return "cpu", description, HostSolver(budget).solve


def _cuda_solver(budget: Budget, index: int) -> tuple[str, Solver]:
    from gpuseg.cuda.driver import check_available

    check_available(index)
    from gpuseg.cuda.backend import CudaBackend
    from gpuseg.cuda.functions.optimize import CudaSolver

    backend = CudaBackend.open(index)
    return backend.description, CudaSolver(backend.device, budget).solve


def _run(budget: Budget, answer: Answer) -> Run:
    history = None
    if budget.traced:
        worst = LARGEST if budget.problem.constrained else np.finfo(np.float64).max
        values = np.where(answer.trace >= -worst, -answer.trace, np.nan)
        history = np.column_stack([budget.evaluations_at_ticks(), values])
    value, violation = float(answer.value) + 0.0, float(answer.violation)  # No negative zero.
    if not (value < math.inf and violation < math.inf):
        value, violation = math.inf, math.inf if budget.problem.constrained else 0.0
    return Run(value, answer.x.astype(np.float64), budget.evaluations, violation, history)
