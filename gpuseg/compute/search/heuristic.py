"""Launches kernels/search/heuristic.cu and polish.cu."""

import functools
from collections.abc import Iterator

import numpy as np

from gpuseg.compute.layouts import Layout, Unit, constants
from gpuseg.compute.queue import Launch, Queue
from gpuseg.compute.search.tables import scored, variant
from gpuseg.compute.slots import Slots
from gpuseg.method.criteria import number_of, score_of
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.results import Solution, Trace
from gpuseg.optimisation.registry import OPTIMISERS, TOPOLOGIES, Plan

PLAN = Layout(
    "Plan", seed="Q", population="i", generations="i", breeders="i", torus_width="i", topology="i",
    ranked="i", optimiser="q",
)  # fmt: skip
_SCRATCH = Layout("Scratch", populations="P", population_bytes="q", scores="P", chains="P")
_CHECKS = PLAN.checks + _SCRATCH.checks
_CHECKS += constants(**{name.upper().replace("-", "_"): n for n, name in enumerate(TOPOLOGIES)})
_MOST_UNROLLED = 16  # The genes of more classes would not fit in registers.


@functools.cache
def unit(search: str, classes: int) -> Unit:
    shape = [f"CLASSES={classes}"]
    if classes > _MOST_UNROLLED:
        shape = [f"CLASSES={MAX_CLASSES}", "ANY_DIMENSIONS"]
    return Unit("search/heuristic", (*OPTIMISERS[search].macros, *shape), _CHECKS)


POLISH = Unit("search/polish", checks=constants(CLASSES=_MOST_UNROLLED))
LONG_POLISH = Unit("search/polish", (f"CLASSES={MAX_CLASSES}",))
_SEARCH_LAYOUT = f"PP{_SCRATCH.codes}{PLAN.codes}iiiii"
_SEARCH_THREADS, _POLISH_THREADS = 256, 512
LAUNCH_STEPS = 1024  # A display's watchdog ends a launch that takes seconds.


def launches(queue: Queue, slots: Slots, used: int, options: Options) -> Iterator[Launch]:
    classes, criterion = options.classes, number_of(options.criterion)
    plan, code = options.plan, variant(unit(options.search, classes), options)
    size = plan.memory_bytes(2 * (classes - 1), on_host=queue.is_host)
    shared = size if size <= queue.most_shared and plan.generations < LAUNCH_STEPS else 0
    populations = 0 if shared else slots.scratch("populations", used * size)
    traced = _trace_memory(slots, plan, classes) if options.trace else (0, 0)
    memory, grid = (scored(slots, options), slots.optimised), (1, used)
    polish = bool(options.polish)
    values = *memory, populations, size, *traced, *plan.arguments(), criterion, polish, classes
    for first in range(0, plan.generations + 1, LAUNCH_STEPS):
        own = *values, first, min(first + LAUNCH_STEPS - 1, plan.generations)
        yield queue.bound(
            code, "search", grid, _SEARCH_THREADS, _SEARCH_LAYOUT, *own, shared=shared
        )
    if polish and classes > 2:
        values = *memory, classes, criterion
        code = variant(POLISH if classes <= _MOST_UNROLLED else LONG_POLISH, options)
        yield queue.bound(code, "polish", grid, _POLISH_THREADS, "PPii", *values)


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
    plan = options.plan
    scores = np.empty(plan.generations + 1)
    chains = np.empty((plan.population, options.classes - 1), np.int32)
    all_scores, all_chains = _trace_memory(slots, plan, options.classes)
    queue.fetch(all_scores + slot * scores.nbytes, scores)
    queue.fetch(all_chains + slot * chains.nbytes, chains)
    scores = score_of(scores, answer.pixels, options.criterion, options.window)
    return Trace(scores, np.stack(np.divmod(chains, 256), axis=-1))
