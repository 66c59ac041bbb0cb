"""Launches kernels/search/tables.cu, heuristic.cu and polish.cu."""

import functools
from collections.abc import Iterator

import numpy as np
import pycuda.driver as cuda

from gpuseg.compute.layouts import Layout, Unit, constants
from gpuseg.compute.queue import Launch
from gpuseg.compute.slots import TABLES, Slots
from gpuseg.cuda.queue import CudaQueue
from gpuseg.cuda.search import exact, solution
from gpuseg.method import searches
from gpuseg.method.options import CRITERIA, Options
from gpuseg.method.results import Solution, Trace
from gpuseg.method.values import Pair
from gpuseg.optimisation.registry import OPTIMISERS, TOPOLOGIES, Plan

PLAN = Layout(
    "Plan", seed="Q", population="i", generations="i", breeders="i", torus_width="i", topology="i",
    ranked="i",
)  # fmt: skip
_SCRATCH = Layout("Scratch", populations="P", population_bytes="q", scores="P", chains="P")
_CHECKS = PLAN.checks + _SCRATCH.checks
_CHECKS += constants(**{name.upper().replace("-", "_"): n for n, name in enumerate(TOPOLOGIES)})


@functools.cache
def unit(search: str, classes: int) -> Unit:
    return Unit("search/heuristic", (*OPTIMISERS[search].macros, f"CLASSES={classes}"), _CHECKS)


SUMS, POLISH = Unit("search/tables", checks=TABLES.checks), Unit("search/polish")
UNITS = SUMS, unit(Options.search, Options.classes), solution.UNIT  # What the defaults need.

_SCAN_BLOCKS, _SCAN_THREADS = 128, 64  # A warp for each of 256 lines.
_SEARCH_LAYOUT = f"PP{_SCRATCH.codes}{PLAN.codes}ii"
_SEARCH_THREADS, _POLISH_THREADS = 256, 512
_STATIC_SHARED_BYTES = 4 << 10  # More than the search declares for itself.
_PLAIN_SHARED_BYTES = 48 << 10  # A kernel must ask for more than this.


def launches(
    launcher: CudaQueue, slots: Slots, used: int, options: Options, value_range: Pair | None
) -> Iterator[Launch]:
    """From the slots' histograms to their solutions. They hold until others are made."""
    lines = (_SCAN_BLOCKS, used), _SCAN_THREADS
    yield launcher.bound(SUMS, "sum_rows", *lines, "PP", slots.tallies, slots.tables)
    yield launcher.bound(SUMS, "sum_columns", *lines, "P", slots.tables)
    searched, exact_parts = options.threshold is None, 0
    if options.verify or (searched and options.search == "exact"):
        yield from exact.launches(launcher, slots, used, options)
        exact_parts = exact.candidates(options)
    if searched and options.search != "exact":
        yield from _optimise(launcher, slots, used, options)
    yield solution.conclude(launcher, slots, used, options, value_range, exact_parts)


def _optimise(launcher: CudaQueue, slots: Slots, used: int, options: Options) -> Iterator[Launch]:
    classes, criterion = options.classes, CRITERIA.index(options.criterion)
    plan, code = searches.plan(options), unit(options.search, classes)
    size = plan.memory_bytes(2 * (classes - 1))
    room = launcher.device.shared_bytes - _STATIC_SHARED_BYTES
    populations = slots.scratch("populations", used * size) if size > room else 0
    if _PLAIN_SHARED_BYTES - _STATIC_SHARED_BYTES < size <= room:
        kernel = launcher.device.kernel(code, "search", _SEARCH_LAYOUT)
        kernel.set_attribute(cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, room)
    traced = _trace_memory(slots, plan, classes) if options.trace else (0, 0)
    memory, grid = (slots.tables, slots.optimised), (1, used)
    values = *memory, populations, size, *traced, *plan.arguments(), criterion, bool(options.polish)
    search = launcher.bound(code, "search", grid, _SEARCH_THREADS, _SEARCH_LAYOUT, *values)
    yield functools.partial(search, shared_size=0 if populations else size)
    if options.polish and classes > 2:
        yield launcher.bound(
            POLISH, "polish", grid, _POLISH_THREADS, "PPii", *memory, classes, criterion
        )


def _trace_memory(slots: Slots, plan: Plan, classes: int) -> tuple[int, int]:
    return (
        slots.scratch("scores", slots.capacity * (plan.generations + 1) * 8),
        slots.scratch("chains", slots.capacity * plan.population * (classes - 1) * 4),
    )


def read_trace(slots: Slots, slot: int, answer: Solution, options: Options) -> Trace | None:
    if not options.trace or options.search == "exact" or not answer.evaluations:
        return None
    plan = searches.plan(options)
    scores = np.empty(plan.generations + 1)
    chains = np.empty((plan.population, options.classes - 1), np.int32)
    all_scores, all_chains = _trace_memory(slots, plan, options.classes)
    cuda.memcpy_dtoh(scores, all_scores + slot * scores.nbytes)
    cuda.memcpy_dtoh(chains, all_chains + slot * chains.nbytes)
    return Trace(scores / float(answer.pixels) ** 3, np.stack(np.divmod(chains, 256), axis=-1))
