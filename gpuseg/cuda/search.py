"""Launches kernels/tables.cu, search.cu and solution.cu: from histograms to thresholds."""

import math
import struct
from typing import Any

import pycuda.driver as cuda

from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import Device
from gpuseg.cuda.histogram import TALLY_BYTES
from gpuseg.options import CRITERIA, Options, Pair
from gpuseg.planes import constant_cut, given_threshold

UNITS = _TABLES, _SEARCH, _SOLUTION = Unit("tables"), Unit("search"), Unit("solution")
SOLUTION = struct.Struct("2d7q4iq")
MEASURED_RANGE = (0.0, 0.0)  # An empty range tells the kernels to use each slot's own.

_TABLES_BYTES = 256 * 256 * 32
_CANDIDATE_BYTES = 16
_EXACT_BLOCKS = 128
_SCAN_BLOCKS, _SCAN_THREADS = 128, (64, 1, 1)  # A warp for each of 256 lines.
_PER_LEVEL = (256, 1, 1)


class Slots:
    """Device memory for the histograms, tables and answers of `capacity` images."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        sizes = _TABLES_BYTES, TALLY_BYTES, _EXACT_BLOCKS * _CANDIDATE_BYTES, SOLUTION.size
        self._memory = cuda.mem_alloc(capacity * sum(sizes))
        self.tables, self.tallies, self.candidates, self.solutions = (
            int(self._memory) + capacity * sum(sizes[:before]) for before in range(4)
        )
        self.host_solutions = cuda.pagelocked_empty(capacity * SOLUTION.size, "uint8")


def search(
    device: Device, stream: Any, slots: Slots, used: int, options: Options, value_range: Pair | None
) -> None:
    tables, candidates = slots.tables, slots.candidates
    device.kernel(_TABLES, "sum_rows", "PP").prepared_async_call(
        (_SCAN_BLOCKS, used), _SCAN_THREADS, stream, slots.tallies, tables
    )
    device.kernel(_TABLES, "sum_columns", "P").prepared_async_call(
        (_SCAN_BLOCKS, used), _SCAN_THREADS, stream, tables
    )

    criterion = CRITERIA.index(options.criterion)
    given = given_threshold(options, value_range)
    if given is not None:
        found = 0
    elif options.search == "exact":
        found = _EXACT_BLOCKS
        device.kernel(_SEARCH, "exact", "PPi").prepared_async_call(
            (found, used), _PER_LEVEL, stream, tables, candidates, criterion
        )
    else:
        found = 1
        particles = options.particles
        swarm = options.seed, particles, options.steps, math.isqrt(particles), 0
        device.kernel(_SEARCH, "pso", "PPQiiiii").prepared_async_call(
            (1, used),
            (-(-particles // 32) * 32, 1, 1),
            stream,
            tables,
            candidates,
            *swarm,
            criterion,
        )

    request = (
        *(value_range or MEASURED_RANGE),
        *(given or (0.0, 0.0)),
        found,
        constant_cut(options, value_range),
    )
    device.kernel(_SOLUTION, "conclude", "PPPPddddii").prepared_async_call(
        (1, used), _PER_LEVEL, stream, slots.tallies, tables, candidates, slots.solutions, *request
    )
