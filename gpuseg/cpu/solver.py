"""`gpuseg optimize` on the host, where a problem may be a Python function."""

import struct

import numpy as np

from gpuseg.compute.layouts import Unit
from gpuseg.compute.solver import Solver
from gpuseg.cpu.queue import HostQueue
from gpuseg.optimisation import FUNCTIONS, MAX_DIMENSIONS, MIXED_PROBLEMS
from gpuseg.optimisation.budget import Budget
from gpuseg.system import machine

_BYTES_PER_GIVEN_GENE = 64  # For a Python function: its points, and a few temporaries.
_BYTES_PER_TICK = 32


class HostSolver(Solver):
    """Does the runs one after another."""

    on_host, stretch_genes, resident_threads = True, 1 << 20, 1

    def __init__(self, budget: Budget) -> None:
        unit = Unit("functions/optimize", budget.macros)
        super().__init__(budget, unit, lanes=1, threads=1, room=MAX_DIMENSIONS)
        self.queue = HostQueue()
        needed = sum(self.sizes) + budget.ticks * budget.runs * _BYTES_PER_TICK
        if budget.problem.function:
            needed += budget.plan.population * budget.problem.dimensions * _BYTES_PER_GIVEN_GENE
            self.stretch_turns = 1  # It may be slow.
        if needed > (free := machine.available_memory()):
            raise budget.too_large(needed, free, "memory")

    def variables(self) -> np.ndarray:
        """Pack the problem as the bytes of `PROBLEM` in loops/search/functions.h."""
        problem, population = self.budget.problem, self.budget.plan.population
        if function := problem.function:
            x = np.empty((population, problem.dimensions), self.budget.dtype)
            outcomes = np.empty((population, 2))

            def evaluate(count: int) -> None:
                outcomes[:count, 0], outcomes[:count, 1] = function(x[:count])

            self._evaluate = evaluate  # The kernels hold only its address.
            chosen = id(evaluate), x.ctypes.data, outcomes.ctypes.data, 0
        else:
            chosen = 0, 0, 0, (FUNCTIONS + MIXED_PROBLEMS).index(problem.name)
        rows = super().variables().tobytes()
        fields = problem.dimensions, problem.constrained, rows, *chosen
        return np.frombuffer(struct.pack(f"ii{len(rows)}sPPPq", *fields), np.uint8)
