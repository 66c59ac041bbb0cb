"""The NumPy twins of the optimisers, and of kernels/optimisers/drivers.cuh."""

import importlib

import numpy as np

from gpuseg.cpu.optimisers.population import Objective, Search
from gpuseg.cpu.optimisers.random import Random
from gpuseg.optimisation.registry import Plan

__all__ = ["Objective", "Search", "run"]


def run(objective: Objective, plan: Plan, run: int = 0, trace: bool = False) -> Search:
    """A whole run. `run` picks the random numbers."""
    module = importlib.import_module(f"{__name__}.{plan.optimiser.stem}")
    search: Search = getattr(module, plan.optimiser.type_name)(objective, plan)
    search.trace = np.empty(plan.generations + 1 if trace else 0)
    for generation in range(plan.generations + 1):
        random = Random(plan.seed, run, generation)
        if generation:
            search.step(random, generation)
        else:
            search.populate(random)
        if trace:
            search.trace[generation] = search.fitness.max()
    return search
