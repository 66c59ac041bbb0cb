"""From a histogram to its thresholds."""

from gpuseg.compute.layouts import Unit
from gpuseg.compute.queue import Launch, Queue
from gpuseg.compute.search import exact, heuristic, solution
from gpuseg.compute.search.heuristic import read_trace
from gpuseg.compute.search.solution import unpack
from gpuseg.compute.slots import SCAN_PARTS, TABLES, Slots
from gpuseg.method.options import Options
from gpuseg.method.values import Pair

__all__ = ["UNITS", "launches", "read_trace", "unpack"]

SUMS = Unit("search/tables", checks=TABLES.checks)
UNITS = SUMS, heuristic.unit(Options.search, Options.classes), solution.UNIT  # For the defaults.
_SUM_BLOCKS, _SUM_THREADS = 128, 64  # A warp for each of 256 lines.


def launches(
    queue: Queue, slots: Slots, used: int, options: Options, value_range: Pair | None
) -> list[Launch]:
    """Return the launches from the slots' histograms to their solutions.

    They may be repeated until others are made for these slots.
    """
    if queue.is_host:
        found = [
            queue.bound(SUMS, "sum_tables", (1, used), 1, "PP", slots.histograms, slots.tables)
        ]
    else:
        lines = (_SUM_BLOCKS, used), _SUM_THREADS
        found = [
            queue.bound(SUMS, "sum_rows", *lines, "PP", slots.histograms, slots.tables),
            queue.bound(SUMS, "sum_columns", *lines, "P", slots.tables),
        ]
    searched, exact_parts = options.threshold is None, 0
    if options.verify or (searched and options.search == "exact"):
        found += exact.launches(queue, slots, used, options)
        exact_parts = SCAN_PARTS if options.classes == 2 else 1  # What it leaves for each slot.
    if searched and options.search != "exact":
        found += heuristic.launches(queue, slots, used, options)
    return [*found, solution.conclude(queue, slots, used, options, value_range, exact_parts)]
