"""Launches kernels/search/runs.cu: many runs of one optimiser on each slot."""

import functools
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import Queue, aligned
from gpuseg.compute.search.heuristic import LAUNCH_STEPS, PLAN
from gpuseg.compute.search.tables import scored, variant
from gpuseg.compute.slots import TABLES, Slots
from gpuseg.method.criteria import number_of
from gpuseg.method.options import Options
from gpuseg.optimisation.registry import OPTIMISERS

_BOUNDS = Layout("Bounds", lowest="2i", highest="2i")
_MEMORY = Layout("RunMemory", populations="P", population_bytes="q", traces="P", chains="P")
_LAYOUT = f"PP{_MEMORY.codes}{PLAN.codes}5i"
_MOST_THREADS = 256
_LAUNCH_BYTES = 128 << 20


class Runs(NamedTuple):
    """The outcome of each run, in arrays over the slots and then the seeds."""

    traces: np.ndarray  # The best sum of terms up to each generation.
    chains: np.ndarray  # The best pairs, each as 256 s + t.
    ms: float  # Each run's share of the time.


@functools.cache
def unit(search: str) -> Unit:
    macros = *OPTIMISERS[search].macros, "ANY_DIMENSIONS"
    return Unit("search/runs", macros, _BOUNDS.checks + _MEMORY.checks + PLAN.checks)


def gene_count(options: Options) -> int:
    return (options.classes - 1) * (1 if options.window == 1 else 2)


def run(
    queue: Queue, slots: Slots, first: int, bounds: np.ndarray, options: Options, runs: int
) -> Runs:
    """Run the options' optimiser with `runs` seeds on the slots from `first` on.

    `bounds` has a row for each slot: its lowest g and m, and then its highest.
    """
    plan, pairs, genes = options.plan, options.classes - 1, gene_count(options)
    code, used = variant(unit(options.search), options), len(bounds)
    population_bytes = aligned(plan.memory_bytes(genes, on_host=queue.is_host))
    each = population_bytes, 8 * (plan.generations + 1), 4 * pairs
    at_once = max(1, min(runs, _LAUNCH_BYTES // (used * sum(each))))
    sizes = [*(aligned(used * at_once * size) for size in each), used * _BOUNDS.size]
    threads, parts = min(aligned(plan.population, 32), _MOST_THREADS), []
    tables = scored(slots, options) + first * TABLES.size
    memory = queue.allocate(sum(sizes))
    try:
        populations, traces, chains, boxes = (int(memory) + sum(sizes[:i]) for i in range(4))
        queue.put(bounds.astype(np.int32), boxes)
        queue.wait()
        started = time.perf_counter()
        for done in range(0, runs, at_once):
            count, seeded = min(at_once, runs - done), replace(plan, seed=plan.seed + done)
            values = tables, boxes, populations, population_bytes, traces, chains
            problem = *seeded.arguments(), number_of(options.criterion), pairs, genes
            for step in range(0, plan.generations + 1, LAUNCH_STEPS):
                steps = step, min(step + LAUNCH_STEPS - 1, plan.generations)
                queue(
                    code, "run_plainly", (count, used), threads, _LAYOUT, *values, *problem, *steps
                )
            traced = queue.fetch(traces, np.empty((used, count, plan.generations + 1)))
            parts.append((traced, queue.fetch(chains, np.empty((used, count, pairs), np.int32))))
        ms = (time.perf_counter() - started) * 1e3 / (used * runs)
    finally:
        memory.free()
    all_traces, all_chains = (np.concatenate(own, axis=1) for own in zip(*parts, strict=True))
    return Runs(all_traces, all_chains, ms)
