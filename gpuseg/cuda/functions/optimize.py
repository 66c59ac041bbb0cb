"""Launches kernels/functions/optimize.cu: a budget's runs, side by side."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pycuda.driver as cuda

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import aligned
from gpuseg.cuda.device import Device, limit_from_environment
from gpuseg.cuda.functions import ring
from gpuseg.cuda.search.heuristic import PLAN
from gpuseg.optimisation.budget import Answer, Budget
from gpuseg.optimisation.cec import griewank_weights

# Up to this many steps for each of a block's teams, a barrier is cheaper than a launch.
MOST_TURNS_IN_BLOCK = 2

_MOST_DIMENSIONS_IN_THREAD = 16  # As in kernels/functions/problem.cuh.
_RUNS = Layout(
    "Runs", variables="P", populations="P", progresses="P", traces="P", population_bytes="Q",
    ticks="i", first_run="i",
)  # fmt: skip
_WARP = 32
_REGISTERS = 65536  # In each multiprocessor.
_RESIDENT_THREADS = 1024  # The least of any supported card.
# The host waits after about this much work, to show progress and to notice Ctrl-C. It also keeps
# launches short, since a display's watchdog ends long ones.
_STRETCH_GENES = 1 << 30
_STRETCH_TURNS = 1 << 13


def _count_lanes(budget: Budget) -> int:
    return 1 if budget.problem.dimensions <= _MOST_DIMENSIONS_IN_THREAD else _WARP


def unit(budget: Budget) -> Unit:
    row = f"{budget.problem.dimensions}{budget.dtype.char}"
    variables = Layout("Variables", low=row, span=row, high=row, whole=row, shift=row, weight=row)
    answer = Layout("Answer", outcome="2d", x=f"{budget.problem.dimensions}d")
    checks = _RUNS.checks + variables.checks + answer.checks
    if in_arcs := ring.may_suit(budget, _count_lanes(budget)):
        checks += ring.checks(budget)
    macros = *budget.macros, f"IN_ARCS={in_arcs:d}"
    return Unit("functions/optimize", macros, checks, budget.problem.source)


class CudaSolver:
    """A budget whose kernels are compiled and loaded."""

    def __init__(self, device: Device, budget: Budget) -> None:
        self._device, self._budget, self._unit = device, budget, unit(budget)
        self._resident_threads = device.multiprocessors * _RESIDENT_THREADS
        dimensions = budget.problem.dimensions
        self._lanes = _count_lanes(budget)
        self._population_bytes = aligned(
            budget.plan.memory_bytes(dimensions, budget.dtype.itemsize, self._lanes)
        )
        # For each run: its population, progress, trace and answer.
        self._sizes = [
            self._population_bytes,
            64 + 32 * dimensions,
            8 * budget.ticks,
            16 + 8 * dimensions,
        ]
        with device:
            free = limit_from_environment("GPUSEG_DEVICE_MEMORY", cuda.mem_get_info()[0] * 9 // 10)
            if sum(self._sizes) > free:
                raise budget.too_large(sum(self._sizes), free, "GPU memory")
            # Arcs go to and fro between two copies of the population.
            self._in_arcs = (
                ring.may_suit(budget, self._lanes)
                and ring.pays(device, budget)
                and sum(self._sizes) + self._population_bytes <= free
            )
            self._sizes[0] += self._in_arcs * self._population_bytes
            # A warp for each fills the card, and more runs would only make every launch longer.
            most = self._resident_threads // _WARP
            self._at_once = min(budget.runs, free // sum(self._sizes), most)
            device.load([self._unit])

    def solve(self, progress: Callable[[float], object]) -> list[Answer]:
        budget, problem = self._budget, self._budget.problem
        shift = np.zeros(problem.dimensions) if problem.shift is None else problem.shift
        weight = griewank_weights(problem.dimensions) / np.pi
        rows = problem.low, problem.span, problem.high, problem.whole, shift, weight
        variables = np.array(rows, budget.dtype)
        sizes = [
            aligned(variables.nbytes),
            *(aligned(size * self._at_once) for size in self._sizes),
        ]
        found: list[Answer] = []
        with self._device:
            self._stream = cuda.Stream()
            memory = cuda.mem_alloc(sum(sizes))
            try:
                *pointers, answers = (int(memory) + sum(sizes[:i]) for i in range(len(sizes)))
                cuda.memcpy_htod_async(pointers[0], variables, self._stream)
                for first in range(0, budget.runs, self._at_once):
                    self._count = min(self._at_once, budget.runs - first)
                    self._runs = *pointers, self._population_bytes, budget.ticks, first
                    self._spare = pointers[1] + self._count * self._population_bytes
                    traces = np.full((self._count, budget.ticks), -np.inf)
                    if budget.ticks:
                        cuda.memcpy_htod_async(pointers[3], traces, self._stream)
                    for spent in self._work():
                        self._stream.synchronize()
                        progress((first + self._count * spent / budget.evaluations) / budget.runs)
                    found += self._collect(answers, pointers[3], traces)
            finally:
                memory.free()
                del self._stream  # While its context is current.
        return found

    def _collect(self, answers: int, traced: int, traces: np.ndarray) -> list[Answer]:
        rows = np.empty((self._count, 2 + self._budget.problem.dimensions))
        self._launch(self._kernel("answer", "P"), 1, _WARP, answers)
        self._stream.synchronize()
        cuda.memcpy_dtoh(rows, answers)
        if traces.size:
            cuda.memcpy_dtoh(traces, traced)
        best = np.maximum.accumulate(traces, axis=1)
        return [
            Answer(row[2:], row[0], row[1], trace) for row, trace in zip(rows, best, strict=True)
        ]

    def _kernel(self, name: str, layout: str) -> Any:
        return self._device.kernel(self._unit, name, _RUNS.codes + layout)

    def _launch(self, kernel: Any, blocks: int, threads: int, *arguments: int) -> None:
        kernel.prepared_async_call(
            (blocks, self._count), (threads, 1, 1), self._stream, *self._runs, *arguments
        )

    def _work(self) -> Iterator[int]:
        """Queues the work a stretch at a time, and yields a run's evaluations so far."""
        budget = self._budget
        yield from self._play_rounds() if budget.rounds else self._search()
        done, per_tick = 0, budget.polish_per_tick
        while done < budget.polish:
            # Whole ticks, or a part of one.
            now = _STRETCH_TURNS // per_tick * per_tick or per_tick - done % per_tick
            now = min(now, _STRETCH_TURNS, budget.polish - done)
            tick = budget.search_ticks + done // per_tick
            self._launch(self._kernel("polish", "qqi"), 1, _WARP, now, per_tick, tick)
            done += now
            yield budget.search_evaluations + done

    def _count_turns(self, threads: int) -> int:
        """In one launch. Blocks that the card cannot hold side by side run one after another."""
        return _STRETCH_TURNS // -(-self._count * threads // self._resident_threads)

    def _play_rounds(self) -> Iterator[int]:
        budget, plan = self._budget, self._budget.plan
        kernel = self._kernel("play_rounds", PLAN.codes + "iii")
        threads = min(aligned(plan.population * self._lanes, _WARP), kernel.most_threads)
        turns = plan.evaluations * self._lanes // threads + budget.refinements + 1
        for first, last in _stretches(0, budget.rounds - 1, self._count_turns(threads) // turns):
            arguments = *plan.arguments(), first, last, budget.refinements
            self._launch(kernel, 1, threads, *arguments)
            yield (last + 1) * (plan.evaluations + budget.refinements)

    def _search(self) -> Iterator[int]:
        plan, packed = self._budget.plan, self._budget.plan.arguments()
        populate = self._kernel("populate_in_grid", PLAN.codes)
        in_block = self._kernel("breed_in_block", PLAN.codes + "ii")
        in_grid = self._kernel("breed_in_grid", PLAN.codes + "ii")
        find_leader = self._kernel("find_leader", PLAN.codes + "i")
        threads = populate.most_threads
        teams = threads // self._lanes
        blocks = -(-plan.breeders // teams)
        ranking_threads = min(aligned(plan.population, _WARP), find_leader.most_threads)
        genes = self._count * plan.breeders * self._budget.problem.dimensions
        stretch = min(_STRETCH_GENES // genes, _STRETCH_TURNS)

        self._launch(populate, -(-plan.population // teams), threads, *packed)
        for first, last in _stretches(1, plan.generations, stretch):
            if blocks <= MOST_TURNS_IN_BLOCK:
                needed = aligned(plan.breeders * self._lanes, _WARP)
                self._launch(in_block, 1, min(needed, threads), *packed, first, last)
            elif self._in_arcs:
                self._breed_in_arcs(first, last)
            elif not plan.optimiser.synchronous:
                resident = max(self._count_resident_blocks(in_grid) // self._count, 1)
                self._launch(in_grid, min(blocks, resident), threads, *packed, first, last)
            else:
                # The loop that the speed of small generations depends on, so it is kept bare.
                launch, ranked = in_grid.prepared_async_call, plan.ranked
                fixed = (blocks, self._count), (threads, 1, 1), self._stream, *self._runs, *packed
                for generation in range(first, last + 1):
                    if ranked:
                        self._launch(find_leader, 1, ranking_threads, *packed, generation - 1)
                    launch(*fixed, generation, generation)
            yield plan.population + last * plan.breeders
        self._launch(find_leader, 1, ranking_threads, *packed, plan.generations)
        self._launch(self._kernel("take_leader", PLAN.codes), 1, _WARP, *packed)

    def _breed_in_arcs(self, first: int, last: int) -> None:
        layout, plan = f"{_RUNS.codes}{PLAN.codes}Piii", self._budget.plan.arguments()
        kernel = self._device.kernel(self._unit, "breed_in_arcs", layout, all_shared=True)
        arcs = ring.cut(self._device, self._budget, self._count)
        shape = (arcs.blocks, self._count), (ring.THREADS, 1, 1)
        for stretch in _stretches(first, last, arcs.generations):
            arguments = *self._runs, *plan, self._spare, arcs.length, *stretch
            kernel.prepared_async_call(
                *shape, self._stream, *arguments, shared_size=arcs.shared_bytes
            )
            populations, self._spare = self._spare, self._runs[1]
            self._runs = self._runs[0], populations, *self._runs[2:]

    def _count_resident_blocks(self, kernel: Any) -> int:
        """A block that had to wait for another to end would start when that swarm is done."""
        registers = aligned(kernel.get_attribute(cuda.function_attribute.NUM_REGS), 8)
        threads = min(_REGISTERS // registers, _RESIDENT_THREADS)
        shared = kernel.get_attribute(cuda.function_attribute.SHARED_SIZE_BYTES)
        each = min(threads // kernel.most_threads, self._device.shared_bytes // (shared + 1024))
        return max(each, 1) * self._device.multiprocessors


def _stretches(first: int, last: int, length: int) -> Iterator[tuple[int, int]]:
    length = max(length, 1)
    return ((start, min(start + length - 1, last)) for start in range(first, last + 1, length))
