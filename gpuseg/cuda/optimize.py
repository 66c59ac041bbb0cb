"""Launches kernels/optimize.cu: a job's runs, side by side."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pycuda.driver as cuda

from gpuseg.cuda.buffers import aligned
from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import Device, limit_from_environment
from gpuseg.optimisers import PLAN_LAYOUT
from gpuseg.problems.cec import griewank_weights
from gpuseg.problems.job import Answer, Job

# Up to this many steps for each of a block's teams, a barrier is cheaper than a launch.
MOST_TURNS_IN_BLOCK = 2

_MOST_DIMENSIONS_IN_THREAD = 16  # As in kernels/problem.cuh.
_RUNS_LAYOUT = "PPPPQii"
_WARP = 32
_MOST_RUNS_AT_ONCE = 65535
_REGISTERS = 65536  # In each multiprocessor.
_RESIDENT_THREADS = 1024  # The least of any supported card.
# The host waits after about this much work, to show progress and to notice Ctrl-C.
_STRETCH_GENES = 1 << 30
_STRETCH_TURNS = 1 << 13


def unit(job: Job) -> Unit:
    return Unit("optimize", job.macros, job.problem.source)


class CudaJob:
    """A job whose kernels are compiled and loaded."""

    def __init__(self, device: Device, job: Job) -> None:
        self._device, self._job, self._unit = device, job, unit(job)
        dimensions = job.problem.dimensions
        self._lanes = 1 if dimensions <= _MOST_DIMENSIONS_IN_THREAD else _WARP
        self._population_bytes = aligned(
            job.plan.memory_bytes(dimensions, job.dtype.itemsize, self._lanes)
        )
        # For each run: its population, progress, trace and answer.
        self._sizes = (
            self._population_bytes,
            64 + 32 * dimensions,
            8 * job.ticks,
            16 + 8 * dimensions,
        )
        with device:
            self._at_once = self._count_runs_that_fit()
            device.load([self._unit])

    def _count_runs_that_fit(self) -> int:
        job, each = self._job, sum(self._sizes)
        free = limit_from_environment("GPUSEG_DEVICE_MEMORY", cuda.mem_get_info()[0] * 9 // 10)
        if each > free:
            raise job.too_large(each, free, "GPU memory")
        return min(job.runs, free // each, _MOST_RUNS_AT_ONCE)

    def solve(self, progress: Callable[[float], object]) -> list[Answer]:
        job, problem = self._job, self._job.problem
        shift = np.zeros(problem.dimensions) if problem.shift is None else problem.shift
        weight = griewank_weights(problem.dimensions) / np.pi
        rows = problem.low, problem.span, problem.high, problem.whole, shift, weight
        variables = np.array(rows, job.dtype)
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
                for first in range(0, job.runs, self._at_once):
                    self._count = min(self._at_once, job.runs - first)
                    self._runs = *pointers, self._population_bytes, job.ticks, first
                    traces = np.full((self._count, job.ticks), -np.inf)
                    if job.ticks:
                        cuda.memcpy_htod_async(pointers[3], traces, self._stream)
                    for spent in self._work():
                        self._stream.synchronize()
                        progress((first + self._count * spent / job.evaluations) / job.runs)
                    found += self._collect(answers, pointers[3], traces)
            finally:
                memory.free()
                del self._stream  # While its context is current.
        return found

    def _collect(self, answers: int, traced: int, traces: np.ndarray) -> list[Answer]:
        rows = np.empty((self._count, 2 + self._job.problem.dimensions))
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
        return self._device.kernel(self._unit, name, _RUNS_LAYOUT + layout)

    def _launch(self, kernel: Any, blocks: int, threads: int, *arguments: int) -> None:
        kernel.prepared_async_call(
            (blocks, self._count), (threads, 1, 1), self._stream, *self._runs, *arguments
        )

    def _work(self) -> Iterator[int]:
        """Queues the work a stretch at a time, and yields a run's evaluations so far."""
        job = self._job
        yield from self._play_rounds() if job.rounds else self._search()
        ticks_at_once = max(_STRETCH_TURNS // job.polish_per_tick, 1)
        stretch = ticks_at_once * job.polish_per_tick
        for done in range(0, job.polish, stretch):
            now = min(stretch, job.polish - done)
            tick = job.search_ticks + done // job.polish_per_tick
            self._launch(self._kernel("polish", "qqi"), 1, _WARP, now, job.polish_per_tick, tick)
            yield job.search_evaluations + done + now

    def _play_rounds(self) -> Iterator[int]:
        job, plan = self._job, self._job.plan
        kernel = self._kernel("play_rounds", PLAN_LAYOUT + "iii")
        threads = min(aligned(plan.population * self._lanes, _WARP), kernel.most_threads)
        turns = plan.evaluations * self._lanes // threads + job.refinements + 1
        for first, last in _stretches(0, job.rounds - 1, _STRETCH_TURNS // turns):
            arguments = *plan.arguments(), first, last, job.refinements
            self._launch(kernel, 1, threads, *arguments)
            yield (last + 1) * (plan.evaluations + job.refinements)

    def _search(self) -> Iterator[int]:
        plan, packed = self._job.plan, self._job.plan.arguments()
        populate = self._kernel("populate_in_grid", PLAN_LAYOUT)
        in_block = self._kernel("breed_in_block", PLAN_LAYOUT + "ii")
        in_grid = self._kernel("breed_in_grid", PLAN_LAYOUT + "ii")
        find_leader = self._kernel("find_leader", PLAN_LAYOUT + "i")
        threads = populate.most_threads
        teams = threads // self._lanes
        blocks = -(-plan.breeders // teams)
        ranking_threads = min(aligned(plan.population, _WARP), find_leader.most_threads)
        genes = self._count * plan.breeders * self._job.problem.dimensions
        stretch = min(_STRETCH_GENES // genes, _STRETCH_TURNS)

        self._launch(populate, -(-plan.population // teams), threads, *packed)
        for first, last in _stretches(1, plan.generations, stretch):
            if blocks <= MOST_TURNS_IN_BLOCK:
                needed = aligned(plan.breeders * self._lanes, _WARP)
                self._launch(in_block, 1, min(needed, threads), *packed, first, last)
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
        self._launch(self._kernel("take_leader", PLAN_LAYOUT), 1, _WARP, *packed)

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
