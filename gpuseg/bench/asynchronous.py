"""The asynchronous swarm beside the synchronous one, in time to a given error."""

import statistics
from collections.abc import Iterator

import numpy as np

from gpuseg.api.optimize import optimize
from gpuseg.bench.harness import BenchSettings, Table
from gpuseg.bench.optimising import Call, median_best, warm_up

_SEARCHES = "pso", "pso-async"
_ERRORS = {"sphere": 1e-6, "ackley": 1e-3}
_SEEDS = 5


def run(settings: BenchSettings) -> Iterator[Table]:
    settings.need_gpu()
    dim, populations, generations = (4, [32], 300) if settings.quick else (100, [64, 1024], 8000)
    calls: list[Call] = [
        {"problem": function, "search": search, "dim": dim}
        for function in _ERRORS
        for search in _SEARCHES
    ]
    warm_up(settings, calls)
    table = Table(
        f"One swarm at a time in {dim} dimensions, float64: medians of {_SEEDS} seeds",
        ["function", "error", "particles", "search", "generations", "ms", "error reached"],
    )
    for population in populations:
        for call in calls:
            error = _ERRORS[call["problem"]]
            sized = call | {"population": population, "device": settings.device}
            row = [call["problem"], error, population, call["search"]]
            table.rows.append(row + _time_to_error(sized, error, population * generations))
    yield table


def _time_to_error(call: Call, error: float, budget: int) -> list[float | None]:
    """Find each seed's budget from a traced run, then time a plain run with just that budget."""
    timed = []
    for seed in range(_SEEDS):
        history = optimize(**call, seed=seed, evaluations=budget, history=True).runs[0].history
        assert history is not None
        reached = np.flatnonzero(history[:, 1] <= error)
        if reached.size:
            timed.append(optimize(**call, seed=seed, evaluations=int(history[reached[0], 0])))
    if len(timed) <= _SEEDS // 2:
        return [None, None, None]
    missed = [np.inf] * (_SEEDS - len(timed))
    return [
        statistics.median([found.evaluations / found.population for found in timed] + missed),
        statistics.median([found.seconds * 1e3 for found in timed] + missed),
        statistics.median([median_best(found) for found in timed] + missed),
    ]
