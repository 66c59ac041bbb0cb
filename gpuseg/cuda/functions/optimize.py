"""`gpuseg optimize` on the card, where a large population takes many blocks."""

from collections.abc import Callable
from typing import Any

import pycuda.driver as cuda

from gpuseg.compute.layouts import Layout, Unit, constants
from gpuseg.compute.queue import aligned
from gpuseg.compute.search.heuristic import PLAN
from gpuseg.compute.solver import RUNS, WARP, Solver, stretches
from gpuseg.cuda.device import Device, limit_from_environment
from gpuseg.cuda.functions import ring
from gpuseg.cuda.queue import CudaQueue
from gpuseg.optimisation.budget import Answer, Budget

# Up to this many steps for each of a block's teams, a barrier is cheaper than a launch.
_MOST_TURNS_IN_BLOCK = 2
_REGISTERS = 65536  # In each multiprocessor.
_RESIDENT_THREADS = 1024  # The least of any supported card.


def _shape(budget: Budget) -> tuple[int, int]:
    """Return the threads of a team and of a block, as in kernels/functions/problem.cuh."""
    dimensions = budget.problem.dimensions
    return 1 if dimensions <= 16 else WARP, 256 if dimensions <= 512 else 128


def unit(budget: Budget) -> Unit:
    row, (lanes, threads) = f"{budget.problem.dimensions}{budget.dtype.char}", _shape(budget)
    variables = Layout("Variables", low=row, span=row, high=row, whole=row, shift=row, weight=row)
    answer = Layout("Answer", outcome="2d", x=f"{budget.problem.dimensions}d")
    checks = RUNS.checks + variables.checks + answer.checks
    checks += constants(**{"Lanes::LANES": lanes, "THREADS": threads})
    if in_arcs := ring.may_suit(budget, lanes):
        checks += ring.checks(budget)
    macros = *budget.macros, f"IN_ARCS={in_arcs:d}"
    return Unit("functions/optimize", macros, checks, budget.problem.source)


class CudaSolver(Solver):
    """A solver for one budget, with its kernels compiled and loaded. Its runs go side by side."""

    queue: CudaQueue
    on_host, stretch_genes = False, 1 << 30

    def __init__(self, device: Device, budget: Budget) -> None:
        super().__init__(budget, unit(budget), *_shape(budget), budget.problem.dimensions)
        self._device, self._teams = device, self.threads // self.lanes
        self.resident_threads = device.multiprocessors * _RESIDENT_THREADS
        with device:
            free = limit_from_environment("GPUSEG_DEVICE_MEMORY", cuda.mem_get_info()[0] * 9 // 10)
            if sum(self.sizes) > free:
                raise budget.too_large(sum(self.sizes), free, "GPU memory")
            # Arcs go to and fro between two copies of the population.
            self._in_arcs = (
                ring.may_suit(budget, self.lanes)
                and ring.pays(device, budget)
                and sum(self.sizes) + self.population_bytes <= free
            )
            self.sizes[0] += self._in_arcs * self.population_bytes
            # A warp for each fills the card, and more runs would only make every launch longer.
            self.at_once = min(budget.runs, free // sum(self.sizes), self.resident_threads // WARP)
            device.load([self.unit])

    def solve(self, progress: Callable[[float], object]) -> list[Answer]:
        with self._device:
            self.queue = CudaQueue(self._device)
            try:
                return super().solve(progress)
            finally:
                del self.queue.stream  # While its context is current.

    def populate(self) -> None:
        self._spare = self.runs[1] + self.count * self.population_bytes
        blocks = -(-self.budget.plan.population // self._teams)
        self.launch_plan("populate_in_grid", blocks, self.threads)

    def breed(self, first: int, last: int) -> None:
        blocks = -(-self.budget.plan.breeders // self._teams)
        if blocks <= _MOST_TURNS_IN_BLOCK:
            super().breed(first, last)
        elif self._in_arcs:
            self._breed_in_arcs(first, last)
        else:
            self._breed_in_grid(blocks, first, last)

    def _breed_in_grid(self, blocks: int, first: int, last: int) -> None:
        plan = self.budget.plan
        kernel = self._device.kernel(self.unit, "breed_in_grid", f"{RUNS.codes}{PLAN.codes}ii")
        if not plan.optimiser.synchronous:
            blocks = min(blocks, max(self._count_resident_blocks(kernel) // self.count, 1))
            self.launch_plan("breed_in_grid", blocks, self.threads, first, last)
            return
        # The loop that the speed of small generations depends on, so it is kept bare.
        launch, ranked = kernel.prepared_async_call, plan.ranked
        shape = (blocks, self.count), (self.threads, 1, 1), self.queue.stream
        fixed = *shape, *self.runs, *self.plan_arguments
        for generation in range(first, last + 1):
            if ranked:
                self.find_leader(generation - 1)
            launch(*fixed, generation, generation)

    def _breed_in_arcs(self, first: int, last: int) -> None:
        layout = f"{RUNS.codes}{PLAN.codes}Piii"
        kernel = self._device.kernel(self.unit, "breed_in_arcs", layout, all_shared=True)
        arcs = ring.cut(self._device, self.budget, self.count)
        shape = (arcs.blocks, self.count), (ring.THREADS, 1, 1), self.queue.stream
        for stretch in stretches(first, last, arcs.generations):
            arguments = *self.runs, *self.plan_arguments, self._spare, arcs.length, *stretch
            kernel.prepared_async_call(*shape, *arguments, shared_size=arcs.shared_bytes)
            populations, self._spare = self._spare, self.runs[1]
            self.runs = self.runs[0], populations, *self.runs[2:]

    def _count_resident_blocks(self, kernel: Any) -> int:
        """Count the blocks that fit at once. Any more would start only when the swarm is done."""
        registers = aligned(kernel.get_attribute(cuda.function_attribute.NUM_REGS), 8)
        threads = min(_REGISTERS // registers, _RESIDENT_THREADS)
        shared = kernel.get_attribute(cuda.function_attribute.SHARED_SIZE_BYTES)
        each = min(threads // kernel.most_threads, self._device.shared_bytes // (shared + 1024))
        return max(each, 1) * self._device.multiprocessors
