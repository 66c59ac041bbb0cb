"""The NumPy twins of the optimisers, and of kernels/drivers.cuh."""

import importlib
from typing import NamedTuple

import numpy as np

from gpuseg.cpu.optimisers.population import Objective, Search
from gpuseg.cpu.random import Random
from gpuseg.optimisers import Plan

__all__ = ["Objective", "Outcome", "run"]


class Outcome(NamedTuple):
    points: np.ndarray  # The last population, (population, dimensions); a swarm's best positions.
    fitness: np.ndarray
    trace: np.ndarray  # The best fitness up to each generation; empty unless asked for.


def run(objective: Objective, plan: Plan, run: int = 0, trace: bool = False) -> Outcome:
    """A whole run. `run` picks the random numbers."""
    module = importlib.import_module(f"{__name__}.{plan.optimiser.stem}")
    search: Search = getattr(module, plan.optimiser.type_name)(objective, plan)
    best = np.empty(plan.generations + 1 if trace else 0)
    for generation in range(plan.generations + 1):
        random = Random(plan.seed, run, generation)
        if generation:
            search.step(random, generation)
        else:
            search.populate(random)
        if trace:
            best[generation] = search.fitness.max()
    return Outcome(search.points, search.fitness, best)
