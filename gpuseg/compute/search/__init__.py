"""From a histogram to its thresholds."""

from gpuseg.compute.queue import Launch, Queue
from gpuseg.compute.search import exact, heuristic, solution, tables
from gpuseg.compute.search.heuristic import read_trace
from gpuseg.compute.search.solution import unpack
from gpuseg.compute.slots import SCAN_PARTS, Slots
from gpuseg.method.options import Options
from gpuseg.method.values import Pair

__all__ = ["UNITS", "launches", "read_trace", "unpack"]

# Those of the default search.
UNITS = tables.SUMS, heuristic.unit(Options.search, Options.classes), solution.UNIT


def launches(
    queue: Queue, slots: Slots, used: int, options: Options, value_range: Pair | None
) -> list[Launch]:
    """Return the launches from the slots' histograms to their solutions.

    They may be repeated until others are made for these slots.
    """
    found = tables.launches(queue, slots, used, options)
    searched, exact_parts = options.threshold is None, 0
    if options.verify or (searched and options.search == "exact"):
        found += exact.launches(queue, slots, used, options)
        exact_parts = SCAN_PARTS if options.classes == 2 else 1  # What it leaves for each slot.
    if searched and options.search != "exact":
        found += heuristic.launches(queue, slots, used, options)
    return [*found, *solution.launches(queue, slots, used, options, value_range, exact_parts)]
