"""Launches kernels/search/tables.cu and weights.cu, and scores given chains on the host."""

import numpy as np

from gpuseg.compute.layouts import Unit
from gpuseg.compute.queue import Launch, Queue
from gpuseg.compute.slots import HISTOGRAM, TABLES, Slots
from gpuseg.method.criteria import number_of, q_of
from gpuseg.method.options import Options

SUMS = Unit("search/tables", checks=TABLES.checks)
WEIGHTS = Unit("search/weights", ("ENTROPY",))
_SUM_BLOCKS, _SUM_THREADS = 128, 64  # A warp for each of 256 lines.


def variant(unit: Unit, options: Options) -> Unit:
    """Return a search's unit as it is compiled for the options' kind of criterion."""
    return unit._replace(macros=(*unit.macros, *WEIGHTS.macros)) if options.is_entropic else unit


def scored(slots: Slots, options: Options) -> int:
    """Return the address of the tables that the options' criterion reads."""
    if options.is_entropic:
        return slots.scratch("weights", slots.capacity * TABLES.size)
    return slots.tables


def launches(queue: Queue, slots: Slots, used: int, options: Options) -> list[Launch]:
    """Return the launches from the slots' histograms to their tables."""
    counts, each = slots.histograms, (1, used)
    if queue.is_host:
        found = [queue.bound(SUMS, "sum_tables", each, 1, "PP", counts, slots.tables)]
    else:
        lines = (_SUM_BLOCKS, used), _SUM_THREADS
        found = [
            queue.bound(SUMS, "sum_rows", *lines, "PP", counts, slots.tables),
            queue.bound(SUMS, "sum_columns", *lines, "P", slots.tables),
        ]
    if options.is_entropic:
        criterion = q_of(options.criterion), number_of(options.criterion)
        values = counts, scored(slots, options), *criterion
        found.append(queue.bound(WEIGHTS, "weigh", each, 256, "PPdi", *values))
    return found


def tabulated(queue: Queue, histograms: list[np.ndarray], options: Options) -> Slots:
    """Return new slots that hold these counts [g, m], and their tables."""
    slots = Slots(queue, len(histograms))
    queue.clear(slots.histograms, slots.capacity * HISTOGRAM.size)
    for slot, counts in enumerate(histograms):
        queue.put(np.asarray(counts, np.int64), slots.histograms + slot * HISTOGRAM.size)
    for launch in launches(queue, slots, slots.capacity, options):
        launch()
    return slots


def sum_terms(host: Queue, slots: Slots, chains: np.ndarray, options: Options) -> np.ndarray:
    """Return the first slot's sum for each row of pairs 256 s + t; -inf if a class is empty."""
    chains, sums = np.ascontiguousarray(chains, np.int32), np.empty(len(chains))
    memory = scored(slots, options), chains.ctypes.data, sums.ctypes.data
    values = *memory, number_of(options.criterion), chains.shape[1], len(chains)
    host(variant(SUMS, options), "score_chains", (1, 1), 1, "PPPiii", *values)
    return sums
