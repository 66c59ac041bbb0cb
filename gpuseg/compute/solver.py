"""Launches kernels/functions/optimize.cu: a budget's runs, several at once."""

from collections.abc import Callable, Iterator

import numpy as np

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import Queue, aligned
from gpuseg.compute.search.heuristic import PLAN
from gpuseg.optimisation.budget import Answer, Budget

RUNS = Layout(
    "Runs", variables="P", populations="P", progresses="P", traces="P", population_bytes="Q",
    ticks="i", first_run="i",
)  # fmt: skip
WARP = 32
# The host waits after about this much work, to show progress and to notice Ctrl-C. It also keeps
# launches short, since a display's watchdog ends long ones.
STRETCH_TURNS = 1 << 13


class Solver:
    """Gives each run one block. A device's subclass sets the sizes, and may use more blocks."""

    queue: Queue
    on_host: bool
    stretch_genes: int
    resident_threads: int  # Blocks that the device cannot hold side by side run one after another.

    def __init__(self, budget: Budget, unit: Unit, lanes: int, threads: int, room: int) -> None:
        """Plan for `lanes` threads per individual, `threads` per block, `room` genes per point."""
        self.budget, self.unit = budget, unit
        self.lanes, self.threads, self.room = lanes, threads, room
        self.stretch_turns, self.at_once = STRETCH_TURNS, 1
        self.plan_arguments = budget.plan.arguments()
        shape = budget.problem.dimensions, budget.dtype.itemsize, lanes
        self.population_bytes = aligned(budget.plan.memory_bytes(*shape, on_host=self.on_host))
        # For each run: its population, progress, trace and answer.
        self.sizes = [self.population_bytes, 64 + 32 * room, 8 * budget.ticks, 16 + 8 * room]

    def variables(self) -> np.ndarray:
        """Return the kernels' `Variables`."""
        problem = self.budget.problem
        shift = np.zeros(problem.dimensions) if problem.shift is None else problem.shift
        weight = 1 / np.sqrt(np.arange(1, problem.dimensions + 1))  # In Griewank's cosines.
        weight /= 1 if self.on_host else np.pi
        rows = np.zeros((6, self.room), self.budget.dtype)
        box = problem.low, problem.span, problem.high
        rows[:, : problem.dimensions] = *box, problem.whole, shift, weight
        return rows

    def solve(self, progress: Callable[[float], object]) -> list[Answer]:
        budget, queue, variables = self.budget, self.queue, self.variables()
        sizes = [aligned(variables.nbytes), *(aligned(size * self.at_once) for size in self.sizes)]
        found: list[Answer] = []
        memory = queue.allocate(sum(sizes))
        try:
            *pointers, answers = (int(memory) + sum(sizes[:i]) for i in range(len(sizes)))
            queue.put(variables, pointers[0])
            for first in range(0, budget.runs, self.at_once):
                self.count = min(self.at_once, budget.runs - first)
                self.runs = *pointers, self.population_bytes, budget.ticks, first
                traces = np.full((self.count, budget.ticks), -np.inf)
                if budget.ticks:
                    queue.put(traces, pointers[3])
                for spent in self._work():
                    queue.wait()
                    progress((first + self.count * spent / budget.evaluations) / budget.runs)
                found += self._collect(answers, pointers[3], traces)
        finally:
            memory.free()
        return found

    def _collect(self, answers: int, traced: int, traces: np.ndarray) -> list[Answer]:
        self.launch("answer", 1, WARP, "P", answers)
        rows = self.queue.fetch(answers, np.empty((self.count, 2 + self.room)))
        points = rows[:, 2 : 2 + self.budget.problem.dimensions].copy()
        if traces.size:
            traces = np.maximum.accumulate(self.queue.fetch(traced, traces), axis=1)
        return list(map(Answer, points, rows[:, 0].tolist(), rows[:, 1].tolist(), traces))

    def launch(self, name: str, blocks: int, threads: int, layout: str, *values: int) -> None:
        grid = blocks, self.count
        self.queue(self.unit, name, grid, threads, RUNS.codes + layout, *self.runs, *values)

    def launch_plan(self, name: str, blocks: int, threads: int, *numbers: int) -> None:
        """Launch a kernel that takes the plan, and then these integers."""
        layout = PLAN.codes + "i" * len(numbers)
        self.launch(name, blocks, threads, layout, *self.plan_arguments, *numbers)

    def _work(self) -> Iterator[int]:
        """Queue the work a stretch at a time, and yield a run's evaluations so far."""
        budget, turns = self.budget, self.stretch_turns
        yield from self._play_rounds() if budget.rounds else self._search()
        done, per_tick = 0, budget.polish_per_tick
        first_tick, searched = budget.search_ticks, budget.search_evaluations
        while done < budget.polish:
            # Whole ticks, or a part of one.
            now = turns // per_tick * per_tick or per_tick - done % per_tick
            now = min(now, turns, budget.polish - done)
            self.launch("polish", 1, WARP, "qqi", now, per_tick, first_tick + done // per_tick)
            done += now
            yield searched + done

    def _threads_for(self, individuals: int) -> int:
        return min(aligned(individuals * self.lanes, WARP), self.threads)

    def _play_rounds(self) -> Iterator[int]:
        budget, plan = self.budget, self.budget.plan
        threads = self._threads_for(plan.population)
        turns = plan.evaluations * self.lanes // threads + budget.refinements + 1
        waves = -(-self.count * threads // self.resident_threads)
        for first, last in stretches(0, budget.rounds - 1, self.stretch_turns // waves // turns):
            self.launch_plan("play_rounds", 1, threads, first, last, budget.refinements)
            yield (last + 1) * (plan.evaluations + budget.refinements)

    def _search(self) -> Iterator[int]:
        plan = self.budget.plan
        genes = self.count * plan.breeders * self.budget.problem.dimensions
        self.populate()
        stretch = min(self.stretch_genes // genes, self.stretch_turns)
        for first, last in stretches(1, plan.generations, stretch):
            self.breed(first, last)
            yield plan.population + last * plan.breeders
        self.find_leader(plan.generations)
        self.launch_plan("take_leader", 1, WARP)
        if not plan.generations:
            yield plan.population

    def populate(self) -> None:
        self.launch_plan("populate_in_grid", 1, self.threads)

    def breed(self, first: int, last: int) -> None:
        threads = self._threads_for(self.budget.plan.breeders)
        self.launch_plan("breed_in_block", 1, threads, first, last)

    def find_leader(self, generation: int) -> None:
        threads = min(aligned(self.budget.plan.population, WARP), 1024)
        self.launch_plan("find_leader", 1, threads, generation)


def stretches(first: int, last: int, length: int) -> Iterator[tuple[int, int]]:
    length = max(length, 1)
    return ((start, min(start + length - 1, last)) for start in range(first, last + 1, length))
