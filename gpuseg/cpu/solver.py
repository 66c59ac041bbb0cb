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

    stretch_genes, resident_threads = 1 << 20, 1

    def __init__(self, budget: Budget) -> None:
        unit = Unit("functions/optimize", budget.macros)
        super().__init__(HostQueue(), budget, unit, lanes=1, threads=1, room=MAX_DIMENSIONS)
        given = 0
        if budget.problem.value:
            given = budget.plan.population
            self.stretch_turns = 1  # It may be slow.
        needed = sum(self.sizes) + budget.ticks * budget.runs * _BYTES_PER_TICK
        needed += given * budget.problem.dimensions * _BYTES_PER_GIVEN_GENE
        if needed > (free := machine.available_memory()):
            raise budget.too_large(needed, free, "memory")
        self._x = np.empty((given, budget.problem.dimensions), budget.dtype)
        self._outcomes = np.zeros((given, 2))

    def variables(self) -> np.ndarray:
        """Return `PROBLEM` in loops/search/functions.h."""
        problem, x, outcomes = self.budget.problem, self._x, self._outcomes

        def evaluate(count: int) -> None:
            for column, function in enumerate([problem.value, problem.violation]):
                if function:
                    outcomes[:count, column] = function(x[:count])

        self._evaluate = evaluate  # The kernels hold only its address.
        if problem.value:
            chosen = id(evaluate), x.ctypes.data, outcomes.ctypes.data, 0
        else:
            chosen = 0, 0, 0, (FUNCTIONS + MIXED_PROBLEMS).index(problem.name)
        rows = super().variables().tobytes()
        fields = problem.dimensions, problem.constrained, rows, *chosen
        return np.frombuffer(struct.pack(f"ii{len(rows)}sPPPq", *fields), np.uint8)
