"""From histograms to thresholds: the tables, the search that was asked for, and the solution."""

import math
from dataclasses import replace
from typing import Any

from gpuseg.cuda import solution
from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import Device
from gpuseg.cuda.exact import exact
from gpuseg.cuda.slots import Slots
from gpuseg.options import CRITERIA, Options, Pair
from gpuseg.results import Trace
from gpuseg.searches import effort

UNITS = _TABLES, _SEARCH, _ = Unit("tables"), Unit("search"), solution.UNIT

_SCAN_BLOCKS, _SCAN_THREADS = 128, (64, 1, 1)  # A warp for each of 256 lines.


def search(
    device: Device, stream: Any, slots: Slots, used: int, options: Options, value_range: Pair | None
) -> None:
    device.kernel(_TABLES, "sum_rows", "PP").prepared_async_call(
        (_SCAN_BLOCKS, used), _SCAN_THREADS, stream, slots.tallies, slots.tables
    )
    device.kernel(_TABLES, "sum_columns", "P").prepared_async_call(
        (_SCAN_BLOCKS, used), _SCAN_THREADS, stream, slots.tables
    )
    if options.classes > 2:
        options = replace(options, search="exact")
    searched, exact_parts = options.threshold is None, 0
    if options.verify or (searched and options.search == "exact"):
        exact_parts = exact(device, stream, slots, used, options)
    if searched and options.search != "exact":
        particles, steps = effort(options.particles, options.steps)
        swarm = options.seed, particles, steps, math.isqrt(particles), 0
        device.kernel(_SEARCH, "pso", "PPQiiiii").prepared_async_call(
            (1, used),
            (-(-particles // 32) * 32, 1, 1),
            stream,
            slots.tables,
            slots.optimised,
            *swarm,
            CRITERIA.index(options.criterion),
        )
    solution.conclude(device, stream, slots, used, options, value_range, exact_parts)


def read_trace(slots: Slots, slot: int, options: Options) -> Trace | None:
    return None
