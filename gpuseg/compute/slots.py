"""Device memory for the histograms, tables and answers of a batch."""

import struct
from typing import Any

import numpy as np

from gpuseg.compute.layouts import Layout
from gpuseg.compute.queue import Queue
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import exact_cuts
from gpuseg.method.results import FILLED
from gpuseg.method.values import Pair

HISTOGRAM = Layout(
    "Histogram", counts=f"{256 * 256}Q", lowest="Q", highest="Q", supported_low="Q",
    supported_high="Q", sampled="256Q", matched="I", _="4x",
)  # fmt: skip
TABLES = Layout("Tables", quadrant=f"{256 * 256 * 4}q", unit="d", power="d", _="16x")
FOUND = Layout("Found", score="d", evaluations="q", pairs=f"{MAX_CLASSES}i")
CUT = Layout("Cut", pixels="q", grey="q", mean="q", s="i", t="i")
SOLUTION = Layout(
    "Solution", low="d", high="d", pixels="q", grey="q", mean="q", mean_squares="q", levels="i",
    lowest="i", evaluations="q", optimum="d", score="d", between="d", spike="i", matched="I",
    counts=f"{8 * 256}s", cuts=CUT.times(MAX_CLASSES - 1),
)  # fmt: skip
RANGE = Layout("Range", low="d", high="d")
MEASURED_RANGE = (0.0, 0.0)  # An empty range tells the kernels to use each slot's own.
CUTS = Layout("Cuts", values=f"{16 * (MAX_CLASSES - 1)}s", count="i", has_window="i")


def packed_cuts(options: Options, value_range: Pair | None) -> bytes:
    """Return the thresholds that edges must move to, or no bytes if there are none."""
    if not (values := exact_cuts(options, value_range)):
        return b""
    return CUTS.pack(struct.pack(f"{len(values)}d", *values), len(values), options.window > 1)


SCAN_PARTS = 128  # The exact search for two classes leaves this many candidates for each slot.


class Slots:
    def __init__(self, queue: Queue, capacity: int) -> None:
        self._queue, self.capacity = queue, capacity
        searches = SCAN_PARTS * FOUND.size, FOUND.size
        sizes = TABLES.size, HISTOGRAM.size, *searches, SOLUTION.size, 8 * (FILLED + 1)
        self._memory = queue.allocate(capacity * sum(sizes))
        self.tables, self.histograms, self.exact, self.optimised, self.solutions, self.lost = (
            int(self._memory) + capacity * sum(sizes[:before]) for before in range(len(sizes))
        )
        # Only now: were the card full, a traceback would keep these until the context is gone.
        self.host_lost = (
            queue.allocate_shared(capacity * sizes[-1]).view("i8").reshape(capacity, -1)
        )
        answers = queue.allocate_shared(capacity * SOLUTION.size)
        refused = queue.allocate_shared(4 * capacity).view(np.uint32)  # Set by the decoders.
        self.host_solutions, self.host_refused = answers.data, refused.data  # Quicker than NumPy.
        self.host_solutions_address = answers.ctypes.data
        self.host_refused_address = refused.ctypes.data
        self._scratch: dict[str, tuple[int, Any]] = {}

    def scratch(self, purpose: str, size: int) -> int:
        """Return memory that only some searches need. It stays in place until more is asked for."""
        if self._scratch.get(purpose, (0,))[0] < size:
            self._scratch.pop(purpose, None)  # First, so that both need not fit at once.
            self._scratch[purpose] = size, self._queue.allocate_sparse(size)
        return int(self._scratch[purpose][1])
