"""Launches kernels/search/heuristic.cu and polish.cu."""

import functools
from collections.abc import Iterator

import numpy as np

from gpuseg.compute.layouts import Layout, Unit, constants
from gpuseg.compute.queue import Launch, Queue
from gpuseg.compute.slots import Slots
from gpuseg.method.options import CRITERIA, Options
from gpuseg.method.results import Solution, Trace
from gpuseg.optimisation.registry import OPTIMISERS, TOPOLOGIES, Plan

PLAN = Layout(
    "Plan", seed="Q", population="i", generations="i", breeders="i", torus_width="i", topology="i",
    ranked="i", optimiser="q",
)  # fmt: skip
_SCRATCH = Layout("Scratch", populations="P", population_bytes="q", scores="P", chains="P")
_CHECKS = PLAN.checks + _SCRATCH.checks
_CHECKS += constants(**{name.upper().replace("-", "_"): n for n, name in enumerate(TOPOLOGIES)})


@functools.cache
def unit(search: str, classes: int) -> Unit:
    return Unit("search/heuristic", (*OPTIMISERS[search].macros, f"CLASSES={classes}"), _CHECKS)


POLISH = Unit("search/polish")
_SEARCH_LAYOUT = f"PP{_SCRATCH.codes}{PLAN.codes}iiiii"
_SEARCH_THREADS, _POLISH_THREADS = 256, 512
_PARTICLES, _STEPS_PER_PAIR, _MOST_STEPS = 256, 16, 112
_LAUNCH_STEPS = 1024  # A display's watchdog ends a launch that takes seconds.


def _plan(options: Options) -> Plan:
    """Return the optimiser's plan. By default, every optimiser gets the same evaluations."""
    optimiser, steps = OPTIMISERS[options.search], options.steps
    if steps is None:
        steps = (
            min(_STEPS_PER_PAIR * (options.classes - 1), _MOST_STEPS) * optimiser.cells_per_child
        )
    return Plan(optimiser, options.particles or _PARTICLES, steps, options.seed, options.topology)


def launches(queue: Queue, slots: Slots, used: int, options: Options) -> Iterator[Launch]:
    classes, criterion = options.classes, CRITERIA.index(options.criterion)
    plan, code = _plan(options), unit(options.search, classes)
    size = plan.memory_bytes(2 * (classes - 1), on_host=queue.is_host)
    shared = size if size <= queue.most_shared and plan.generations < _LAUNCH_STEPS else 0
    populations = 0 if shared else slots.scratch("populations", used * size)
    traced = _trace_memory(slots, plan, classes) if options.trace else (0, 0)
    memory, grid, polish = (slots.tables, slots.optimised), (1, used), bool(options.polish)
    values = *memory, populations, size, *traced, *plan.arguments(), criterion, polish, classes
    for first in range(0, plan.generations + 1, _LAUNCH_STEPS):
        own = *values, first, min(first + _LAUNCH_STEPS - 1, plan.generations)
        yield queue.bound(
            code, "search", grid, _SEARCH_THREADS, _SEARCH_LAYOUT, *own, shared=shared
        )
    if polish and classes > 2:
        values = *memory, classes, criterion
        yield queue.bound(POLISH, "polish", grid, _POLISH_THREADS, "PPii", *values)


def _trace_memory(slots: Slots, plan: Plan, classes: int) -> tuple[int, int]:
    return (
        slots.scratch("scores", slots.capacity * (plan.generations + 1) * 8),
        slots.scratch("chains", slots.capacity * plan.population * (classes - 1) * 4),
    )


def read_trace(
    queue: Queue, slots: Slots, slot: int, answer: Solution, options: Options
) -> Trace | None:
    if not options.trace or options.search == "exact" or not answer.evaluations:
        return None
    plan = _plan(options)
    scores = np.empty(plan.generations + 1)
    chains = np.empty((plan.population, options.classes - 1), np.int32)
    all_scores, all_chains = _trace_memory(slots, plan, options.classes)
    queue.fetch(all_scores + slot * scores.nbytes, scores)
    queue.fetch(all_chains + slot * chains.nbytes, chains)
    return Trace(scores / float(answer.pixels) ** 3, np.stack(np.divmod(chains, 256), axis=-1))
